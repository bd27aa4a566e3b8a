"""Columns from formats in which every cell has a type of its own."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from rowloom.tasks.sources.tables import RawTable

_TYPES = {
    frozenset(): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({str}): pa.large_string(),
}


def column_of(cells: Sequence[Any]) -> tuple[pa.Array, bool]:
    """The cells in their one type or, if they have several, as text that has yet to be typed (and then True)."""
    types = frozenset(map(type, cells)) - {type(None)}
    if bytes in types:
        return pa.array(
            [c if c is None or type(c) is bytes else str(c).encode() for c in cells], pa.large_binary()
        ), False
    if types in _TYPES:
        try:
            return pa.array(cells, _TYPES[types], from_pandas=True), False
        except (OverflowError, pa.ArrowInvalid):
            pass  # Integers too large for the type are codes.
    texts = [cell if cell is None or type(cell) is str else json.dumps(cell) for cell in cells]
    return pa.array(texts, pa.large_string()), True


def table_of(columns: Mapping[str, tuple[pa.Array, bool]]) -> RawTable:
    rows = pa.table({name: cells for name, (cells, _) in columns.items()})
    return RawTable(rows, frozenset(name for name, (_, is_untyped) in columns.items() if is_untyped))
