"""The daily and weekly rhythm of dates and timestamps, which is far finer than a generator's cells of them.

The generator learns a timestamp as its day and, in one more column, its time of day on the local clock. A day that
many people share gets a cell of its own. Other days are moved within their week, as often as each weekday needs.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from rowloom.tables.arrays import Floats, Ints, Mask
from rowloom.tables.crowds import headcount, holders, points, spikes
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.clock import local_days, offsets, zone_of
from rowloom.tables.rules.encoded import Draft, Encoded
from rowloom.tables.scales import DAY
from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

MIN_DAYS = 3
UNEVEN = 30
"""The chi-squared statistic, on six degrees of freedom, above which weekdays differ by more than chance."""


@stored("week")
@dataclass(frozen=True, eq=False)
class Week:
    """For each weekday, the chance that a row on it stays, and its pull on the rows that do not."""

    SHIFTS: ClassVar[Ints] = np.arange(-3, 4)

    stay: Floats
    pull: Floats

    @classmethod
    def fit(cls, days: Ints, people: Ints, given: Ints, *, all_move: bool) -> Self | None:
        """How to give the weekdays of `days` to rows that fall like the days `given`. None if they have them."""
        if headcount(people) < 10 * CROWD:
            return None
        counts = np.bincount(days % 7, minlength=7) * (holders(days % 7, people, 7) >= CROWD)
        wanted, had = counts / counts.sum(), (np.bincount(given % 7, minlength=7) + 1) / (len(given) + 7)
        if headcount(people) * ((wanted - had) ** 2 / had).sum() < UNEVEN:
            return None
        if all_move:
            return cls(np.zeros(7), (wanted / had).round(2))
        return cls(np.minimum(wanted / had, 1).round(2), np.maximum(wanted - had, 0).round(3))

    def shifts(self, days: Ints, allowed: Mask, luck: Floats) -> Ints:
        """By how many days each row moves. `allowed` is (n_rows, 7), in the order of `SHIFTS`."""
        pull = np.cumsum(self.pull[(days[:, None] + self.SHIFTS) % 7] * allowed, axis=1)
        moves = (luck[0] >= self.stay[days % 7]) & (pull[:, -1] > 0)
        return self.SHIFTS[(pull > luck[1, :, None] * pull[:, -1:]).argmax(axis=1)] * moves


@stored("rhythm")
@dataclass(frozen=True, eq=False)
class Rhythm:
    """Column `helper` holds the time of day of column `place`, in steps of its grid, if that has a `clock`.

    `spikes`, such as the end of time, stay as they are, and other values keep within `bounds` of their own.
    No row moves from or to the `busy` days.
    """

    place: int
    codec: NumberCodec
    spikes: Floats
    bounds: tuple[float, float]
    busy: Ints
    week: Week | None
    helper: int
    clock: NumberCodec | None

    @classmethod
    def fit(cls, place: int, source: Encoded, helper: int) -> Self | None:
        codec, x = source.numbers[place], source.columns[place]
        if not codec.scale.is_moment or codec.scale.spacing > DAY or codec.high - codec.low < MIN_DAYS * DAY:
            return None
        standing = spikes(x, source.people)
        usual = ~np.isnan(x) & ~np.isin(x, standing)
        days, people = local_days(codec, x[usual]), source.people[usual]
        if headcount(people) < 2 * CROWD:
            return None
        distinct, codes = np.unique(days, return_inverse=True)
        is_busy = points(holders(codes, people, len(distinct)))
        quiet = np.setdiff1d(distinct[:, None] + Week.SHIFTS, distinct[is_busy])
        week = Week.fit(days[~is_busy[codes]], people[~is_busy[codes]], quiet, all_move=True)
        bounds = codec.low, codec.high
        if has_far_end := np.isin(bounds, standing).any():
            inner = source.helper("", np.where(usual, x / codec.scale.spacing, np.nan).round())
            bounds = tuple(codec.scale.snap(np.array([inner.low, inner.high]) * codec.scale.spacing).tolist())
        rhythm = cls(place, codec, standing, bounds, distinct[is_busy & bool(week)], week, helper, None)
        if codec.scale.spacing == DAY:
            return rhythm if week or has_far_end else None
        return replace(rhythm, clock=source.helper(f"time of day of {codec.name}", rhythm.measure(source.columns)))

    def measure(self, columns: Floats) -> Floats:
        x, usual = columns[self.place], self._usual(columns)
        clock = np.full(len(x), np.nan)
        since_midnight = (x[usual] + offsets(zone_of(self.codec), x[usual]) - self._phase) % DAY
        clock[usual] = np.rint(since_midnight / self.codec.scale.spacing)
        return clock

    def coarsen(self, columns: Floats) -> None:
        """Put each timestamp at noon, so that the nearest noon to any time of a day is that day's."""
        x, usual = columns[self.place], self._usual(columns)
        if self.clock:
            x[usual] = self._moments(local_days(self.codec, x[usual]) * DAY + DAY / 2 + self._phase)

    def mend(self, draft: Draft) -> None:
        x, usual, codec = draft.columns[self.place], self._usual(draft.columns), self.codec
        low, high = draft.ranges.get(self.place, (codec.low, codec.high))
        if high - low < DAY:
            x[:] = codec.settle(draft.rng.uniform(low, high, len(x)))
            return
        days, shifts = local_days(codec, x[usual]), np.zeros(usual.sum(), np.int64)
        if self.week:
            near, (first, last) = days[:, None] + Week.SHIFTS, local_days(codec, np.array([low, high]))
            is_quiet = ~np.isin(near, self.busy)
            allowed = is_quiet & is_quiet[:, Week.SHIFTS == 0] & (near >= first) & (near <= last)
            shifts = self.week.shifts(days, allowed, draft.luck[:, usual])
        if self.clock:
            clock = draft.columns[self.helper, usual] * codec.scale.spacing + self._phase
            x[usual] = self._moments((days + shifts) * DAY + clock)
        else:
            x[usual] = np.clip(x[usual] + shifts * DAY, *self.bounds)

    @property
    def _phase(self) -> float:
        return self.codec.scale.phase / self.codec.scale.per_unit

    def _usual(self, columns: Floats) -> Mask:
        return ~np.isnan(columns[self.place]) & ~np.isin(columns[self.place], self.spikes)

    def _moments(self, local: Floats | Ints) -> Floats:
        zone = zone_of(self.codec)
        moments = local - offsets(zone, local - offsets(zone, local))
        return np.clip(self.codec.scale.snap(moments), *self.bounds)
