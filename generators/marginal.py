"""A column's protected distribution: cells that each cover a crowd of people and end on nobody's own value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numba
import numpy as np

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import holders, points
from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

RARE_CLASS = 0.05
MAX_RANGES = 512
GAP_NEIGHBOURS = 5
WIDE_GAP = 20
"""A gap is wide when it is this many times the span of the `GAP_NEIGHBOURS` values on one side of it."""


@dataclass(frozen=True, eq=False)
class Region:
    """Pieces [low, high] of a marginal's cells, sorted by cell, with the share of its cell that each one covers."""

    cell: Ints
    low: Floats
    high: Floats
    share: Floats

    def shares(self, n_cells: int) -> Floats:
        return np.bincount(self.cell, self.share, n_cells).astype(np.float64)

    def holds(self, values: Floats) -> np.ndarray:
        piece = np.maximum(np.searchsorted(np.sort(self.low), values, "right") - 1, 0)
        return (values >= np.sort(self.low)[piece]) & (values <= np.sort(self.high)[piece])

    def draw(self, marginal: "Marginal", cells: Ints, rng: np.random.Generator) -> Floats:
        """A value of the region in each of `cells`, or in the next cell that the region reaches."""
        first, stop = np.searchsorted(self.cell, cells, "left"), np.searchsorted(self.cell, cells, "right")
        piece = np.minimum(first + (rng.random(len(cells)) * (stop - first)).astype(np.int64), len(self.cell) - 1)
        return marginal.spread(self.low[piece], self.high[piece], rng.random(len(cells)))


@stored("marginal")
@dataclass(frozen=True, eq=False)
class Marginal:
    """Cell `i` is the closed range [low[i], high[i]], in order, and holds `counts[i]` rows.

    A label is a cell of one code. Null numbers are a last cell of NaN. Values lie `spacing` apart, if that is not 0.
    """

    low: Floats
    high: Floats
    counts: Floats
    spacing: float
    is_label: bool
    is_null: np.ndarray

    @classmethod
    def of_labels(cls, codes: Floats, is_null: np.ndarray) -> Self:
        """`is_null` has an entry for each label."""
        cells = np.arange(len(is_null), dtype=np.float64)
        counts = np.bincount(codes.astype(np.int64), minlength=len(cells)).astype(np.float64)
        return cls(cells, cells, counts, 1, True, is_null)

    @classmethod
    def of_numbers(cls, x: Floats, people: Ints, *, spacing: float, phase: float, crowd: int) -> Self:
        """A common value is a cell of its own, and the others form ranges.

        A run of values that holds under `crowd` people has no cell: its rows count towards the nearest one.
        """
        known = ~np.isnan(x)
        values, codes = np.unique(x[known], return_inverse=True)
        is_point = points(holders(codes, people[known], len(values)))
        apart = is_point[1:] | is_point[:-1] | _wide_gaps(values)
        order = np.argsort(codes, kind="stable")
        least = crowd + CROWD // 2
        first, last = _group(codes[order], people[known][order], apart, least, crowd)
        if not len(first):
            first, last = np.array([0]), np.array([len(values) - 1])
        low, high = _reach(values, first, last, spacing, phase)
        if not known.all():
            low, high = np.append(low, np.nan), np.append(high, np.nan)
        empty = cls(low, high, np.zeros(len(low)), spacing, False, np.isnan(low))
        return replace(empty, counts=np.bincount(empty.locate(x), minlength=len(low)).astype(np.float64))

    def __len__(self) -> int:
        return len(self.low)

    @cached_property
    def n_known(self) -> int:
        """The number of cells that are not NaN."""
        return int(np.count_nonzero(~np.isnan(self.low)))

    @cached_property
    def borders(self) -> Floats:
        below, above = self.high[: self.n_known - 1], self.low[1 : self.n_known]
        return np.maximum(np.minimum(below / 2 + above / 2, np.nextafter(above, -np.inf)), below)

    @cached_property
    def middles(self) -> Floats:
        return self.low / 2 + self.high / 2

    def z_scores(self, values: Floats, weights: Floats) -> Floats:
        """`values` standardised by the middles of the cells that are not null, which have these `weights`."""
        middles = self.middles[: self.n_known]
        size = np.abs(middles).max()  # keeps the squares of huge numbers finite
        mean = np.average(middles / size, weights=weights)
        deviation = np.sqrt(np.average((middles / size - mean) ** 2, weights=weights))
        return np.asarray((values / size - mean) / (deviation + 1e-300))

    @cached_property
    def has_rare_class(self) -> bool:
        """A number of two values, such as a flag of 0 and 1, has classes too."""
        has_classes = self.is_label or (len(self) == 2 and not (self.low < self.high).any())
        return has_classes and bool(self.counts.min() < RARE_CLASS * self.counts.sum())

    def spikes(self, share: float) -> np.ndarray:
        """Which cells are one value that holds at least `share` of the rows and stands far above the cells near it."""
        around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(self.counts, 3, "reflect"), 7), axis=1)
        return (self.low == self.high) & (self.counts >= np.maximum(share * self.counts.sum(), 3 * around))

    def locate(self, values: Floats) -> Ints:
        """The nearest cell of each value."""
        if self.is_label:
            return values.astype(np.int64)
        return np.where(np.isnan(values), len(self) - 1, np.searchsorted(self.borders, values))

    def spread(self, low: Floats, high: Floats, fraction: Floats) -> Floats:
        """The value at `fraction` in [0, 1) of the way through each range."""
        if not self.spacing:
            return low + fraction * (high - low)
        return np.minimum(low + np.floor(fraction * (np.rint((high - low) / self.spacing) + 1)) * self.spacing, high)

    def within(self, low: Floats, high: Floats) -> Region:
        """The parts of the cells inside any of the closed ranges, whose ends lie on the grid. NaN asks for null."""
        slack = 1e-6 * self.spacing
        asked, cell = np.nonzero((low[:, None] <= self.high + slack) & (high[:, None] >= self.low - slack))
        start, stop = np.maximum(low[asked], self.low[cell]), np.minimum(high[asked], self.high[cell])
        width = self.high[cell] - self.low[cell] + self.spacing
        is_part = (width > 0) & (low < high)[asked]  # an exact value counts as its whole cell
        share = np.divide(np.maximum(stop - start, 0) + self.spacing, width, np.ones(len(cell)), where=is_part)
        # An exact value need not lie in any cell. It takes the nearest one's dependence on the other columns.
        exact = np.flatnonzero((low == high) & ~np.isin(np.arange(len(low)), asked) | np.isnan(low))
        cell = np.append(cell, self.locate(low[exact]))
        start, stop = np.append(start, low[exact]), np.append(stop, low[exact])
        share = np.clip(np.append(share, np.ones(len(exact))), 1e-9, 1)
        order = np.argsort(cell, kind="stable")
        return Region(cell[order], start[order], np.maximum(start, stop)[order], share[order])


