"""The parents that a row may point to at all: an order's address is one of its own customer's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Ints
from rowloom.tables.cells import mix
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge, Path, end
from rowloom.tables.related.keys import NULL, hashes
from rowloom.tables.schema import CROWD, Name
from rowloom.tables.storage import stored


@stored("scope")
@dataclass(frozen=True)
class Scope:
    """A row and its parent have the same values in each pair of `columns`, and reach one row by each of `paths`."""

    columns: tuple[tuple[Name, Name], ...]
    paths: tuple[tuple[Path, Path], ...]

    @classmethod
    def find(cls, real: Database, edge: Edge, drawn: Sequence[Edge], written: Collection[Name]) -> Self:
        """The row's edges `drawn` and its columns `written` are known before `edge` is."""
        graph, targets, child, parent = real.graph, real.targets(edge), edge.child, edge.parent
        columns = tuple(pair for pair in zip(edge.columns, edge.key.to, strict=True) if pair[0] in written)
        rows, paths = np.flatnonzero(targets >= 0), list[tuple[Path, Path]]()
        for own, theirs in product([(), *graph.paths(child, drawn)], [(), *graph.paths(parent)]):
            if (own or theirs) and end(child, own) == end(parent, theirs) and not _follows(own, theirs, paths):
                mine, reached = real.reach(child, own)[rows], real.reach(parent, theirs)[targets[rows]]
                n_broken = np.count_nonzero(mine != np.random.default_rng(0).permutation(reached))
                if (mine == reached).all() and n_broken >= min(CROWD, len(rows) / 2):
                    paths.append((own, theirs))
        return cls(columns, tuple(paths))

    def __bool__(self) -> bool:
        return bool(self.columns or self.paths)

    @property
    def is_decisive(self) -> bool:
        """Whether it leaves each row one parent."""
        return any(not theirs for _, theirs in self.paths)

    def groups(self, database: Database, edge: Edge) -> tuple[Ints, Ints]:
        """Codes for the rows and for the parents, equal where a row may point to a parent."""
        codes = []
        for side, table in enumerate((edge.child, edge.parent)):
            frame, names = database.frames[table], [pair[side] for pair in self.columns]
            codes.append(hashes(frame, names))
            for pair in self.paths:
                codes[-1] = mix(codes[-1], database.reach(table, pair[side]).view(np.uint64))
        own, theirs = np.split(pd.factorize(np.concatenate(codes))[0], [len(codes[0])])
        return np.where(
            database.frames[edge.child][[pair[0] for pair in self.columns]].isna().any(axis=1), NULL, own
        ), theirs


def _follows(own: Path, theirs: Path, known: Sequence[tuple[Path, Path]]) -> bool:
    """Whether the two paths met earlier, and went on together."""
    return any(own[: len(a)] == a and theirs[: len(b)] == b and own[len(a) :] == theirs[len(b) :] for a, b in known)
