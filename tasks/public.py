"""Reference data is copied as it is, but for the ways to reach somebody."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rowloom.tables.identifiers import Replacement
from rowloom.tables.people import person_ids
from rowloom.tables.schema import Kind, Name
from rowloom.tasks import sources
from rowloom.tasks.run import Run
from rowloom.tasks.step import step
from rowloom.tasks.units import Table

_WITHIN_TEXT = {
    r"[\w.+-]+@[\w-]+(\.[\w-]+)+": "someone@example.org",
    r"\+\d[\d ()./-]{7,}\d|(\(\d{3}\) ?|\b\d{3}[ .-])\d{3}[ .-]\d{4}\b": "202-555-0100",
}


@step("Copying {}")
def copy(run: Run, table: Table) -> None:
    layout, seed, start = table.source.layout, table.seed("sampling"), 0
    replacements, rng = _replacements(table) if table.contract.rows else {}, np.random.default_rng(seed)
    with pq.ParquetWriter(table.output, layout) as writer:
        for frame in table.source.public_frames() if table.contract.rows else ():
            for name in layout.names:
                series = frame[name]
                if name in replacements:
                    frame[name] = (
                        replacements[name].make(range(start, start + len(frame)), rng, seed).mask(series.isna())
                    )
                elif pd.api.types.infer_dtype(series.dropna().astype(object)) == "string":
                    frame[name] = series.astype("str").replace(_WITHIN_TEXT, regex=True)
            writer.write_table(sources.to_arrow(frame, layout))
            start += len(frame)


def _replacements(table: Table) -> dict[Name, Replacement]:
    frame, schema = table.frame(), table.schema
    contacts, people = [c for c in schema.columns if c.kind in (Kind.EMAIL, Kind.PHONE)], person_ids(frame, schema)
    return {column.name: Replacement.fit(frame[column.name], column, schema, people) for column in contacts}
