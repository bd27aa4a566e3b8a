"""The rows that the cascade fills in, one column after another, and what a step may read from them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rowloom.generators.marginal import Marginal, locate
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats, Ints

VERY_COMMON = 0.01
GAP_CELLS = 48
GAP = View(
    bins=np.arange(GAP_CELLS + 2, dtype=np.uint8),
    knots=np.append(np.linspace(0, 11, GAP_CELLS), [12, 13]).astype(np.float32),
    scores=np.append(np.linspace(-1.5, 1.5, GAP_CELLS), [0, 0]).astype(np.float32),
    is_label=False,
)
"""The view of `Sheet.gaps`."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows being filled in, as (n_columns, n_rows): their values, and the cells that those lie in."""

    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    values: Floats
    cells: Ints

    @classmethod
    def blank(cls, marginals: tuple[Marginal, ...], views: tuple[View, ...], n_rows: int) -> Self:
        shape = (len(marginals), n_rows)
        return cls(marginals, views, np.zeros(shape), np.zeros(shape, np.int64))

    @classmethod
    def of(cls, marginals: tuple[Marginal, ...], views: tuple[View, ...], rows: Floats) -> Self:
        return cls(marginals, views, rows.T, locate(marginals, rows))

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values.take(rows, axis=1), cells=self.cells.take(rows, axis=1))

    def part(self, rows: Ints, columns: Iterable[int]) -> Self:
        """As `take`, with only `columns` filled in, so that a step costs no more in a wide table."""
        part = self.blank(self.marginals, self.views, len(rows))
        for column in columns:
            part.values[column], part.cells[column] = self.values[column].take(rows), self.cells[column].take(rows)
        return part

    def is_copy(self, column: int, source: int, shift: int = 0) -> np.ndarray:
        """Which rows hold the same value in both columns, where that is not simply a very common one."""
        marginal = self.marginals[column]
        is_unusual = (marginal.low < marginal.high) | (marginal.counts < VERY_COMMON * marginal.counts.sum())
        gap = np.abs(self.values[column] - np.roll(self.values[source], shift))
        return (gap <= 1e-3 * marginal.spacing) & is_unusual[self.cells[column]]

    def gaps(self, column: int, source: int) -> Ints:
        """How far apart two numbers are for their size, most finely near 0. Then come "equal" and "a copy"."""
        a, b = np.nan_to_num(self.values[column]), np.nan_to_num(self.values[source])
        gap = (a - b) / (np.abs(a - b) + 0.05 * (np.abs(a) + np.abs(b)) + 1e-300)
        cells = np.minimum((gap * 1.05 + 1) * (GAP_CELLS / 2), GAP_CELLS - 1).astype(np.int64)
        return np.where(self.is_copy(column, source), GAP_CELLS + 1, np.where(a == b, GAP_CELLS, cells))

    def states(self, column: int, copies: Ints) -> Ints:
        states = self.cells[column].copy()
        for state, source in reversed(list(enumerate(copies, len(self.marginals[column])))):
            states[self.is_copy(column, source)] = state
        return states

    def fill(self, column: int, copies: Ints, states: np.ndarray, rng: np.random.Generator) -> None:
        """Give each row a value of `column`, in its state."""
        marginal, values, cells = self.marginals[column], self.values[column], self.cells[column]
        cells[:] = np.minimum(states, len(marginal) - 1)
        values[:] = marginal.low[cells]
        if (marginal.low < marginal.high).any():
            values[:] = marginal.spread(values, marginal.high[cells], rng.random(len(cells)))
        for state, source in enumerate(copies, len(marginal)):
            rows = np.flatnonzero(states == state)
            copied = np.clip(self.values[source, rows], marginal.low[0], marginal.high[marginal.n_known - 1])
            # A null has nothing to copy, so those few rows get any value.
            lost = np.isnan(copied)
            shares = marginal.counts[: marginal.n_known] / marginal.counts[: marginal.n_known].sum()
            copied[lost] = marginal.low[rng.choice(len(shares), lost.sum(), p=shares)]
            values[rows], cells[rows] = copied, marginal.locate(copied)
