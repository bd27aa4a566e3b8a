"""Splits a row into states, which classifiers draw first, and coordinates, which are diffused."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from rowloom.generators.marginal import Marginal, Region
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

NORMAL = np.linspace(-3, 3, 25)
MIN_PILOT = 500
FEW_VALUES = 20
SPIKE_SHARE = 0.01
NARROWEST = 0.01
"""A condition on a diffused number accepts at least this share of rows, and then moves them into the region."""


@stored("forest-axis")
@dataclass(frozen=True, eq=False)
class Axis:
    """One column. Each of the cells `fixed` is a state, and so is the `body` of all others, which has coordinates.

    In the tuned form a body is made normal by rank. In the paper's form it is scaled to [-1, 1], or is one-hot.
    """

    marginal: Marginal
    fixed: Ints
    body: Ints
    is_ranked: bool
    quantiles: Floats

    @classmethod
    def of(cls, marginal: Marginal, *, tuned: bool) -> Self:
        is_fixed = np.isnan(marginal.low) | (marginal.n_known == 1) & ~(marginal.low < marginal.high)
        if tuned:
            is_fixed |= _spikes(marginal)
        return cls(marginal, np.flatnonzero(is_fixed), np.flatnonzero(~is_fixed), tuned, NORMAL)

    def calibrated(self, pilot: Singles) -> Self:
        """With the `quantiles` of a pilot's coordinates, which the solver and the trees leave not quite normal."""
        pilot = pilot[~np.isnan(pilot)]
        if len(pilot) < MIN_PILOT:
            return self
        return replace(self, quantiles=np.quantile(pilot.astype(np.float64), ndtr(NORMAL)))

    @property
    def width(self) -> int:
        """The number of coordinates. As in the paper, the first label has none."""
        return max(len(self.body) - 1, 0) if self.marginal.is_label else int(len(self.body) > 0)

    @cached_property
    def states(self) -> Ints:
        """Each cell's state. The body's is the last."""
        states = np.full(len(self.marginal), len(self.fixed))
        states[self.fixed] = np.arange(len(self.fixed))
        return states

    def state_marginal(self, cells: Ints) -> Marginal:
        is_null = np.append(self.marginal.is_null[self.fixed], np.zeros(int(len(self.body) > 0), bool))
        return Marginal.of_labels(self.states[cells].astype(np.float64), is_null)

    def coordinates(self, values: Floats, cells: Ints, rng: np.random.Generator) -> Singles:
        """(width, n_rows), of no meaning in rows outside the body. Ties are spread at random."""
        if self.marginal.is_label or not self.width:
            return np.where(cells == np.arange(1, self.width + 1)[:, None], 1, -1).astype(np.float32)
        if self.is_ranked:
            place = np.minimum(np.searchsorted(self.body, np.arange(len(self.marginal))), len(self.body) - 1)[cells]
            rank = self._ranks[place] + rng.random(len(cells)) * np.diff(self._ranks)[place]
            return np.asarray(ndtri(np.clip(rank, 1e-6, 1 - 1e-6)), np.float32)[None]
        low, high = self._extent
        return np.nan_to_num((values - low) / (high - low) * 2 - 1).astype(np.float32)[None]

    def values(self, states: Ints, coordinates: Singles) -> Floats:
        fixed = np.append(self.marginal.low[self.fixed], np.nan)[states]
        return np.where(states == len(self.fixed), self._body_values(coordinates), fixed) if self.width else fixed

    def _body_values(self, coordinates: Singles) -> Floats:
        if self.marginal.is_label:
            return np.asarray(np.where(coordinates.max(axis=0) > 0, coordinates.argmax(axis=0) + 1, 0), np.float64)
        x = coordinates[0].astype(np.float64)
        if not self.is_ranked:
            low, high = self._extent
            return np.clip(low + (x + 1) / 2 * (high - low), low, high)
        x += np.interp(x, self.quantiles, NORMAL - self.quantiles)
        place = np.interp(ndtr(x), self._ranks, np.arange(len(self._ranks))).clip(max=len(self.body) - 1e-9)
        cells = self.body[place.astype(np.int64)]
        return self.marginal.spread(self.marginal.low[cells], self.marginal.high[cells], place % 1)

    @cached_property
    def _ranks(self) -> Floats:
        total = np.append(0, np.cumsum(self.marginal.counts[self.body]))
        return total / float(total[-1])

    @property
    def _extent(self) -> tuple[float, float]:
        return self.marginal.low[self.body[0]], self.marginal.high[self.body[-1]]


def states_of(axes: tuple[Axis, ...], cells: Ints) -> Ints:
    """The state of each of the (n_columns, n_rows) cells."""
    return np.array([axis.states[column] for axis, column in zip(axes, cells, strict=True)]).reshape(cells.shape)


def confine(axis: Axis, region: Region, values: Floats, rng: np.random.Generator) -> Floats:
    """Move `values` that are in or beside the region into it, and return the log of each one's weight."""
    marginal, cells = axis.marginal, axis.marginal.locate(values)
    shares, counts = region.shares(len(marginal)), marginal.counts
    in_body = np.intersect1d(region.cell, axis.body)
    if len(in_body) and not marginal.is_label and counts[in_body].sum() < NARROWEST * counts.sum():
        rank = np.cumsum(counts) - counts / 2
        is_near = np.abs(rank[axis.body, None] - rank[in_body]).min(axis=1) <= NARROWEST / 2 * counts.sum()
        near = axis.body[is_near]
        shares[near] = (counts * shares)[in_body].sum() / counts[near].sum()
        nearest = np.arange(len(marginal))
        nearest[near] = in_body[np.abs(rank[near, None] - rank[in_body]).argmin(axis=1)]
        values[:] = region.draw(marginal, nearest[cells], rng)
    else:
        values[:] = region.draw(marginal, cells, rng)
    return np.log(shares[cells], np.full(len(cells), -np.inf), where=shares[cells] > 0)


def _spikes(marginal: Marginal) -> np.ndarray:
    """Cells that a smooth flow could not single out: labels, a handful of values, or one far above its neighbours."""
    is_few = len(marginal) <= FEW_VALUES and not (marginal.low < marginal.high).any()
    return np.ones(len(marginal), bool) if marginal.is_label or is_few else marginal.spikes(SPIKE_SHARE)
