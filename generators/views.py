"""How the models of other columns see a column: as a byte for trees, and as a few basis functions for networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from rowloom.generators.balance import Codes
from rowloom.generators.marginal import Marginal
from rowloom.generators.trees import Bins
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

Singles = Floats
"""Floats of 32 bits."""

BINS = 64
NUMBER_KNOTS = 8
LABEL_KNOTS = 512
SPIKE_SHARE = 0.008
GROUPS = 16


@stored("view")
@dataclass(frozen=True, eq=False)
class View:
    """Each array has an entry for each cell. Past their limits, the rarest labels share a bin or a basis function.

    `knots` places a cell in the basis: 2.25 is three quarters of function 2 and a quarter of function 3.
    `scores` are a number's normal scores, and `is_label` says that the bins have no order.
    """

    bins: Bins
    knots: Singles
    scores: Singles
    is_label: bool

    @classmethod
    def of(cls, marginal: Marginal, n_bins: int = BINS) -> Self:
        if marginal.is_label or marginal.has_rare_class:
            rank = np.argsort(np.argsort(-marginal.counts, kind="stable"))
            bins, knots = np.minimum(rank, n_bins - 1), np.minimum(rank, LABEL_KNOTS - 1)
            return cls(bins.astype(np.uint8), knots.astype(np.float32), np.zeros(len(rank), np.float32), len(rank) > 2)
        shares = marginal.counts / marginal.counts.sum()
        is_spike = marginal.spikes(SPIKE_SHARE) | marginal.is_null
        scores = _normal_scores(shares * ~marginal.is_null) * ~marginal.is_null
        return cls(
            _number_bins(shares, is_spike, n_bins), _number_knots(shares, is_spike), scores.astype(np.float32), False
        )

    def coarse_bins(self, n_bins: int) -> Ints:
        """A number's bins merged into at most `n_bins`. Labels keep theirs."""
        bins = self.bins.astype(np.int64)
        return bins if self.is_label else bins * n_bins // max(bins.max() + 1, n_bins)

    @cached_property
    def groups(self) -> Codes:
        """For each cell, the group within which draws are balanced: a label, or a range of numbers."""
        return (self.knots if self.is_label else self.coarse_bins(GROUPS)).astype(np.uint16)

    @property
    def n_knots(self) -> int:
        return int(np.ceil(self.knots.max())) + 1


def features(views: Sequence[View], cells: Sequence[Ints] | Ints, n_rows: int, spare: int = 0) -> Bins:
    """The trees' features for the given cells of each view, with `spare` unset ones after them."""
    bins = np.empty((len(views) + spare, n_rows), np.uint8)
    for view, column, out in zip(views, cells, bins, strict=False):
        view.bins.take(column, out=out, mode="clip")
    return bins


def _normal_scores(weights: Floats) -> Floats:
    return ndtri(np.clip((np.cumsum(weights) - weights / 2) / weights.sum(), 1e-7, 1 - 1e-7))


def _number_bins(shares: Floats, is_spike: np.ndarray, n_bins: int) -> Bins:
    """About `n_bins` bins, finer in the tails, with each spike on its own."""
    if len(shares) <= n_bins:
        return np.arange(len(shares), dtype=np.uint8)
    weights = np.minimum(shares, 2 / n_bins)
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    even = (np.arcsin(np.sqrt(rank)) * 2 / np.pi * n_bins).astype(np.int64)
    bins = np.cumsum(np.append(False, (np.diff(even) > 0) | is_spike[1:] | is_spike[:-1]))
    return np.minimum(bins, 255).astype(np.uint8)


def _number_knots(shares: Floats, is_spike: np.ndarray) -> Singles:
    """Hat functions over the normal scores of the ordinary cells, and an indicator for each spike."""
    knots, n_knots = np.zeros(len(shares)), min(NUMBER_KNOTS, int((~is_spike).sum()))
    if n_knots > 1:
        score = _normal_scores(shares[~is_spike] + 1e-9)
        places = score[np.searchsorted(score, np.linspace(score[0], score[-1], n_knots)[:-1])]
        places = np.unique(np.append(places, score[-1]))
        knots[~is_spike], n_knots = np.interp(score, places, np.arange(len(places))), len(places)
    knots[is_spike] = n_knots + np.arange(is_spike.sum())
    return knots.astype(np.float32)
