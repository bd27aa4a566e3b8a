"""One table of a learnt database, drawn by its number of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.arguments import conditions_in, seed_of, whole_number
from rowloom.generators.conditions import Where
from rowloom.generators.related.conditions import meeting
from rowloom.generators.related.model import DatabaseModel
from rowloom.tables import storage
from rowloom.tables.related import flat

PILOT_PEOPLE = 200
TRIES = 12
MAX_GROWTH = 10
SHORTFALL = 4
"""A table that comes out so many times too short has run out of keys."""
PART_ROWS = 500_000
"""Of all tables together, in each part that a served table is drawn in."""
BUDGET, FEW_ROWS = 400, 50
"""Conditions are refused once a draw shows that under one row in BUDGET meets them."""


@storage.stored("related-table")
@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """One table of a learnt database, as it is registered and served."""

    database: DatabaseModel
    table: str

    @property
    def generator(self) -> str:
        return self.database.generator

    def sample(self, n_rows: int, seed: int | None = None, *, where: Where | None = None) -> pd.DataFrame:
        """Exactly `n_rows`, from a database that is drawn for them. Their keys point to rows that are not returned.

        Rows that do not meet `where`, which is as in `Model.sample`, are passed over.
        """
        return pd.concat(self.batches(n_rows, seed, where=where), ignore_index=True)

    def batches(self, n_rows: int, seed: int | None = None, *, where: Where | None = None) -> Iterator[pd.DataFrame]:
        """The rows of `sample`, in memory that does not grow with `n_rows` if the database is divisible."""
        database, n_rows, where = self.database, whole_number("n_rows", n_rows), conditions_in(where)
        seed = seed_of(seed)
        n_whole = sum(sum(member.n_rows(1)) for member in database.members)
        most = PART_ROWS / n_whole if database.is_divisible else np.inf
        scale = PILOT_PEOPLE / max(database.member(database.graph.root(self.table)).n_strays, 1)
        for _ in range(TRIES):
            if len(frame := self._draw(min(scale, most), seed, (0, 1), where)) >= n_rows:
                yield frame[:n_rows]
                return
            if scale >= most:
                break
            scale *= min(1.2 * n_rows / max(len(frame), 1), MAX_GROWTH)
        # Parts are drawn only until there are enough rows, so there may as well be too many.
        count, n_met = 2 * n_rows // max(len(frame), 1) + 2, 0
        for number in range(count if scale >= most and len(frame) else 0):
            yield (frame := self._draw(most * count, seed, (number, count), where)[: n_rows - n_met])
            if (n_met := n_met + len(frame)) == n_rows:
                return
        raise InputError(f"Table {self.table!r} has too few rows that meet the conditions for {n_rows:,} rows.")

    def save(self, folder: Path) -> None:
        storage.write(self, folder)

    def _draw(self, scale: float, seed: int, part: tuple[int, int], where: Where) -> pd.DataFrame:
        """Refuses where a larger draw would not help."""
        graph, expected = self.database.graph, sum(self.database.member(self.table).n_rows(scale)) / part[1]
        frame = self.database.sample(scale, seed, part).frames[self.table]
        if expected > SHORTFALL * (len(frame) + FEW_ROWS):
            raise InputError(f"Table {self.table!r} has too few distinct keys or parents for so many rows.")
        met = meeting(frame, graph.schema(self.table), where)
        if len(frame) > BUDGET * max(len(met), FEW_ROWS):
            raise InputError(f"Under one row in {BUDGET} of {self.table!r} meets the conditions. Loosen them.")
        return met.drop(columns=[flat.key_name(table) for table in graph.private], errors="ignore")
