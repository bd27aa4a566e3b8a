"""More rows from a champion, for operators. It needs neither the source, a server nor the pipeline's lock."""

import csv
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.errors import FewRowsWarning, InputError, RowloomError
from rowloom.tables.cells import as_arrow
from rowloom.tasks import sources
from rowloom.tasks.home import Pipeline
from rowloom.tasks.releases.archive import MODELS, Shelf
from rowloom.tasks.step import without_cells

_CONDITION = re.compile(r"(?s)(?P<column>.+?)\s*(?P<sign>>=|<=|==?)\s*(?P<value>.*)")


def sample(
    pipeline: Pipeline, table: str, n_rows: int, path: Path, *, where: Sequence[str] = (), seed: int | None = None
) -> list[str]:
    """Write rows in the source's types to `path`. Returns what to tell the user."""
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    with without_cells("Sampling"), warnings.catch_warnings(record=True) as caught:
        _write(_batches(pipeline, table, n_rows, where, seed), path)
    doubts = dict.fromkeys(str(each.message) for each in caught if each.category is FewRowsWarning)
    return [f"Wrote {n_rows:,} rows to {path}. They have not met the privacy gate: keep them from analysts.", *doubts]


def _batches(pipeline: Pipeline, table: str, n_rows: int, where: Sequence[str], seed: int | None) -> Iterator[pa.Table]:
    holders = {name: each for each in pipeline.state.champions for name, t in each.tables.items() if t.generator}
    if table not in holders:
        raise InputError(f"Table {table!r} has no champion. Those that have are {sorted(holders)}.")
    if holders[table].is_retired:
        raise InputError(f"The champion of {table!r} was retired when a person was erased. Run the pipeline again.")
    shelf = Shelf.of(pipeline, holders[table])
    if not shelf.is_whole((MODELS,)) or not (learnt := (dossier := shelf.read().tables[table]).learnt):
        raise RowloomError(f"The champion of {table!r} is damaged. The next run refits it.")
    layout = pq.read_schema(shelf.table(dossier))
    batches = shelf.model(learnt, table).batches(n_rows, seed, where=conditions(where, layout))
    return (sources.to_arrow(frame, layout) for frame in batches)


def _write(batches: Iterator[pa.Table], path: Path) -> None:
    """As Parquet or CSV, by the name. The file appears whole or not at all."""
    draft = path.with_name(f".{path.name}.partial")
    try:
        if path.suffix.lower() == ".csv":
            sources.write_csv(batches, draft)
        else:
            with pq.ParquetWriter(draft, (first := next(batches)).schema) as writer:
                writer.write_table(first)
                for rows in batches:
                    writer.write_table(rows)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def conditions(texts: Sequence[str], layout: pa.Schema) -> dict[Any, Any]:
    """From `plan=gold`, `plan=gold,basic`, `age=30..40`, `age>=30` and `age<=40` to the model's conditions."""
    frame, where = sources.to_frame(layout.empty_table()), dict[Any, Any]()
    for text in texts:
        if not (match := _CONDITION.fullmatch(text.strip())):
            raise InputError(f"Cannot read the condition {text!r}. Write COLUMN=VALUE, =A,B, =LOW..HIGH, >= or <=.")
        column, sign, value = match.groups()
        if column not in frame:
            raise InputError(f"There is no column {column!r}. The columns are {layout.names}.")
        held = layout.field(column).type
        held = held.value_type if pa.types.is_dictionary(held) else as_arrow(frame[column]).type
        is_text = pa.types.is_string(held) or pa.types.is_large_string(held)
        ends = {">=": [value, ""], "<=": ["", value]}.get(sign) or ([] if is_text else value.split(".."))
        if len(ends) == 2:
            wanted: Any = tuple(_typed(column, end, held) for end in ends)
        else:
            wanted = [_typed(column, each, held) for each in next(csv.reader([value], skipinitialspace=True)) or [""]]
        if column in where:
            earlier = where[column]
            if not (isinstance(earlier, tuple) and isinstance(wanted, tuple) and (*earlier, *wanted).count(None) == 2):
                raise InputError(f"Column {column!r} has two conditions. Give several values as A,B.")
            wanted = tuple(a if b is None else b for a, b in zip(earlier, wanted, strict=True))
        where[column] = wanted
    return where


def _typed(column: str, text: str, held: pa.DataType) -> Any:
    """Empty text is null, or an open end. A time is in the column's own zone."""
    try:
        return (
            pa.scalar(text).cast(pa.timestamp(held.unit) if pa.types.is_timestamp(held) else held).as_py()
            if text
            else None
        )
    except pa.ArrowException:
        raise InputError(f"Column {column!r} holds {held}, which {text!r} is not.") from None
