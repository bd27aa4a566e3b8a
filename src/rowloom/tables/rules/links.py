"""What a generator learns of two ordered columns besides their values, as one more column that rebuilds either one.

Its cells are too coarse for a short gap, such as from an order to its delivery, and few generators hit exact ties.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount, spikes
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.clock import local_days
from rowloom.tables.rules.encoded import Draft, Encoded, spread
from rowloom.tables.rules.rhythm import Week
from rowloom.tables.scales import DAY
from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

CLOSE = 0.25
"""A gap is learnt if its spread is under this share of the later column's."""
FEW_VALUES = 64
"""A generator has a cell for each of so many values, and needs no help."""
MAX_ANCHORS = 3
TIES = 0.01


@stored("rule-gap")
@dataclass(frozen=True, eq=False)
class Gap:
    """Column `helper` holds how many `unit`s column `place` lies past the first of `anchors` that is not null.

    A value that is one of `spikes`, such as the end of time, or over `reach` from its anchor, stays as it was drawn.
    """

    place: int
    anchors: tuple[int, ...]
    helper: int
    codec: NumberCodec
    unit: float
    reach: float
    spikes: Floats
    week: Week | None

    @classmethod
    def fit(cls, place: int, earlier: Sequence[int], source: Encoded, helper: int) -> Self | None:
        if not earlier:
            return None
        codec, x = source.numbers[place], source.columns[place]
        standing = spikes(x, source.people)
        usual = np.where(np.isin(source.probe[place], standing), np.nan, source.probe[place])
        if len(np.unique(usual)) <= FEW_VALUES:
            return None
        ranked = sorted((spread(usual - source.probe[anchor]), -i, anchor) for i, anchor in enumerate(earlier))
        anchors = tuple(anchor for width, _, anchor in ranked[:MAX_ANCHORS] if width < CLOSE * spread(usual))
        if not anchors:
            return None
        unit = min(source.numbers[column].scale.spacing for column in (place, *anchors))
        gap = cls(place, anchors, helper, codec, unit, float(f"{spread(usual):.0e}"), standing, None)
        measured = gap.measure(source.columns)
        if headcount(source.people[used := ~np.isnan(measured)]) < 2 * CROWD:
            return None
        week = None
        if codec.scale.is_moment and codec.scale.spacing <= DAY:
            landed = x[used] + (np.random.default_rng(0).permutation(measured[used]) - measured[used]) * unit
            week = Week.fit(local_days(codec, x[used]), source.people[used], local_days(codec, landed), all_move=False)
        return replace(gap, codec=source.helper(f"gap before {codec.name}", measured), week=week)

    def measure(self, columns: Floats) -> Floats:
        anchor = self._anchor(columns)
        gaps = columns[self.place] - columns[anchor, np.arange(len(anchor))]
        gaps[(anchor < 0) | (gaps < 0)] = np.nan
        return np.rint(gaps / self.unit) if self.unit else gaps

    def apply(self, place: int, draft: Draft, drawn: Floats) -> None:
        """Rebuild `place`, which may be at either end of the gap, in the rows where the other end is settled."""
        if place != self.place and (place not in self.anchors or self.place not in draft.settled):
            return
        anchor, x, codec = self._anchor(drawn), draft.columns[place], draft.numbers[place]
        rows = np.flatnonzero(np.isin(anchor, list(draft.settled)) if place == self.place else anchor == place)
        gaps = draft.columns[self.helper, rows] * (self.unit or 1)
        if place != self.place:
            x[rows] = draft.columns[self.place, rows] - gaps
            return
        start = draft.columns[anchor[rows], rows]
        end = start + gaps
        if codec.scale.is_moment and codec.scale.spacing < DAY:
            # After a night or more, the time of day has more to do with the column's own rhythm than with the start.
            end = np.where((gaps > DAY) & (gaps % DAY > 0), x[rows] + np.rint((end - x[rows]) / DAY) * DAY, end)
        if self.week:
            allowed = (end[:, None] + Week.SHIFTS * DAY >= start[:, None]) & (gaps >= DAY)[:, None]
            end += self.week.shifts(local_days(codec, end), allowed, draft.luck[:, rows]) * DAY
        x[rows] = end

    def _anchor(self, columns: Floats) -> Ints:
        """Each row's anchor, or -1 where the gap does not apply."""
        x, candidates = columns[self.place], columns[list(self.anchors)]
        first = np.isnan(candidates).argmin(axis=0)
        is_near = np.abs(x - candidates[first, np.arange(len(x))]) <= self.reach
        return np.where(is_near & ~np.isin(x, self.spikes), np.array(self.anchors)[first], -1)


@stored("rule-tie")
@dataclass(frozen=True, eq=False)
class Tie:
    """Column `helper` is 1 where the two `places` hold the same value, as in an invoice that is paid in full."""

    places: tuple[int, int]
    helper: int
    codec: NumberCodec

    @classmethod
    def fit(cls, low: int, high: int, source: Encoded, helper: int) -> Self | None:
        tie = cls((low, high), helper, source.numbers[low])
        measured = tie.measure(source.columns)
        is_varied = len(np.unique(source.columns[low, measured == 1])) > FEW_VALUES
        if not is_varied or np.nanmean(measured) < TIES or headcount(source.people[measured == 1]) < 2 * CROWD:
            return None
        return replace(tie, codec=source.helper(f"tie of {tie.codec.name}", measured))

    def measure(self, columns: Floats) -> Floats:
        low, high = columns[list(self.places)]
        return np.where(np.isnan(low + high), np.nan, low == high)

    def apply(self, place: int, draft: Draft, drawn: Floats) -> None:
        for one, other in self.places, self.places[::-1]:
            if one == place and other in draft.settled:
                is_tied = (draft.columns[self.helper] > 0.5) & ~np.isnan(draft.columns[one] + draft.columns[other])
                np.copyto(draft.columns[one], draft.columns[other], where=is_tied)
