"""Columns from formats in which every cell has a type of its own."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from rowloom.tables.arrow_types import is_binary
from rowloom.tasks.databases.cells import TEXT
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import PART_CELLS, Joined, RawTable

Column = tuple[pa.ChunkedArray, bool]
"""Cells, and whether they had several types and so became text that has yet to be typed."""
Cells = Mapping[str, Sequence[Any]]
"""Some rows, by column, as Python's values."""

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


def fetched(fetch: Callable[[int], Sequence[Sequence[Any]]], names: Sequence[str]) -> Iterator[Cells]:
    """The rows of a cursor."""
    yield dict.fromkeys(names, ())
    while rows := fetch(PART_CELLS // len(names)):
        yield dict(zip(names, zip(*rows, strict=True), strict=True))


def table_of(
    parts: Iterable[Cells],
    convert: Callable[[str, Sequence[Any]], tuple[pa.Array, bool]] = lambda name, cells: column_of(cells),
    typed: Callable[[str, Column], Column] = lambda name, column: column,
) -> RawTable:
    """`convert` types a column of one part, and `typed` one of joined parts. A later part may have more columns."""
    mixed: set[str] = set()

    def converted(part: Cells) -> pa.Table:
        columns = {name: convert(name, cells) for name, cells in part.items()}
        mixed.update(name for name, (_, is_mixed) in columns.items() if is_mixed)
        return pa.table({name: cells for name, (cells, _) in columns.items()})

    spool = Spool(map(converted, parts))
    names = spool.column_names

    def join(pieces: list[pa.Table]) -> Joined:
        columns = {name: typed(name, _joined(pieces, name, name in mixed)) for name in names}
        rows = pa.table({name: cells for name, (cells, _) in columns.items()})
        return Joined(rows, frozenset(name for name, (_, is_untyped) in columns.items() if is_untyped))

    return RawTable(spool, join)


def _joined(pieces: list[pa.Table], name: str, is_mixed: bool) -> Column:
    parts = [
        piece.select([name]) if piece.schema.get_field_index(name) >= 0 else pa.table({name: pa.nulls(len(piece))})
        for piece in pieces
    ]
    try:
        cells = pa.concat_tables(parts, promote_options="permissive")[0]
    except pa.ArrowException:
        chunks = [chunk for part in parts for chunk in part[0].chunks]
        chunks = [chunk if is_binary(chunk.type) else chunk.cast(TEXT) for chunk in chunks]
        held = pa.large_binary() if any(is_binary(chunk.type) for chunk in chunks) else TEXT
        cells, is_mixed = pa.chunked_array([chunk.cast(held) for chunk in chunks]), True
    return cells, is_mixed and cells.type == TEXT
