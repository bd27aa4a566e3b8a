"""Columns that spell a part of a date or a timestamp, such as its month, its hour or the name of its weekday.

The parts may be those of another zone than the timestamp's, as where local hours stand beside a time in UTC.
"""

import zoneinfo
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables.arrays import Floats, Ints, Mask
from rowloom.tables.crowds import holders, spikes
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules import clock
from rowloom.tables.rules.encoded import Draft, Encoded
from rowloom.tables.scales import DAY
from rowloom.tables.storage import stored

SPELT = ("year", "month", "weekday", "hour", "day")
"""The parts that a column may spell in its own way, as "Mon", "Q1" or a flag for weekends do."""
REACH = {"day": 15, "weekday": 7}
"""The parts that are finer than a generator's view of a date, and how many days a date may move to have them."""
GLANCE_ROWS = 50


@stored("rule-reading")
@dataclass(frozen=True, eq=False)
class Reading:
    """Column `place` holds the `part` itself or, if there are `keys`, the one of `values` that stands for it."""

    place: int
    part: str
    keys: Floats
    values: Floats

    @classmethod
    def options(cls, place: int, local: Floats, source: Encoded) -> Iterator[Self]:
        """The plainest first. A spelling is kept only if a crowd holds it."""
        x, is_label = source.columns[place], place not in source.numbers
        for part in () if is_label else clock.PARTS:
            yield cls(place, part, np.empty(0), np.empty(0))
        for part in SPELT:
            pairs = pd.DataFrame({"key": clock.part(part, local), "value": np.where(is_label & (x < 0), np.nan, x)})
            groups = pairs.groupby(["key", "value"], dropna=False)
            counted = groups.size().reset_index(name="rows")
            counted = counted[holders(groups.ngroup().to_numpy(), source.people, len(counted)) >= source.crowd]
            kept = counted.dropna().sort_values(["key", "rows"]).drop_duplicates("key", keep="last")
            if len(kept):
                yield cls(place, part, kept["key"].to_numpy(), kept["value"].to_numpy())

    def read(self, local: Floats) -> tuple[Floats, Mask]:
        """The column's values, and which of them are sure. A part that is too rare is spelt as the next one is."""
        parts = clock.part(self.part, local)
        if not len(self.keys):
            return parts, np.ones(parts.shape, bool)
        found = np.searchsorted(self.keys, parts).clip(max=len(self.keys) - 1)
        return self.values[found], self.keys[found] == parts

    def share(self, local: Floats, columns: Floats) -> float:
        (values, is_sure), x = self.read(local), columns[self.place]
        return int((is_sure & (values == x)).sum()) / max(int((~np.isnan(x)).sum()), 1)


