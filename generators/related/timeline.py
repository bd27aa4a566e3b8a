"""When a parent's children happen: each a gap after the one before, and all together on the real calendar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rowloom.generators.model import Model
from rowloom.generators.related.follower import Columns, Context, Follower, Work
from rowloom.generators.related.siblings import Siblings, rounds
from rowloom.generators.training import marginal_of, train
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.related.database import MIN_LEARNERS
from rowloom.tables.related.moments import seconds
from rowloom.tables.rules import clock
from rowloom.tables.scales import DAY
from rowloom.tables.schema import CROWD, Column, Kind, TableSchema
from rowloom.tables.storage import stored

CHAIN = 512
"""A longer history is drawn as several that interleave."""
NIGHT = DAY / 4
"""After so long a gap into another day, a row's time of day follows the clock rather than the row before it."""
TIGHT = 0.05
REGULAR_GAPS, REGULAR_SHARE = 4, 0.9


@dataclass(frozen=True, eq=False)
class Window:
    """The earliest and the latest time that each row's parents allow, or NaN."""

    floors: Floats
    ceilings: Floats

    @classmethod
    def of(cls, floors: Sequence[pd.Series], ceilings: Sequence[pd.Series], n_rows: int) -> Self:
        none = np.full(n_rows, np.nan)
        return cls(np.fmax.reduce([none, *map(seconds, floors)]), np.fmin.reduce([none, *map(seconds, ceilings)]))


@stored("days")
@dataclass(frozen=True)
class Days:
    """Time cut into `unit`s, which are days unless the table spans few. They begin at `dawn`, its quietest hour."""

    unit: float
    dawn: float

    @classmethod
    def fit(cls, codec: NumberCodec, times: Floats) -> Self:
        hours = np.bincount(clock.part("hour", times).astype(np.int64), minlength=24)
        quietest = int(np.argmin(sum(np.roll(hours, shift) for shift in range(-2, 3))))
        unit = DAY if codec.high - codec.low >= 7 * DAY else clock.HOUR
        return cls(max(unit, codec.scale.spacing), quietest * clock.HOUR)

    def of(self, times: Floats) -> Floats:
        return (times - self.dawn) // self.unit

    def past_dawn(self, times: Floats) -> Floats:
        return (times - self.dawn) % DAY

    def heads(self, times: Floats, window: Window, siblings: Siblings) -> np.ndarray:
        """The first row of each of a family's days, unless that is the day of its floor."""
        return self.of(times) != self.of(np.where(siblings.positions > 0, np.roll(times, 1), window.floors))

    def shortened(self, times: Floats, floors: Floats, ceilings: Floats, siblings: Siblings) -> Floats:
        """A family that runs past its ceiling loses idle days, or its last rows would all be heaped there."""
        days, (_, is_last) = self.of(times), siblings.ends
        before = np.where(siblings.positions > 0, np.roll(days, 1) + 1, self.of(floors))
        idle = pd.Series(np.maximum(days - before, 0)).groupby(siblings.families).cumsum().to_numpy()
        shares = ((days - self.of(ceilings)) / np.maximum(idle, 1))[is_last].clip(0, 1)
        return times - np.floor(idle * shares[siblings.families] + 1e-9) * self.unit


