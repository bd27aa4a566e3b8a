"""Columns that lie in order. Each is held between those that were settled before it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import shortest_path

from rowloom.errors import InputError
from rowloom.tables.arrays import Floats, Mask
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.comparisons import Check
from rowloom.tables.rules.encoded import Draft, Encoded
from rowloom.tables.rules.links import TIES, Gap, Tie
from rowloom.tables.storage import stored

LOOSE, STRICT = 1, 2


@stored("rule-order")
@dataclass(frozen=True, eq=False)
class Order:
    """`places` go from the lowest column up. `below[i, j]` is LOOSE where the ith <= the jth, and STRICT for <.

    `ties` says which columns often equal another, where no link says when.
    """

    places: tuple[int, ...]
    below: NDArray[np.int8]
    ties: Mask
    links: tuple[Gap | Tie, ...]

    @classmethod
    def fit(cls, checks: Sequence[Check], source: Encoded, determined: Collection[int], first_helper: int) -> Self:
        """Other rules set the `determined` columns, which so need no gap."""
        places = sorted({place for check in checks for place in check.places})
        below = np.zeros((len(places), len(places)), np.int8)
        for check in checks:
            pair = tuple(map(places.index, check.places))
            below[pair] = max(below[pair], STRICT if check.rule.symbol == "<" else LOOSE)
        reaches = reachable(below > 0)
        for check in checks:
            if reaches[tuple(map(places.index, check.places[::-1]))]:
                raise InputError(f"The rule '{check.stated}' closes a circle of orderings. Write == for equal columns.")
        probe = source.probe
        probe = probe[places][:, ~np.any([check.broken(probe) for check in checks], axis=0)] if checks else probe[:0]
        ties = np.zeros(len(places), bool)
        for i, x in enumerate(probe):
            # A chain also holds across a null in its middle, unless the source shows otherwise.
            below[i] = np.maximum(below[i], reaches[i] & ~(x > probe).any(axis=1))
            ties[i] = (x == probe[reaches[i] | reaches[:, i]]).any(axis=0).sum() > TIES * len(x)
        turns = np.argsort(reaches.sum(axis=0), kind="stable")
        places, below = [places[i] for i in turns], below[np.ix_(turns, turns)]
        links: list[Gap | Tie] = []
        for place, is_earlier in zip(places, below.T, strict=True):
            earlier = [places[i] for i in np.flatnonzero(is_earlier)]
            gap = None if place in determined else Gap.fit(place, earlier, source, first_helper + len(links))
            links += [gap] if gap else []
            for low in sorted({check.places[0] for check in checks if check.places[1] == place}):
                is_served = (gap and low in gap.anchors) or {low, place} <= set(determined)
                if not is_served and (tie := Tie.fit(low, place, source, first_helper + len(links))):
                    links.append(tie)
        tied = [place for link in links if isinstance(link, Tie) for place in link.places]
        return cls(tuple(places), below, ties[turns] & ~np.isin(places, tied), tuple(links))

    def settle(self, wanted: Collection[int], draft: Draft, drawn: Floats) -> None:
        """Settle those of the `wanted` columns that are in the order. `drawn` has the columns before any was moved."""
        gaps = [link for link in self.links[::-1] if isinstance(link, Gap)]
        backward = [anchor for gap in gaps if gap.place in draft.settled for anchor in gap.anchors]
        for place in (*backward, *self.places):
            if place in wanted and place not in draft.settled:
                self._settle(self.places.index(place), draft, drawn)
                draft.settled.add(place)

    def broken(self, columns: Floats) -> Mask:
        broken, values = np.zeros(columns.shape[1], bool), columns[list(self.places)]
        for x, below in zip(values, self.below, strict=True):
            broken |= (x > values[below == LOOSE]).any(axis=0) | (x >= values[below == STRICT]).any(axis=0)
        return broken

    def _settle(self, i: int, draft: Draft, drawn: Floats) -> None:
        place = self.places[i]
        x, codec = draft.columns[place], draft.numbers[place]
        for link in self.links:
            link.apply(place, draft, drawn)
        x[:] = codec.settle(np.clip(x, codec.low, codec.high))
        low, high = self._limit(self.below[:, i], 1, draft, codec), self._limit(self.below[i], -1, draft, codec)
        rows = np.flatnonzero((x < low) | (x > high))
        moved = nearest = np.clip(x[rows], low[rows], high[rows])
        if not self.ties[i]:
            # A mirror image leaves no heap of ties where the source has none.
            moved = np.clip(codec.settle(np.clip(2 * nearest - x[rows], codec.low, codec.high)), low[rows], high[rows])
        x[rows] = moved

    def _limit(self, relations: NDArray[np.int8], side: int, draft: Draft, codec: NumberCodec) -> Floats:
        """The least value (`side` 1) or the greatest (-1) that `codec`'s column may take beside the related ones."""
        limit = np.full(draft.columns.shape[1], -np.inf)
        for j in np.flatnonzero(relations):
            values, other = side * draft.columns[self.places[j]], draft.numbers[self.places[j]]
            if self.places[j] not in draft.settled:
                values = np.where(np.isnan(values), np.nan, other.low if side > 0 else -other.high)
            if relations[j] == STRICT:
                values = values + (codec.scale.spacing / 2 or 1e-6 * np.abs(values) + 1e-30)
            limit = np.fmax(limit, values)
        on_grid = codec.settle(side * limit)
        return np.where(side * on_grid < limit, codec.scale.snap(on_grid + side * codec.scale.spacing), on_grid)


def reachable(edges: Mask) -> Mask:
    """Where a path of one edge or more leads from the row's node to the column's."""
    return edges | (np.isfinite(shortest_path(edges, unweighted=True)) & ~np.eye(len(edges), dtype=bool))
