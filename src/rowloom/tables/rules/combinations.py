"""Columns that take only the combinations of values that a crowd of real people has.

The generator still learns each column alone, so no count of labels multiplies. A row that it gets wrong keeps as many
of its values as some real combination has, beginning with the finest column.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Floats, Ints, Mask
from rowloom.tables.cells import Hashes, mix
from rowloom.tables.crowds import holders
from rowloom.tables.labels import REDRAWN_SHARE, LabelCodec
from rowloom.tables.rules.encoded import Encoded
from rowloom.tables.storage import stored

NULL, ANY = -np.inf, np.inf
"""In a combination: a null number, and the number of a row whose label was too rare to keep, which may be any."""


@stored("rule-combination")
@dataclass(frozen=True, eq=False)
class Combination:
    """`allowed` is (n_places, n_combinations), with the rows that have each in `counts`.

    `others` has the code that each column's rare labels become, or NaN. `share` is of the rows that have one.
    """

    places: tuple[int, ...]
    is_number: Mask
    others: Floats
    allowed: Floats
    counts: Floats
    share: float

    @classmethod
    def fit(cls, places: Collection[int], source: Encoded) -> Self:
        stand_ins = {
            p: c.other for p in places if isinstance(c := source.codecs[p], LabelCodec) and c.other is not None
        }

        def turn(place: int) -> tuple[bool, int]:
            return bool(stand_ins) and place in source.numbers, -len(pd.unique(source.columns[place]))

        places = tuple(sorted(places, key=turn))
        is_number = np.isin(places, list(source.numbers))
        others = np.array([stand_ins.get(place, np.nan) for place in places], np.float64)
        blank = cls(places, is_number, others, np.empty((len(places), 0)), np.empty(0), 0)
        values = source.columns[list(places)]
        values = np.where((values < 0) & ~is_number[:, None], others[:, None], values)
        # A rare label that is redrawn says nothing of what goes with it.
        known = ~np.isnan(values[~is_number]).any(axis=0)
        values, people = blank._spelt(values[:, known]), source.people[known]

        def is_shared(values: Floats) -> Mask:
            codes, distinct = pd.factorize(_hashes(values))
            return (holders(codes, people, len(distinct)) >= source.crowd)[codes]

        values = blank._blurred(values, is_shared)
        values = values[:, is_shared(values)]
        _, first, counts = np.unique(_hashes(values), return_index=True, return_counts=True)
        share = 100 * len(values.T) // (len(people) if known.mean() > 1 - REDRAWN_SHARE else known.size) / 100
        return replace(blank, allowed=values[:, first], counts=counts.astype(np.float64), share=share)

    def broken(self, columns: Floats) -> Mask:
        return ~self._is_allowed(self._spelt(columns[list(self.places)]))

    def hide_rare(self, columns: Floats) -> None:
        """Hide the rare combinations among real rows, as `fit` did."""
        values = columns[list(self.places)]
        blurred = self._blurred(self._spelt(values), self._is_allowed)
        columns[list(self.places)] = np.where(self.is_number[:, None], values, blurred)

    def mend(self, columns: Floats, settled: Collection[int], rng: np.random.Generator) -> None:
        """Narrow the combinations down column by column. Where none has a row's value, one of those left is drawn."""
        rows = np.flatnonzero(self.broken(columns))
        turns = sorted(range(len(self.places)), key=lambda i: self.places[i] not in settled)
        order = np.lexsort(self.allowed[turns[::-1]])
        totals = np.append(0, np.cumsum(self.counts[order]))
        prefixes, chosen = np.zeros(len(order), np.int64), np.zeros(len(rows), np.int64)
        for i in turns if len(rows) else ():
            x, allowed = columns[self.places[i]], self.allowed[i, order]
            levels, codes = np.unique(allowed, return_inverse=True)
            keys, prefix = prefixes * len(levels) + codes, prefixes[chosen]
            code = _nearest(levels, x[rows]) if self.is_number[i] else pd.Index(levels).get_indexer(x[rows])
            match = np.minimum(np.searchsorted(keys, prefix * len(levels) + code), len(keys) - 1)
            first, stop = (totals[np.searchsorted(prefixes, prefix + step)] for step in (0, 1))
            drawn = np.searchsorted(totals, np.floor(rng.uniform(first, stop)), "right") - 1
            chosen = np.where((prefixes[match] == prefix) & (codes[match] == code), match, drawn)
            prefixes = np.unique(keys, return_inverse=True)[1]
            if self.places[i] not in settled:
                x[rows] = np.select(
                    [allowed[chosen] == ANY, allowed[chosen] == NULL], [x[rows], np.nan], allowed[chosen]
                )

    @cached_property
    def _allowed_hashes(self) -> Hashes:
        return _hashes(self.allowed)

    def _is_allowed(self, values: Floats) -> Mask:
        return pd.Series(_hashes(values)).isin(self._allowed_hashes).to_numpy()

    def _spelt(self, values: Floats) -> Floats:
        """`values` as `allowed` would have them."""
        is_any = self.is_number[:, None] & (values == self.others[:, None]).any(axis=0)
        return np.where(is_any, ANY, np.where(np.isnan(values), NULL, values + 0.0))

    def _blurred(self, values: Floats, is_kept: Callable[[Floats], Mask]) -> Floats:
        """Turn the labels of each combination that is not kept into stand-ins, the finest first, until it is."""
        for i in np.flatnonzero(~np.isnan(self.others)):
            values[i, ~is_kept(values)] = self.others[i]
            values = self._spelt(values)
        return values


def mend_all(combinations: Sequence[Combination], columns: Floats, settled: set[int], rng: np.random.Generator) -> None:
    """Each in turn settles its columns, and one that shares settled columns goes before one that does not."""
    waiting = list(combinations)
    while waiting:
        waiting.remove(combination := max(waiting, key=lambda each: len(settled.intersection(each.places))))
        combination.mend(columns, settled, rng)
        settled.update(combination.places)


def _nearest(levels: Floats, numbers: Floats) -> Ints:
    finite = np.flatnonzero(np.isfinite(levels))
    borders = levels[finite[:-1]] / 2 + levels[finite[1:]] / 2
    nearest = finite[np.searchsorted(borders, numbers)] if len(finite) else -1
    return np.where(np.isnan(numbers), 0 if levels[0] == NULL else -1, nearest)


def _hashes(values: Floats) -> Hashes:
    return reduce(mix, np.ascontiguousarray(values).view(np.uint64), np.zeros(values.shape[1], np.uint64))