@stored("timeline")
@dataclass(frozen=True, eq=False)
class Timeline:
    """Each row draws its `gap` and, if there is a daily rhythm to keep, its `time_of_day`.

    Gaps alone would drift off the calendar, so a family's days are then moved, in order, to those that `dates` draws.
    There are no `dates` where the parents' times or a fixed period decide the calendar.
    """

    codec: NumberCodec
    days: Days
    gap: NumberCodec
    time_of_day: NumberCodec | None
    history: tuple[NumberCodec, ...]
    context: Context
    follower: Follower
    dates: Model | None
    is_strict: bool

    @classmethod
    def fit(
        cls, series: pd.Series, window: Window, columns: Columns, siblings: Siblings, people: Ints, work: Work
    ) -> Self:
        codec, rng = NumberCodec.fit(series.name, series, people, crowd=CROWD), work.rng
        times, (chains, order) = codec.protect(codec.encode(series), rng), _chains(siblings)
        days, spacing, is_regular = Days.fit(codec, times), codec.scale.spacing, _is_regular(times, siblings)
        floors, ceilings = (bound[order] for bound in _bounds(codec, window))
        since = np.where(chains.positions > 0, np.roll(times[order], 1), floors)
        gaps = np.maximum(np.rint((times[order] - since) / spacing), 0)
        has_clock = spacing < days.unit == DAY and not is_regular
        drawn = [gaps, np.rint(days.past_dawn(times[order]) / spacing)][: 1 + has_clock]
        before = np.where(chains.positions > 0, np.roll(gaps, 1), -1)
        raw = [*drawn, *_history(codec, days, since, before, ceilings, chains.sizes - chains.positions)]
        codecs = [NumberCodec.fit(str(i), pd.Series(x), people[order], crowd=CROWD) for i, x in enumerate(raw)]
        context = Context.fit(columns, people, work.secret)
        values = np.column_stack([c.protect(x, rng) for c, x in zip(codecs, raw, strict=True)])
        values = np.hstack([values, context.encode(columns, len(series), rng)[order]])
        marginals = [
            marginal_of(c, x, people[order], CROWD) for c, x in zip((*codecs, *context.codecs), values.T, strict=True)
        ]
        follower = Follower.fit(
            values, marginals, np.arange(len(drawn)), people[order], replace(work, generator="cascade")
        )

        heads, dates = days.heads(times, window, siblings), None
        is_tight = np.median(np.nan_to_num(times - window.floors, nan=np.inf)) < TIGHT * (codec.high - codec.low)
        if not (is_regular or is_tight) and headcount(people[heads]) >= MIN_LEARNERS:
            schema = TableSchema("days", (Column("day", Kind.DATE),), person=("person",), finds_rules=False)
            frame = pd.DataFrame({"day": (days.of(times) * days.unit).astype("datetime64[s]"), "person": people})
            dates = train(frame[heads], schema, generator="cascade", effort=work.effort, seed=work.seed(), critic=False)
        is_strict = not (np.diff(codec.encode(series))[siblings.positions[1:] > 0] == 0).any()
        time_of_day, history = codecs[1] if has_clock else None, tuple(codecs[len(drawn) :])
        return cls(codec, days, codecs[0], time_of_day, history, context, follower, dates, is_strict)

    def sample(self, window: Window, columns: Columns, siblings: Siblings, rng: np.random.Generator) -> pd.Series:
        """Times that rise within each family."""
        times = self._sorted(self._walk(window, columns, siblings, rng), siblings)
        step, (floors, ceilings) = self.codec.scale.spacing * self.is_strict, _bounds(self.codec, window)
        if self.dates:
            times = self.days.shortened(times, floors, ceilings, siblings)
            times = self._sorted(times + self._shifts(self.dates, times, window, siblings, rng), siblings)
        # Each row leaves room for its siblings, before and after it.
        times = np.minimum(self.codec.scale.snap(times), ceilings - step * (siblings.sizes - 1 - siblings.positions))
        lowest = pd.Series(np.maximum(times, floors) - step * siblings.positions).groupby(siblings.families).cummax()
        return self.codec.decode(lowest.to_numpy() + step * siblings.positions)

    def _shifts(
        self, dates: Model, times: Floats, window: Window, siblings: Siblings, rng: np.random.Generator
    ) -> Floats:
        """How far each row moves. It is whole days, so that times of day and the gaps within a day stay."""
        shifts, heads = np.zeros(len(times)), self.days.heads(times, window, siblings)
        if not heads.any():
            return shifts
        wanted = np.sort(seconds(dates.sample(int(heads.sum()), int(rng.integers(2**63)))["day"]))
        # A family has the same turn on each day, so where a day's rows are split, its own days move alike.
        had, turns = self.days.of(times[heads]), rng.random(len(times))[siblings.families[heads]]
        moves = wanted[np.argsort(np.lexsort((turns, had)))] - had * self.days.unit
        shifts[heads] = np.where(times[heads] + moves < window.floors[heads], 0, moves)
        return shifts[np.maximum.accumulate(np.where(heads | (siblings.positions == 0), np.arange(len(times)), 0))]

    def _walk(self, window: Window, columns: Columns, siblings: Siblings, rng: np.random.Generator) -> Floats:
        (chains, order), context = _chains(siblings), self.context.encode(columns, len(siblings), rng)
        floors, ceilings = (bound[order] for bound in _bounds(self.codec, window))
        (times, gaps), spacing = np.zeros((2, len(order))), self.codec.scale.spacing
        for position, rows in enumerate(rounds(chains.positions)):
            since, before = (times[rows - 1], gaps[rows - 1]) if position else (floors[rows], np.full(len(rows), -1.0))
            history = _history(self.codec, self.days, since, before, ceilings[rows], chains.sizes[rows] - position)
            known = [codec.protect(x, rng) for codec, x in zip(self.history, history, strict=True)]
            blank = np.zeros((len(rows), len(self.follower.drawn)))
            drawn = self.follower.draw(np.column_stack([blank, *known, context[order[rows]]]), rng)
            times[rows] = since + self.gap.settle(drawn[:, 0]) * spacing
            if self.time_of_day:
                is_new_day = (times[rows] - since >= NIGHT) & (self.days.of(times[rows]) > self.days.of(since))
                off = self.time_of_day.settle(drawn[:, 1]) * spacing - self.days.past_dawn(times[rows])
                times[rows] += off * is_new_day
            gaps[rows] = np.rint((times[rows] - since) / spacing)
        return times[np.argsort(order)]

    @staticmethod
    def _sorted(times: Floats, siblings: Siblings) -> Floats:
        return times[np.lexsort((times, siblings.families))]


