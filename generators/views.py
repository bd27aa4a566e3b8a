"""How other columns' models see a column: as bytes for trees, and as a sparse basis for linear hints."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rowloom.generators.marginal import Marginal
from rowloom.generators.trees import Bins
from rowloom.tables.crowds import Floats, Ints
from rowloom.tables.storage import stored

Singles = NDArray[np.float32]

import os

NUMBER_BINS = int(os.environ.get("NB", 48))
MAX_CATEGORIES = int(os.environ.get("MC", 48))
NUMBER_KNOTS = 8
MAX_KNOTS = 400
SPIKE_SHARE = 0.03


@stored("view")
@dataclass(frozen=True, eq=False)
class View:
    """`bins` is (n_features, n_cells), and `is_label` says which features are unordered.

    `knots` places each cell in the basis: 2.25 is three quarters of basis function 2 and a quarter of function 3.
    """

    bins: Bins
    is_label: np.ndarray
    knots: Singles

    @classmethod
    def of(cls, marginal: Marginal) -> Self:
        if marginal.is_label:
            rank = np.argsort(np.argsort(-marginal.counts, kind="stable"))
            bins = np.minimum(rank, MAX_CATEGORIES - 1)
            knots = np.minimum(rank, MAX_KNOTS - 1).astype(np.float32)
            return cls(bins[None].astype(np.uint8), np.array([len(marginal) > 2]), knots)
        shares = marginal.counts / marginal.counts.sum()
        is_spike = (shares >= SPIKE_SHARE) & (marginal.low == marginal.high) | np.isnan(marginal.low)
        return cls(_number_bins(shares, is_spike)[None], np.array([False]), _number_knots(shares, is_spike))

    @property
    def n_knots(self) -> int:
        return int(np.ceil(self.knots.max())) + 1

    def interpolate(self, at_knots: np.ndarray) -> Singles:
        """From a row per basis function to a row per cell."""
        below = self.knots.astype(np.int64)
        fraction = (self.knots - below)[:, None]
        above = np.minimum(below + 1, len(at_knots) - 1)
        return np.asarray(at_knots[below] * (1 - fraction) + at_knots[above] * fraction, np.float32)


def features(views: list[View], cells: list[Ints], n_rows: int, spare: int = 0) -> Bins:
    """The trees' features for the given cells of each view, with `spare` unset ones after them."""
    tables = [(table, column) for view, column in zip(views, cells, strict=True) for table in view.bins]
    bins = np.empty((len(tables) + spare, n_rows), np.uint8)
    for (table, column), out in zip(tables, bins, strict=False):
        table.take(column, out=out, mode="clip")
    return bins


def _number_bins(shares: Floats, is_spike: np.ndarray) -> Bins:
    """Bins of about equal weight, finer in the tails, with each spike on its own."""
    if len(shares) <= NUMBER_BINS:
        return np.arange(len(shares), dtype=np.uint8)
    weights = np.minimum(shares, SPIKE_SHARE)
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    even = (np.arcsin(np.sqrt(rank)) * 2 / np.pi * NUMBER_BINS).astype(np.int64)
    return np.cumsum(np.append(False, (np.diff(even) > 0) | is_spike[1:] | is_spike[:-1])).astype(np.uint8)


def _number_knots(shares: Floats, is_spike: np.ndarray) -> Singles:
    """Hat functions over the normal scores of the ordinary cells, and an indicator for each spike."""
    knots, body = np.zeros(len(shares)), shares[~is_spike] + 1e-9
    n_knots = min(NUMBER_KNOTS, len(body))
    if n_knots > 1:
        score = ndtri((np.cumsum(body) - body / 2) / body.sum())
        places = score[np.searchsorted(score, np.linspace(score[0], score[-1], n_knots)[:-1])]
        places = np.unique(np.append(places, score[-1]))
        knots[~is_spike], n_knots = np.interp(score, places, np.arange(len(places))), len(places)
    knots[is_spike] = n_knots + np.arange(is_spike.sum())
    return knots.astype(np.float32)


def gram(views: list[View], cells: list[Ints]) -> tuple[Floats, Floats, Ints]:
    """The basis functions' means and covariance over the rows, and where each view's functions start."""
    starts = np.cumsum([0] + [view.n_knots for view in views])
    places = np.stack([view.knots[column] for view, column in zip(views, cells, strict=True)], axis=1)
    products = _products(places, starts) / len(places)
    products += np.triu(products, 1).T
    means = products[:, : starts[1]].sum(axis=1)  # one view's functions add up to 1 in every row
    return means, products - np.outer(means, means), starts


@numba.njit(cache=True, nogil=True)
def _products(places: Singles, starts: Ints) -> Floats:
    total = np.zeros((starts[-1], starts[-1]))
    index, value = np.empty(2 * places.shape[1], np.uint32), np.empty(2 * places.shape[1])
    for row in places:
        n = 0
        for column, place in enumerate(row):
            below = int(place)
            index[n], value[n] = starts[column] + below, 1.0 - (place - below)
            n += 1
            if place > below:
                index[n], value[n] = starts[column] + below + 1, place - below
                n += 1
        for a in range(n):
            line, weight = total[index[a]], value[a]
            for b in range(a, n):
                line[index[b]] += weight * value[b]
    return total
