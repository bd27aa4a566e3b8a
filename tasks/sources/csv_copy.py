"""The CSV copy of a table that came from a CSV file: UTF-8, with the source's delimiter and spellings."""

import csv
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.arrow_types import is_binary
from rowloom.tasks.databases.cells import as_text
from rowloom.tasks.databases.definitions import ColumnDefinition
from rowloom.tasks.sources.typed import DELIMITER, spelt_as

_FORMULA = r"(?s)^\s*([=@]|[-+].)|^[\t\r]"
_HARMLESS = r"^[-+]+$|^[-+][\d.,]+%?$"


def wants_csv(schema: pa.Schema) -> bool:
    return DELIMITER in (schema.metadata or {})


def write_csv(batches: Iterable[pa.Table], path: Path) -> None:
    """Null is an empty cell. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, batch in enumerate(batches):
            writer = csv.writer(file, delimiter=(batch.schema.metadata or {}).get(DELIMITER, b",").decode())
            if number == 0:
                writer.writerow(_defused(pa.array(batch.column_names)).to_pylist())
            for chunk in batch.to_batches(max_chunksize=20_000):
                writer.writerows(zip(*map(_texts, chunk.schema, chunk.columns), strict=True))


def _texts(field: pa.Field, cells: pa.Array) -> Iterable[str | None]:
    spelling = spelt_as(field)
    texts = spelling.write(cells) if spelling else _plainly(cells)
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    return list((texts if is_number else _defused(texts)).to_numpy(zero_copy_only=False))


def _plainly(cells: pa.Array) -> pa.Array:
    """Arrow's own cast has no spelling for these, or only that of their storage."""
    held = cells.type
    if held == pa.uuid() or is_binary(held) or pa.types.is_nested(held) or pa.types.is_duration(held):
        return as_text(cells, ColumnDefinition())
    return cells.cast(pa.string())


def _defused(texts: pa.Array) -> pa.Array:
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(is_formula, pc.binary_replace_slice(texts, 0, 0, "'"), texts)