def _bounds(codec: NumberCodec, window: Window) -> tuple[Floats, Floats]:
    """The window within the column's own bounds, on its grid. Where the two do not meet, the window holds."""
    floors, ceilings = np.fmax(window.floors, codec.low), np.fmin(window.ceilings, codec.high)
    floors, step = np.fmax(window.floors, np.minimum(floors, ceilings)), codec.scale.spacing
    low, high = codec.scale.snap(floors), codec.scale.snap(ceilings)
    return low + step * (low < floors), high - step * (high > ceilings)


def _chains(siblings: Siblings) -> tuple[Siblings, Ints]:
    """Families of at most CHAIN rows, and the order of the rows in them."""
    chain = siblings.positions % -(-siblings.sizes // CHAIN)
    order = np.lexsort((chain, siblings.families))
    return Siblings.of((np.arange(len(siblings)) - siblings.positions + chain)[order]), order


def _history(
    codec: NumberCodec, days: Days, since: Floats, before: Floats, ceilings: Floats, left: Ints
) -> list[Floats]:
    room = np.maximum(ceilings - since, 0) / codec.scale.spacing
    return [
        since,
        before,
        np.rint(room),
        np.rint(room / (left + 1)),
        1.0 * left,
        np.rint(days.past_dawn(since) / codec.scale.spacing),
        *(clock.part(name, since) for name in ("weekday", "day", "days left")),
    ]


def _is_regular(times: Floats, siblings: Siblings) -> bool:
    """Whether siblings come at a few fixed intervals, bursts aside."""
    steps = np.diff(times)[siblings.positions[1:] > 0]
    commonest = np.sort(np.unique(steps[steps > clock.HOUR], return_counts=True)[1])[::-1]
    return bool(commonest[:REGULAR_GAPS].sum() > REGULAR_SHARE * commonest.sum())
