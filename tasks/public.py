"""Reference data is copied as it is, but for the ways to reach somebody."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rowloom.tables.identifiers import Replacement
from rowloom.tables.people import person_ids
from rowloom.tables.schema import Kind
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
    if not table.contract.rows:
        pq.write_table(table.source.layout.empty_table(), table.output)
        return
    frame, seed = table.frame(), table.seed("sampling")
    people, rng = person_ids(frame, table.schema), np.random.default_rng(seed)
    for column in table.schema.columns:
        series = frame[column.name]
        if column.kind in (Kind.EMAIL, Kind.PHONE):
            made = Replacement.fit(series, column, table.schema, people).make(range(len(frame)), rng, seed)
            frame[column.name] = made.mask(series.isna())
        elif pd.api.types.infer_dtype(series.dropna().astype(object)) == "string":
            frame[column.name] = series.astype("str").replace(_WITHIN_TEXT, regex=True)
    pq.write_table(sources.to_arrow(frame, table.source.layout), table.output)
