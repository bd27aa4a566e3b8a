"""A table's own tokens: one for each column's name, one for each label, and one or two for each number.

The paper prints numbers and cuts the text with GPT-2's tokeniser, so its model can recite a person's exact value.
Here a number is its protected cell, written as a bin of neighbouring cells and then the cell within that bin.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from rowloom.generators.marginal import Marginal
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

PAD = 0
ONE_TOKEN_CELLS = 64
SPIKE_SHARE = 0.02
MAX_RANK_SHARE = 0.05
"""A common value takes no more of its column's ranks than this, which leaves room for the others."""
WAVES = 6
N_FEATURES = 2 + WAVES


class Tokens(NamedTuple):
    """An entry for each token. Those that may follow it within its column are `first` to `first + n_next - 1`.

    `cell` is -1 unless the token ends a value. `features` say how large a number is, starting with its normal score.
    `slot` is where the token stands in the fixed order.
    """

    counts: Floats
    cell: Ints
    first: Ints
    n_next: Ints
    is_ordered: np.ndarray
    features: Floats
    slot: Ints


class Slots(NamedTuple):
    """An entry for each position of a row in the fixed order: its column, that column's name token and first slot,
    and the most tokens that it can choose between."""

    column: Ints
    name: Ints
    lead: Ints
    width: Ints


@stored("tabula-vocabulary")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`bins[column]` has the bin of each cell. A column with a bin for each cell takes one slot, and any other two.

    A null or a very common number is a bin of its own, so it takes one token, and middle padding fills its second slot.
    """

    marginals: tuple[Marginal, ...]
    bins: tuple[Ints, ...]
    order: Ints

    @classmethod
    def of(cls, marginals: tuple[Marginal, ...]) -> Self:
        """Labels come first and the finest numbers last, since those are the ones that tend to follow from the rest."""
        order = sorted(range(len(marginals)), key=lambda c: (not marginals[c].is_label, len(marginals[c])))
        return cls(marginals, tuple(map(_bins, marginals)), np.array(order, np.int64))

    @cached_property
    def tokens(self) -> Tokens:
        """Padding, and then for each column its name, its bins and, if it takes two slots, its cells."""
        parts = [_plain(first=PAD, n_next=1)]
        for column, name in enumerate(self._names):
            marginal, bins = self.marginals[column], self.bins[column]
            sizes, features, n = np.bincount(bins), _features(marginal), len(bins)
            starts, is_ordered = np.cumsum(sizes) - sizes, ~marginal.is_null & (not marginal.is_label)
            parts.append(_plain(first=name + 1, n_next=len(sizes)))
            counts, is_alone = np.add.reduceat(marginal.counts, starts), sizes == 1
            first = np.where(is_alone, PAD, name + 1 + len(sizes) + starts)
            means = np.add.reduceat(features, starts) / sizes[:, None]
            cells, slot = np.where(is_alone, starts, -1), np.full(n, np.argmax(self.slots.column == column))
            parts.append(Tokens(counts, cells, first, sizes, is_ordered[starts], means, slot[starts]))
            if len(sizes) < n:
                ends = np.full(n, PAD), np.ones(n, np.int64)
                parts.append(Tokens(marginal.counts, np.arange(n), *ends, is_ordered, features, slot + 1))
        return Tokens(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    @cached_property
    def slots(self) -> Slots:
        found: list[tuple[int, int, int, int]] = []
        for column in self.order:
            sizes, lead = np.bincount(self.bins[column]), len(found)
            widths = [len(sizes), sizes.max()] if sizes.max() > 1 else [len(sizes)]
            found += [(column, self._names[column], lead, width) for width in widths]
        return Slots(*np.array(found, np.int64).reshape(-1, 4).T.copy())

    def encode(self, cells: Ints) -> Ints:
        """(n_rows, n_slots) tokens for (n_columns, n_rows) cells."""
        tokens = np.empty((cells.shape[1], len(self.slots.column)), np.int64)
        for slot, (column, name, lead, _) in enumerate(zip(*self.slots, strict=True)):
            if slot == lead:
                tokens[:, slot] = name + 1 + self.bins[column][cells[column]]
            else:
                own = name + 1 + self.tokens.n_next[name] + cells[column]
                tokens[:, slot] = np.where(self.tokens.first[tokens[:, lead]] == PAD, PAD, own)
        return tokens

    def decode(self, tokens: Ints) -> Ints:
        cells = np.full((len(self.marginals), len(tokens)), -1)
        for column, written in zip(self.slots.column, tokens.T, strict=True):
            np.maximum(cells[column], self.tokens.cell[written], out=cells[column])
        return cells

    def allowing(self, shares: Mapping[int, Floats]) -> Floats:
        """A factor on the chance of each token, such that those of a value multiply to the share given for its cell."""
        factors = np.ones(len(self.tokens.counts))
        for column, share in shares.items():
            bins, weights = self.bins[column], self.marginals[column].counts + 1e-9
            of_bins = np.bincount(bins, weights * share) / np.bincount(bins, weights)
            of_cells = share / np.maximum(of_bins[bins], 1e-300) if len(of_bins) < len(bins) else np.empty(0)
            both, start = np.append(of_bins, of_cells), self._names[column] + 1
            factors[start : start + len(both)] = both
        return factors

    @cached_property
    def _names(self) -> Ints:
        sizes = [2 + bins[-1] + len(bins) * (bins[-1] + 1 < len(bins)) for bins in self.bins]
        return np.cumsum([PAD + 1, *sizes])[:-1]


def _plain(first: int, n_next: int) -> Tokens:
    """A token that is no value: padding or a name."""
    fields = np.array([1.0]), np.array([-1]), np.array([first]), np.array([n_next]), np.array([False])
    return Tokens(*fields, np.zeros((1, N_FEATURES)), np.array([0]))


def _bins(marginal: Marginal) -> Ints:
    cells = np.arange(len(marginal))
    if marginal.is_label or len(cells) <= ONE_TOKEN_CELLS:
        return cells
    is_alone = marginal.spikes(SPIKE_SHARE) | marginal.is_null
    is_start = (cells[1:] % math.isqrt(len(cells)) == 0) | is_alone[1:] | is_alone[:-1]
    return np.cumsum(np.append(0, is_start))


def _features(marginal: Marginal) -> Floats:
    """(n_cells, N_FEATURES): the normal score, the standardised value and waves over the rank. 0 unless a number."""
    features, n = np.zeros((len(marginal), N_FEATURES)), marginal.n_known
    if not marginal.is_label and n > 1:
        weights = np.minimum(marginal.counts[:n], MAX_RANK_SHARE * marginal.counts[:n].sum()) + 1e-3
        rank = (np.cumsum(weights) - weights / 2) / weights.sum()
        standard = np.clip(marginal.z_scores(marginal.middles[:n], weights), -5, 5)
        waves = np.arange(1, WAVES + 1)
        features[:n] = np.column_stack([ndtri(rank), standard, np.cos(np.pi * np.outer(rank, waves)) / waves**0.5])
    return features
