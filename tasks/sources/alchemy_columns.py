"""Typing the columns that come through SQLAlchemy. A `type_` is as it reflects it, or None in a query."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from rowloom.errors import InputError
from rowloom.tasks.databases.cells import ENUM, TEXT, as_json, from_text
from rowloom.tasks.databases.definitions import ColumnDefinition
from rowloom.tasks.sources.loose import Column, column_of

_BITS = {"TINYINT": 8, "SMALLINT": 16, "YEAR": 16, "MEDIUMINT": 32, "INTEGER": 32}
_TYPES = {
    sa.Boolean: pa.bool_(),
    sa.Float: pa.float64(),
    sa.Numeric: pa.float64(),
    sa.Date: pa.date32(),
    sa.Time: pa.time64("us"),
    sa.Interval: pa.duration("us"),
    sa.Uuid: pa.uuid(),
    sa.JSON: pa.json_(),
    sa.Enum: ENUM,
    sa.String: TEXT,
    sa.LargeBinary: pa.large_binary(),
}


def definition_of(type_: Any, nullable: bool) -> ColumnDefinition:
    if isinstance(type_, sa.Enum):
        return ColumnDefinition(required=not nullable, labels=tuple(type_.enums))
    is_bounded = isinstance(type_, sa.CHAR | sa.VARCHAR | sa.NCHAR | sa.NVARCHAR)
    return ColumnDefinition(required=not nullable, width=type_.length if is_bounded else None)


def array_of(cells: Sequence[Any], type_: Any) -> tuple[pa.Array, bool]:
    """A batch of a column, in the type that the driver's values have."""
    kinds = set(map(type, cells)) - {type(None)}
    if str in kinds and not isinstance(type_, sa.String):
        # MySQL's drivers give as text a date that is none, such as 0000-00-00.
        cells = [None if type(cell) is str and re.match(r"\d{4}-(00|\d\d-00)", cell) else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 and kinds < {Decimal, dt.date, dt.datetime, dt.time, dt.timedelta}:
        with suppress(pa.ArrowException):
            return pa.array(cells, from_pandas=True), False
    if kinds == {int} and getattr(type_, "unsigned", False):
        return pa.array(cells, pa.uint64()), False
    if kinds & {dict, list} or (isinstance(type_, sa.JSON) and kinds - {str}):
        cells = [None if cell is None else as_json(cell) for cell in cells]
    elif not kinds <= {bool, int, float, str, bytes}:
        cells = [None if cell is None else bytes(cell) if type(cell) is memoryview else str(cell) for cell in cells]
    return column_of(cells)


def typed(column: Column, type_: Any, definition: ColumnDefinition) -> Column:
    """The column in its declared type, if its cells fit that: MySQL's TIME also holds durations, for one."""
    cells, is_ = column[0], pa.types
    for held in _arrow_types(type_, cells.type):
        with suppress(pa.ArrowException, InputError):
            if is_.is_boolean(held) and cells.type == pa.large_binary():
                return pc.not_equal(cells, b"\0"), False
            if is_.is_boolean(held) and not set(pc.unique(cells).to_pylist()) <= {0, 1, None}:
                continue
            if is_.is_time(held) and is_.is_duration(cells.type):
                clock = cells.cast(pa.int64()).cast(held)
                clock.validate(full=True)
                return clock, False
            if cells.type == TEXT or held == ENUM:
                return from_text(cells.cast(TEXT), held, definition, "")[0], False
            return cells.cast(held), False
    return column


def _arrow_types(type_: Any, found: pa.DataType) -> Iterator[pa.DataType]:
    """What the column may be, the best first."""
    name = type(type_).__name__
    if (name == "TINYINT" and getattr(type_, "display_width", 0) == 1) or (name == "BIT" and type_.length == 1):
        yield pa.bool_()
    if isinstance(type_, sa.Integer) or name == "YEAR":
        yield pa.type_for_alias(f"{'u' if getattr(type_, 'unsigned', False) else ''}int{_BITS.get(name, 64)}")
    elif isinstance(type_, sa.DateTime):
        yield pa.timestamp("us", "UTC" if type_.timezone else None)
    elif isinstance(type_, sa.Numeric) and type_.scale is not None and 0 < (type_.precision or 0) <= 38:
        yield pa.decimal128(type_.precision, type_.scale)
    elif type_ is None and pa.types.is_decimal128(found):
        # A query declares nothing, and the precision of today's values would be another tomorrow.
        yield pa.decimal128(38, found.scale)
    else:
        yield from (held for declared, held in _TYPES.items() if isinstance(type_, declared))