@stored("rule-calendar")
@dataclass(frozen=True, eq=False)
class Calendar:
    """The `readings` of column `place` in `zone`. Its `spikes`, such as the end of time, never move."""

    place: int
    codec: NumberCodec
    zone: str
    spikes: Floats
    readings: tuple[Reading, ...]

    @classmethod
    def fit(cls, place: int, others: Sequence[int], source: Encoded) -> Self:
        """Each of the `others` is read as the part that gives it in the most rows."""
        dated = source.take(np.flatnonzero(~np.isnan(source.columns[place]))).thinned
        zone, readings = find_zone(place, others, source), []
        local = dated.columns[place] + clock.offsets(zone, dated.columns[place])
        for other in others:
            options = Reading.options(other, local, dated)
            readings += sorted(options, key=lambda reading: -reading.share(local, dated.columns))[:1]
        return cls(place, source.numbers[place], zone, spikes(source.columns[place], source.people), tuple(readings))

    @property
    def places(self) -> list[int]:
        """Of the readings."""
        return [reading.place for reading in self.readings]

    def shares(self, columns: Floats) -> dict[int, float]:
        """By place, the share of the rows with a value in which the reading is sure and right."""
        rows, local = self._local(columns)
        return {reading.place: reading.share(local, columns[:, rows]) for reading in self.readings}

    def faults(self, columns: Floats) -> Mask:
        """(n_readings, n_rows). As in a comparison, a null number or date breaks nothing."""
        (rows, local), faults = self._local(columns), np.zeros((len(self.readings), columns.shape[1]), bool)
        for reading, out in zip(self.readings, faults, strict=True):
            values, is_sure = reading.read(local)
            out[rows] = is_sure & (np.abs(columns[reading.place, rows] - values) > 0)
        return faults

    def broken(self, columns: Floats) -> Mask:
        return np.asarray(self.faults(columns).any(axis=0))

    def apply(self, columns: Floats, known: Collection[int] = ()) -> None:
        rows, local = self._local(columns)
        for reading in (reading for reading in self.readings if reading.place not in known):
            x = columns[reading.place]
            x[rows] = np.where(np.isnan(x[rows]), np.nan, reading.read(local)[0])

    def steer(self, draft: Draft) -> None:
        """Move each date to a nearby day that has its row's weekday, since the other columns were drawn to suit that.

        The day is picked in step with the rows that fell on it, so busy days stay busy and closed ones empty.
        """
        x, (low, high) = draft.columns[self.place], draft.ranges.get(self.place, (self.codec.low, self.codec.high))
        fine = [reading for reading in self.readings if reading.part in REACH and self.codec.scale.spacing <= DAY]
        for reading in sorted(fine, key=lambda each: (each.place in draft.settled, -REACH[each.part])):
            rows, local = self._local(draft.columns)
            drawn, shifts = draft.columns[reading.place, rows], np.arange(-REACH[reading.part], REACH[reading.part] + 1)
            wrong = np.flatnonzero((np.abs(drawn - reading.read(local)[0]) > 0) & ~np.isin(x[rows], self.spikes))
            days, codes, counts = np.unique(local // DAY, return_inverse=True, return_counts=True)
            near, moved = days[:, None] + shifts, x[rows[wrong], None] + shifts * DAY
            found = np.searchsorted(days, near).clip(max=len(days) - 1)
            weights = (counts[found] * (days[found] == near) + 0.1)[codes[wrong]]
            is_right = reading.read(near * DAY)[0][codes[wrong]] == drawn[wrong, None]
            total = np.cumsum(weights * (is_right & (moved >= low) & (moved <= high)), axis=1)
            chosen = (total > draft.rng.random((len(wrong), 1)) * total[:, -1:]).argmax(axis=1)
            x[rows[wrong]] += shifts[chosen] * DAY * (total[:, -1] > 0)

    def _local(self, columns: Floats) -> tuple[Ints, Floats]:
        """The rows that have a date, and its local time."""
        x = columns[self.place]
        rows = np.flatnonzero(~np.isnan(x))
        return rows, x[rows] + clock.offsets(self.zone, x[rows])


def find_zone(place: int, others: Sequence[int], source: Encoded) -> str:
    """The timestamp's own zone, unless one of the `others` is its hour or its day in another."""
    own, probe = clock.zone_of(source.numbers[place]), source.probe
    if source.numbers[place].scale.spacing >= DAY:
        return own
    rows, clues = np.flatnonzero(~np.isnan(probe[place])), []
    glance, numbers = probe[:, rows[:: len(rows) // GLANCE_ROWS + 1]], [p for p in others if p in source.numbers]
    for part in "hour", "day", "date":
        is_met = clock.part(part, glance[place] + np.arange(-12, 15)[:, None] * clock.HOUR) == glance[numbers, None]
        # Summer time, or half an hour, puts some rows in the next whole offset.
        is_near = (is_met[:, 1:] | is_met[:, :-1]).all(axis=2).any(axis=1)
        clues += [(part, probe[other, rows]) for other in np.compress(is_near, numbers)]

    def n_wrong(zone: str) -> float:
        try:
            local = probe[place, rows] + clock.offsets(zone, probe[place, rows])
        except pa.ArrowInvalid:  # Python knows of zones that the system's database, which Arrow reads, may lack.
            return np.inf
        return sum(int((clock.part(part, local) != x).sum()) for part, x in clues)

    if not n_wrong(own):
        return own
    return min([own, *sorted(zoneinfo.available_timezones())], key=n_wrong)
