"""Protected values as the arrays that networks read and write, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rowloom.generators.axis import Axis, states_of
from rowloom.generators.interface import Regions
from rowloom.generators.marginal import Marginal, locate
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored


@stored("layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """A column is a state (a label, a null, a spike or "any other number"), a number made normal by rank, or both."""

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, marginals: tuple[Marginal, ...]) -> Self:
        return cls(tuple(Axis.of(marginal, tuned=True) for marginal in marginals))

    @cached_property
    def labelled(self) -> Ints:
        """The columns that have several states."""
        return np.flatnonzero([axis.states.any() for axis in self.axes])

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each labelled column."""
        return tuple(int(self.axes[column].states.max()) + 1 for column in self.labelled)

    @cached_property
    def numeric(self) -> Ints:
        """The columns that have a number."""
        return np.flatnonzero([axis.width for axis in self.axes])

    def encode(self, values: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """(n_rows, n_labelled) states and (n_rows, n_numeric) numbers, which are noise under a null or a spike."""
        cells = locate(tuple(axis.marginal for axis in self.axes), values)
        states, numbers = states_of(self.axes, cells), rng.standard_normal((len(self.numeric), len(values)), np.float32)
        for out, column in zip(numbers, self.numeric, strict=True):
            axis = self.axes[column]
            coordinates = axis.coordinates(values[:, column], cells[column], rng)[0]
            np.copyto(out, coordinates, where=states[column] == len(axis.fixed))
        return np.ascontiguousarray(states[self.labelled].T, np.int64), np.ascontiguousarray(numbers.T)

    def decode(self, states: Ints, numbers: Floats) -> Floats:
        values = np.empty((len(states), len(self.axes)))
        for column, axis in enumerate(self.axes):
            values[:, column] = axis.values(self._state(states, column), numbers.T[self.numeric == column])
        return values

    def active(self, states: Ints) -> np.ndarray:
        """(n_rows, n_numeric): where a number is in use."""
        active = np.empty((len(states), len(self.numeric)), bool)
        for out, column in zip(active.T, self.numeric, strict=True):
            out[:] = self._state(states, column) == len(self.axes[column].fixed)
        return active

    def calibrated(self, states: Ints, numbers: Floats) -> Self:
        """Corrected for a pilot sample whose numbers came out not quite normal."""
        pilot = dict(zip(self.numeric, np.where(self.active(states), numbers, np.nan).T, strict=True))
        return replace(self, axes=tuple(a.calibrated(pilot[c]) if c in pilot else a for c, a in enumerate(self.axes)))

    def _state(self, states: Ints, column: int) -> Ints:
        return states[:, self.labelled == column].sum(axis=1)


def shares_within(marginals: tuple[Marginal, ...], regions: Regions) -> dict[int, Floats]:
    """For each column with a region, the share of each of its cells that a draw may use."""
    return {column: region.shares(len(marginals[column])) for column, region in regions.items()}


def shares_not_null(marginals: tuple[Marginal, ...]) -> dict[int, Floats]:
    """The same for filling gaps: any cell but the null, in each column that has another."""
    return {column: 1.0 * ~m.is_null for column, m in enumerate(marginals) if m.counts[~m.is_null].any()}


def values_of(marginals: tuple[Marginal, ...], cells: Ints, regions: Regions, rng: np.random.Generator) -> Floats:
    """(n_rows, n_columns): a value drawn evenly within each of the (n_columns, n_rows) cells, and within `regions`."""
    values = np.empty(cells.shape[::-1])
    for out, marginal, column in zip(values.T, marginals, cells, strict=True):
        out[:] = marginal.spread(marginal.low[column], marginal.high[column], rng.random(len(column)))
    for place, region in regions.items():
        values[:, place] = region.draw(marginals[place], cells[place], rng)
    return values
