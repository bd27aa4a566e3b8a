"""A source's Arrow table as the DataFrame that is learnt, and a sample as Arrow of the source's types."""

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import arrow_types, dtypes
from rowloom.tables.spellings.columns import parse
from rowloom.tasks.sources.typed import held_as


def to_frame(rows: pa.Table) -> pd.DataFrame:
    """Nothing is rounded: integers and booleans with nulls get nullable dtypes, and types NumPy lacks stay Arrow."""
    described = (rows.schema.pandas_metadata or {}).get("columns", [])
    # Parquet itself remembers only categories of text.
    categories = {column["field_name"] for column in described if column["pandas_type"] == "categorical"}
    columns = {}
    for field, cells in zip(rows.schema, rows.columns, strict=True):
        if spelling := held_as(field):
            cells = parse(cells.cast(pa.large_string()).combine_chunks(), spelling)
        series = _series(cells)
        columns[field.name] = series.astype("category") if field.name in categories else series
    return pd.DataFrame(columns, copy=False)


def to_arrow(frame: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """`frame` with exactly the `schema` of the table that it was learnt from. Categories are the frame's own."""
    return pa.Table.from_arrays([_cells(frame[field.name], field) for field in schema], schema=schema)


def _series(cells: pa.Array | pa.ChunkedArray) -> pd.Series:
    held, is_ = cells.type, pa.types
    if cells.null_count and (is_.is_integer(held) or is_.is_boolean(held)):
        nullable = "boolean" if is_.is_boolean(held) else str(held).replace("u", "U").replace("int", "Int")
        return cells.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(nullable))
    native = (is_.is_integer, is_.is_boolean, is_.is_floating, is_.is_timestamp, is_.is_duration, is_.is_dictionary)
    if any(test(held) for test in (*native, is_.is_null, arrow_types.is_text)):
        return cells.to_pandas()
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))


def _cells(series: pd.Series, field: pa.Field) -> pa.Array:
    cells = dtypes.to_arrow(series)
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), field.type)
    if spelling := held_as(field):
        cells = spelling.write(cells)
    try:
        return cells.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"Column {field.name!r}: its new values do not fit its type, {field.type}.") from None
