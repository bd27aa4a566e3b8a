"""Rows go to disk as they arrive from a database, so that neither its driver nor Python ever holds a whole table."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from rowloom.tasks.databases.cells import TEXT, is_binary

BATCH_CELLS = 200_000

Column = tuple[pa.ChunkedArray, bool]
"""Cells, and whether they had several types and so became text that has yet to be typed."""


def spooled(batches: Iterable[pa.Table]) -> list[pa.Table]:
    """The same batches, mapped from a private temporary file. In a run, that lies in the staging folder."""
    with tempfile.NamedTemporaryFile() as file:
        for batch in batches:
            with pa.ipc.new_stream(file, batch.schema) as writer:
                writer.write_table(batch)
        file.flush()
        parts = []
        with pa.memory_map(file.name) as mapped:
            while mapped.tell() < mapped.size():
                parts.append(pa.ipc.open_stream(mapped).read_all())
        return parts


def fetched(
    fetch: Callable[[int], Sequence[Sequence[Any]]],
    names: Sequence[str],
    convert: Callable[[str, Sequence[Any]], tuple[pa.Array, bool]],
) -> dict[str, Column]:
    """The columns of a cursor whose cells are Python's values. `convert` types a column of one batch."""
    mixed: set[str] = set()

    def batches() -> Iterator[pa.Table]:
        yield pa.table(dict.fromkeys(names, pa.nulls(0)))
        while rows := fetch(BATCH_CELLS // len(names)):
            columns = {name: convert(name, cells) for name, cells in zip(names, zip(*rows, strict=True), strict=True)}
            mixed.update(name for name, (_, is_mixed) in columns.items() if is_mixed)
            yield pa.table({name: cells for name, (cells, _) in columns.items()})

    parts = spooled(batches())
    return {name: _joined([part.select([name]) for part in parts], name in mixed) for name in names}


def _joined(parts: list[pa.Table], is_mixed: bool) -> Column:
    try:
        cells = pa.concat_tables(parts, promote_options="permissive")[0]
    except pa.ArrowException:
        chunks = [chunk for part in parts for chunk in part[0].chunks]
        chunks = [chunk if is_binary(chunk.type) else chunk.cast(TEXT) for chunk in chunks]
        held = pa.large_binary() if any(is_binary(chunk.type) for chunk in chunks) else TEXT
        cells, is_mixed = pa.chunked_array([chunk.cast(held) for chunk in chunks]), True
    return cells, is_mixed and cells.type == TEXT
