"""Columns that count rows within a group, such as the lines of an invoice or the invoices of a shop."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Ints
from rowloom.tables.related.database import Database
from rowloom.tables.related.keys import hashes
from rowloom.tables.schema import CROWD, Name
from rowloom.tables.storage import stored

STEPS = (1, 10, 100)
IN_KEY = 0.8
"""The share of rows that must be in step in a column of the key, where deleted rows leave gaps."""


@stored("numbering")
@dataclass(frozen=True)
class Numbering:
    column: Name
    within: tuple[Name, ...]
    start: int
    step: int

    def values(self, frame: pd.DataFrame) -> Ints:
        """For the rows in their present order."""
        groups = hashes(frame, self.within)
        return self.start + self.step * pd.Series(groups).groupby(groups).cumcount().to_numpy()


def find(real: Database, table: str, taken: Collection[Name]) -> Iterator[Numbering]:
    frame, key, owner = real.frames[table], real.graph.schema(table).key, real.graph.owner(table)
    counter = next((name for name in reversed(key) if name not in taken and frame[name].dtype.kind in "iu"), None)
    for name in (name for name in real.graph.schema(table).names if name not in (*taken, *key) or name == counter):
        is_in_key = name in key and len(key) > 1
        within = tuple(other for other in key if other != name) if is_in_key else owner.columns if owner else ()
        if not within or frame[name].dtype.kind not in "iu" or frame[name].isna().any() or frame.empty:
            continue
        start, ranked = int(frame[name].min()), frame[[*within, name]].sort_values(name)
        for step in (step for step in STEPS if start in (0, step)):
            numbering = Numbering(name, within, start, step)
            counted = numbering.values(ranked)
            is_true = counted == ranked[name].to_numpy()
            if is_true.mean() >= (IN_KEY if is_in_key else 1) and np.count_nonzero(counted[is_true] > start) >= CROWD:
                yield numbering
                break