def locate(marginals: tuple[Marginal, ...], values: Floats) -> Ints:
    """(n_columns, n_rows): the cell of each of the (n_rows, n_columns) values."""
    cells = [marginal.locate(x) for marginal, x in zip(marginals, values.T, strict=True)]
    return np.array(cells, np.int64).reshape(values.shape[::-1])


def _wide_gaps(values: Floats) -> np.ndarray:
    spans = np.pad(values[GAP_NEIGHBOURS:] - values[:-GAP_NEIGHBOURS], GAP_NEIGHBOURS, constant_values=np.inf)
    gaps = np.diff(values)
    beside = np.minimum(spans[: len(gaps)], spans[len(spans) - len(gaps) :])
    return gaps > WIDE_GAP * beside


@numba.njit(cache=True, nogil=True)
def _group(codes: Ints, people: Ints, apart: np.ndarray, least: int, crowd: int) -> tuple[Ints, Ints]:
    """The first and last code of each cell, from rows sorted by code. No cell spans a place marked `apart`.

    Cells shrink to `least` people towards the ends: a wide one is filled evenly, which would fatten a long tail.
    """
    first, last = np.empty(len(apart) + 1, np.int64), np.empty(len(apart) + 1, np.int64)
    counted_in = np.full(people.max() + 1, -1)
    n_cells = start = n_people = 0
    for row, code in enumerate(codes):
        n_people += counted_in[people[row]] != start
        counted_in[people[row]] = start
        if row + 1 < len(codes) and codes[row + 1] == code:
            continue
        size = max(least, min(len(codes) // MAX_RANGES, row // 2, len(codes) - row))
        if n_people >= size or code == len(apart) or apart[code]:
            continues = n_cells > 0 and last[n_cells - 1] == start - 1 and not apart[start - 1]
            if continues and n_people < max(crowd, size // 2):
                last[n_cells - 1] = code
            elif n_people >= crowd:
                first[n_cells], last[n_cells] = start, code
                n_cells += 1
            start, n_people = code + 1, 0
    return first[:n_cells], last[:n_cells]


def _reach(values: Floats, first: Ints, last: Ints, spacing: float, phase: float) -> tuple[Floats, Floats]:
    """Widen each range to round ends between people's values: halfway to its neighbour, but not across a wide gap."""
    low, high = values[first], values[last]
    is_range = first < last
    span = np.where(is_range, high - low, 1)
    margin, unit = 2 * span / np.maximum(last - first, 1), 10.0 ** np.floor(np.log10(span / 4))
    borders = np.concatenate([values[:1], high[:-1] / 2 + low[1:] / 2, values[-1:]])
    # Where the next cell is a point, the range may run right up to it.
    below = np.where(
        np.append(True, is_range[:-1]), borders[:-1], np.append(0, np.nextafter(high[:-1] + spacing, np.inf))
    )
    above = np.where(np.append(is_range[1:], True), borders[1:], np.append(np.nextafter(low[1:] - spacing, -np.inf), 0))
    start = np.maximum(np.floor((low - margin) / unit) * unit, below)
    stop = np.minimum(np.ceil((high + margin) / unit) * unit, above)
    if spacing:
        # A grid point that is exactly on a border goes to the lower cell.
        nudge = np.where((start == borders[:-1]) & (start > values[0]), 1e-3, -1e-3)
        start = np.ceil((start - phase) / spacing + nudge) * spacing + phase
        stop = np.maximum(np.floor((stop - phase) / spacing + 1e-3) * spacing + phase, start)
    return np.where(is_range, start, low), np.where(is_range, stop, high)
