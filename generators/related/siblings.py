"""Rows that are sorted by parent, and their places among that parent's children."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Ints


@dataclass(frozen=True, eq=False)
class Siblings:
    """`positions` count from 0 in each family, and `sizes` are those of each row's family."""

    positions: Ints
    sizes: Ints

    @classmethod
    def of(cls, parents: Ints) -> Self:
        """A row without a parent, where `parents` is negative, is a family of its own."""
        starts = np.flatnonzero((np.diff(parents, prepend=-1) != 0) | (parents < 0))
        sizes = np.diff(starts, append=len(parents))
        return cls(np.arange(len(parents)) - np.repeat(starts, sizes), np.repeat(sizes, sizes))

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def families(self) -> Ints:
        return np.cumsum(self.positions == 0) - 1

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rows are the first of their family, and which the last."""
        return self.positions == 0, self.positions == self.sizes - 1

    @property
    def context(self) -> dict[str, pd.Series]:
        places = {"position": self.positions, "left": self.sizes - self.positions, "siblings": self.sizes}
        return {name: pd.Series(values) for name, values in places.items()} if self.sizes.max(initial=1) > 1 else {}


def rounds(positions: Ints) -> list[Ints]:
    """The rows at each position, which can be drawn together."""
    return (
        np.split(np.argsort(positions, kind="stable"), np.cumsum(np.bincount(positions))[:-1]) if len(positions) else []
    )
