"""What sampling asks of a table that has been spooled. Each answer takes one pass, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.cells import Hashes, as_arrow, as_text
from rowloom.tables.people import person_hashes
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import Name, TableSchema
from rowloom.tasks.capping.caps import Size
from rowloom.tasks.capping.lineage import pilot_rows
from rowloom.tasks.sources import SourceTable, Spool, tally, to_frame
from rowloom.tasks.sources.spool import BATCH_ROWS, Positions


@dataclass(frozen=True)
class Spooled:
    table: SourceTable

    @property
    def rows(self) -> Spool:
        return self.table.rows

    @property
    def size(self) -> Size:
        return Size.of(len(self.rows), len(self.rows.schema), self.rows.nbytes)

    @cached_property
    def pilot(self) -> pd.DataFrame:
        n_rows, half = len(self.rows), pilot_rows(len(self.rows.schema)) // 2
        if n_rows <= 2 * half:
            return to_frame(self.rows.whole())
        runs = [np.arange(run.start, run.stop) for run in self.rows.spread(half)]
        return self.frame(np.unique(np.concatenate([*runs, np.random.default_rng(0).integers(n_rows, size=half)])))

    def frame(self, positions: Positions, names: Sequence[Name] | None = None) -> pd.DataFrame:
        return to_frame(self.rows.take(positions, list(map(str, names)) if names else None))

    def frames(self, names: Sequence[Name]) -> Iterator[tuple[Positions, pd.DataFrame]]:
        for rows, batch in self.rows.tables(list(map(str, names))):
            yield np.arange(rows.start, rows.stop), to_frame(batch)

    def pointed(self, key: ForeignKey, rows: pd.DataFrame) -> pd.DataFrame:
        targets = self.targets(key, rows)
        return self.frame(np.unique(targets[targets >= 0]))

    def targets(self, key: ForeignKey, rows: pd.DataFrame) -> Positions:
        """The position here that each of `rows` points to, or a negative number."""
        targets, wanted = np.full(len(rows), -1), as_arrow(rows[key.columns[0]])
        for positions, batch in self.frames(key.to) if len(rows) else ():
            # Most of a batch is pointed to by nothing, and is spared the hashing.
            if len(likely := np.flatnonzero(_is_in(as_arrow(batch[key.to[0]]), wanted))):
                found = key.resolve(rows, batch.iloc[likely])
                is_first = (found >= 0) & (targets < 0)
                targets[is_first] = positions[likely[found[is_first]]]
        return targets

    def hashes(
        self, names: Sequence[Sequence[Name]], secret: bytes, *, is_shared: bool
    ) -> Iterator[tuple[Positions, Hashes]]:
        """A keyed hash of the first of `names` that each row has, or else of its content. They come in no order.

        Where the names are shared, another table may spell as text the id that this one holds as a number.
        """
        bare = Spool(self._bare(names))
        if len(bare):
            for copies in _numbered(bare):
                yield copies.pop("position").to_numpy(), _keyed(copies, secret)
        for positions, batch in self.frames(_flat(names)) if len(bare) < len(self.rows) else ():
            if is_shared:
                batch = to_frame(pa.table({name: as_text(as_arrow(series)) for name, series in batch.items()}))
            is_open = np.ones(len(batch), bool)
            for columns in map(list, names):
                if (is_known := is_open & batch[columns].notna().any(axis=1).to_numpy()).any():
                    yield positions[is_known], _keyed(batch.loc[is_known, columns], secret)
                    is_open &= ~is_known

    def _bare(self, names: Sequence[Sequence[Name]]) -> Iterator[pa.Table]:
        """The position and a hash of each row that has none of the `names`."""
        for rows, batch in self.rows.tables():
            named = to_frame(batch.select(_flat(names))).notna()
            is_bare = ~named.any(axis=1).to_numpy() if names else np.ones(len(batch), bool)
            if len(places := np.flatnonzero(is_bare)):
                content = tally.content_hashes(batch if is_bare.all() else batch.take(places))
                yield pa.table({"position": rows.start + places, "content": content})


def _flat(names: Sequence[Sequence[Name]]) -> list[Name]:
    return list(dict.fromkeys(name for columns in names for name in columns))


def _keyed(frame: pd.DataFrame, secret: bytes) -> Hashes:
    return person_hashes(frame, TableSchema("", (), person=tuple(frame)), secret)


def _numbered(bare: Spool) -> Iterator[pd.DataFrame]:
    """With each row's number among its twins, who would otherwise all be taken or all be left."""
    from rowloom.tasks.databases import duck  # few tables need it

    with duck.connected("The rows cannot be sampled") as connection:
        parts = (batch for part in bare for batch in part.to_batches())
        connection.register("bare", pa.RecordBatchReader.from_batches(bare.schema, parts))
        numbered = connection.sql("SELECT *, row_number() OVER (PARTITION BY content ORDER BY position) AS n FROM bare")
        yield from (batch.to_pandas() for batch in numbered.to_arrow_reader(BATCH_ROWS))


def _is_in(cells: pa.Array, wanted: pa.Array) -> np.ndarray:
    """True at least where a key would find the cell among those wanted."""
    if pa.types.is_large_string(cells.type) != pa.types.is_large_string(wanted.type):
        cells, wanted = as_text(cells), as_text(wanted)
    if cells.type != wanted.type:
        return np.ones(len(cells), bool)
    found = pc.is_in(getattr(cells, "storage", cells), getattr(wanted, "storage", wanted))
    return np.asarray(found.to_numpy(zero_copy_only=False))
