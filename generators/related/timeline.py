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
from rowloom.tables.crowds import Floats, Ints, headcount
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.related.database import MIN_LEARNERS
from rowloom.tables.related.moments import seconds
from rowloom.tables.scales import DAY
from rowloom.tables.schema import CROWD, Column, Kind, TableSchema
from rowloom.tables.storage import stored

CHAIN = 512
"""A longer history is drawn as several that interleave."""
BURST = 3600
"""A row within so many seconds of the one before it keeps its distance when that is moved."""
TIGHT = 0.05
REGULAR_GAPS, REGULAR_SHARE = 4, 0.9


def calendar(times: Floats) -> dict[str, Floats]:
    days = (times // DAY).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts: dict[str, np.ndarray] = {
        "weekday": (times // DAY + 3) % 7,
        "hour": times % DAY // 3600,
        "month": months.astype(np.int64) % 12,
    }
    parts |= {"day": days - months, "days left": months + 1 - days}
    return {name: part.astype(np.float64) for name, part in parts.items()}


@dataclass(frozen=True, eq=False)
class Window:
    """The earliest and the latest time that each row's parents allow, or NaN."""

    floors: Floats
    ceilings: Floats

    @classmethod
    def of(cls, floors: Sequence[pd.Series], ceilings: Sequence[pd.Series], n_rows: int) -> Self:
        none = np.full(n_rows, np.nan)
        return cls(np.fmax.reduce([none, *map(seconds, floors)]), np.fmin.reduce([none, *map(seconds, ceilings)]))


@stored("timeline")
@dataclass(frozen=True, eq=False)
class Timeline:
    """Gaps alone would drift off the calendar, so rows are then moved, in order, to the times that `dates` draws.

    There are no `dates` where the parents' times or a fixed period decide the calendar.
    """

    codec: NumberCodec
    gap: NumberCodec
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
        floors, ceilings = (bound[order] for bound in _bounds(codec, window))
        since = np.where(chains.positions > 0, np.roll(times[order], 1), floors)
        gaps = np.maximum(np.rint((times[order] - since) / codec.scale.spacing), 0)
        before = np.where(chains.positions > 0, np.roll(gaps, 1), -1)
        raw = [gaps, *_history(codec, since, before, ceilings, chains.sizes - chains.positions)]
        codecs = [NumberCodec.fit(str(i), pd.Series(x), people[order], crowd=CROWD) for i, x in enumerate(raw)]
        context = Context.fit(columns, people, work.secret)
        values = np.column_stack([c.protect(x, rng) for c, x in zip(codecs, raw, strict=True)])
        values = np.hstack([values, context.encode(columns, len(series), rng)[order]])
        marginals = [
            marginal_of(c, x, people[order], CROWD) for c, x in zip((*codecs, *context.codecs), values.T, strict=True)
        ]
        follower = Follower.fit(
            values, marginals, np.zeros(1, np.int64), people[order], replace(work, generator="cascade")
        )

        steps, heads = np.diff(times)[siblings.positions[1:] > 0], _heads(times, window, siblings)
        commonest = np.sort(np.unique(steps[steps > BURST], return_counts=True)[1])[::-1]
        is_regular = len(commonest) and commonest[:REGULAR_GAPS].sum() > REGULAR_SHARE * commonest.sum()
        is_tight = np.median(np.nan_to_num(times - window.floors, nan=np.inf)) < TIGHT * (codec.high - codec.low)
        dates = None
        if not (is_regular or is_tight) and headcount(people[heads]) >= MIN_LEARNERS:
            schema = TableSchema("times", (Column("time", Kind.DATE),), person=("person",), finds_rules=False)
            frame = pd.DataFrame({"time": series[heads].array, "person": people[heads]})
            dates = train(frame, schema, generator="cascade", effort=work.effort, seed=work.seed(), critic=False)
        is_strict = not (np.diff(codec.encode(series))[siblings.positions[1:] > 0] == 0).any()
        return cls(codec, codecs[0], tuple(codecs[1:]), context, follower, dates, is_strict)

    def sample(self, window: Window, columns: Columns, siblings: Siblings, rng: np.random.Generator) -> pd.Series:
        """Times that rise within each family."""
        times = self._sorted(self._walk(window, columns, siblings, rng), siblings)
        if self.dates and (heads := _heads(times, window, siblings)).any():
            wanted = np.sort(self.codec.encode(self.dates.sample(int(heads.sum()), int(rng.integers(2**63)))["time"]))
            moved = np.empty(len(wanted))
            moved[np.lexsort((rng.random(len(wanted)), times[heads]))] = wanted
            shifts = np.zeros(len(times))
            shifts[heads] = np.where(moved < window.floors[heads], 0, moved - times[heads])
            leaders = np.maximum.accumulate(np.where(heads | (siblings.positions == 0), np.arange(len(times)), 0))
            times = self._sorted(times + shifts[leaders], siblings)
        step = self.codec.scale.spacing * self.is_strict
        floors, ceilings = _bounds(self.codec, window)
        # Each row leaves room for its siblings, before and after it.
        times = np.minimum(self.codec.scale.snap(times), ceilings - step * (siblings.sizes - 1 - siblings.positions))
        lowest = pd.Series(np.maximum(times, floors) - step * siblings.positions).groupby(siblings.families).cummax()
        return self.codec.decode(lowest.to_numpy() + step * siblings.positions)

    def _walk(self, window: Window, columns: Columns, siblings: Siblings, rng: np.random.Generator) -> Floats:
        (chains, order), context = _chains(siblings), self.context.encode(columns, len(siblings), rng)
        floors, ceilings = (bound[order] for bound in _bounds(self.codec, window))
        times, gaps = np.zeros((2, len(order)))
        for position, rows in enumerate(rounds(chains.positions)):
            since, before = (times[rows - 1], gaps[rows - 1]) if position else (floors[rows], np.full(len(rows), -1.0))
            history = _history(self.codec, since, before, ceilings[rows], chains.sizes[rows] - position)
            known = [codec.protect(x, rng) for codec, x in zip(self.history, history, strict=True)]
            gaps[rows] = self.follower.draw(np.column_stack([gaps[rows], *known, context[order[rows]]]), rng)[:, 0]
            times[rows] = since + self.gap.settle(gaps[rows]) * self.codec.scale.spacing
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


def _history(codec: NumberCodec, since: Floats, before: Floats, ceilings: Floats, left: Ints) -> list[Floats]:
    room = np.maximum(ceilings - since, 0) / codec.scale.spacing
    parts = calendar(since)
    return [
        since,
        before,
        np.rint(room),
        np.rint(room / (left + 1)),
        1.0 * left,
        *(parts[name] for name in ("weekday", "hour", "day", "days left")),
    ]


def _heads(times: Floats, window: Window, siblings: Siblings) -> np.ndarray:
    """The rows that start a burst, unless they come right at their floor."""
    return ~(times - np.where(siblings.positions > 0, np.roll(times, 1), window.floors) < BURST)
