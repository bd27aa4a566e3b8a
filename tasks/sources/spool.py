"""A table as a sequence of parts, which go to disk once they are many, so that nothing holds a large table whole."""

import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import IO, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BATCH_CELLS = 4_000_000
BATCH_ROWS = 1_000_000
BATCH_BYTES = 64 * 2**20
"""A batch is the most that is worked on at once. A table of one batch never goes to disk."""
_RUNS = 32

Positions = NDArray[np.int64]
"""Rows of a table, counted from 0, in rising order."""


class Spool:
    """The parts may differ in their types. `schema` is that of the last."""

    def __init__(self, parts: Iterable[pa.Table]) -> None:
        self._parts: list[pa.Table | int] = []
        self._disk = _Disk()
        self._starts, self._sizes, self.schema = [0], [0], pa.schema([])
        n_written = 0
        for part in parts:
            self.schema = part.schema
            self._starts.append(self._starts[-1] + len(part))
            self._sizes.append(self._sizes[-1] + part.nbytes)
            self._parts.append(part)
            while self.nbytes > BATCH_BYTES and n_written < len(self._parts):
                self._parts[n_written] = self._disk.write(self._parts[n_written])
                n_written += 1

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[pa.Table]:
        return map(self._part, range(len(self._parts)))

    @property
    def nbytes(self) -> int:
        return self._sizes[-1]

    @property
    def column_names(self) -> list[str]:
        return list(self.schema.names)

    def drop_columns(self, names: Collection[str]) -> Self:
        narrower = copy(self)
        narrower.schema = pa.schema([field for field in self.schema if field.name not in names], self.schema.metadata)
        return narrower

    def batches(self) -> list[range]:
        """Runs of whole parts that together cover the rows."""
        most, batches, first = min(BATCH_ROWS, BATCH_CELLS // max(len(self.schema), 1)), [], 0
        for end in range(2, len(self._starts)):
            is_full = self._starts[end] - self._starts[first] > most
            if is_full or self._sizes[end] - self._sizes[first] > BATCH_BYTES:
                batches.append(range(self._starts[first], self._starts[end - 1]))
                first = end - 1
        return list(filter(None, [*batches, range(self._starts[first], len(self))]))

    def spread(self, n_rows: int) -> list[range]:
        """About so many rows, in runs from all over the table. Runs keep together the rows that belong together."""
        if len(self) <= n_rows:
            return [range(len(self))]
        starts = np.unique(np.arange(_RUNS) * len(self) // _RUNS)
        return [range(start, start + max(n_rows // _RUNS, 1)) for start in starts]

    def parts(self, rows: range, names: Sequence[str] | None = None) -> list[pa.Table]:
        """The pieces of the parts in which the rows lie."""
        pieces = []
        for number in range(np.searchsorted(self._starts, rows.start, "right") - 1, len(self._parts)):
            if (start := self._starts[number]) >= rows.stop:
                break
            part = self._part(number, names)
            piece = part[max(rows.start - start, 0) : rows.stop - start]
            # A slice would keep the whole part in memory.
            pieces.append(piece.take(np.arange(len(piece))) if 2 * len(piece) < len(part) else piece)
        return pieces

    def tables(self, names: Sequence[str] | None = None) -> Iterator[tuple[range, pa.Table]]:
        """Each batch with its rows, where the parts are of one schema."""
        return ((rows, pa.concat_tables(self.parts(rows, names))) for rows in self.batches())

    def take(self, positions: Positions, names: Sequence[str] | None = None) -> pa.Table:
        bounds = np.searchsorted(positions, self._starts)
        taken = [
            self._part(number, names).take(positions[bounds[number] : bounds[number + 1]] - self._starts[number])
            for number in np.flatnonzero(np.diff(bounds)).tolist()
        ]
        return pa.concat_tables(taken) if taken else self._part(0, names)[:0]

    def whole(self, names: Sequence[str] | None = None) -> pa.Table:
        return pa.concat_tables(self._part(number, names) for number in range(len(self._parts)))

    def _part(self, number: int, names: Sequence[str] | None = None) -> pa.Table:
        part = self._parts[number]
        part = self._disk.read(part) if isinstance(part, int) else part
        kept, held = self.schema.names if names is None else names, set(part.column_names)
        return part if part.column_names == kept else part.select([name for name in kept if name in held])


class _Disk:
    """A file without a name, which goes when this does or the process ends. In a run, it is in the staging folder."""

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (the next line closes it)
        weakref.finalize(self, file.close)
        return file

    def write(self, part: pa.Table) -> int:
        offset = self._file.tell()
        with pa.ipc.new_stream(self._file, part.schema) as writer:
            writer.write_table(part)
        return offset

    def read(self, offset: int) -> pa.Table:
        self._file.seek(offset)
        return pa.ipc.open_stream(self._file).read_all()
