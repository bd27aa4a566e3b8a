"""All of a table's rules, fitted to its codecs. They are applied to any generator's rows after those are drawn."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Self

import numpy as np

from rowloom.errors import InputError
from rowloom.tables.arrays import Floats, Ints, Mask
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.calendars import Calendar
from rowloom.tables.rules.combinations import Combination, mend_all
from rowloom.tables.rules.comparisons import Check, bind, schedule
from rowloom.tables.rules.encoded import Draft, Encoded, Ranges
from rowloom.tables.rules.language import Fixed, NullTogether, Parts, Rule
from rowloom.tables.rules.nulls import Nulls
from rowloom.tables.rules.ordering import Order
from rowloom.tables.rules.rhythm import Rhythm
from rowloom.tables.scales import DAY
from rowloom.tables.schema import Name, TableSchema
from rowloom.tables.storage import stored


@stored("rulebook")
@dataclass(frozen=True, eq=False)
class Rulebook:
    """Methods take (n_rows, n_columns) values that begin with the codec's features, of which `helpers` are the last.

    `numbers` pairs the place of each number that a rule concerns with its codec.
    """

    found: tuple[Rule, ...]
    numbers: tuple[tuple[int, NumberCodec], ...]
    nulls: tuple[Nulls, ...]
    rhythms: tuple[Rhythm, ...]
    calendars: tuple[Calendar, ...]
    combinations: tuple[Combination, ...]
    checks: tuple[Check, ...]
    order: Order

    @classmethod
    def fit(cls, schema: TableSchema, found: Sequence[Rule], source: Encoded) -> Self:
        rules = (*schema.rules, *found)
        checks, combinations = bind(rules, source), []
        for check in checks:
            if 2 * check.broken(source.columns).sum() > (~np.isnan(source.columns[check.places])).all(axis=0).sum():
                raise InputError(f"Table {schema.name!r}: most rows break the rule '{check.stated}'. Correct the rule.")
        for rule in (rule for rule in rules if isinstance(rule, Fixed)):
            combinations.append(Combination.fit({source.places[ref.column] for ref in rule.refs}, source))
            if not len(combinations[-1].counts):
                raise InputError(
                    f"Table {schema.name!r}: no combination in the rule '{rule}' is shared by {source.crowd} people."
                )
        calendars = tuple(_calendar(schema.name, rule, source) for rule in rules if isinstance(rule, Parts))
        parts = {place for calendar in calendars for place in calendar.places}
        combined = {place for combination in combinations for place in combination.places}
        derived = parts | {place for _, place in schedule(checks, combined | parts, source.numbers)}
        rhythms, helper = [], len(source.codecs)
        for place in source.numbers:
            if place not in derived and (rhythm := Rhythm.fit(place, source, helper)):
                rhythms.append(rhythm)
                helper += bool(rhythm.clock)
        order = Order.fit([check for check in checks if check.is_ordering], source, combined | derived, helper)
        nulls = tuple(Nulls.fit(names, source) for names in _joined(r for r in rules if isinstance(r, NullTogether)))
        numbers = tuple((place, source.numbers[place]) for place in sorted({p for c in checks for p in c.places}))
        return cls(tuple(found), numbers, nulls, tuple(rhythms), calendars, tuple(combinations), tuple(checks), order)

    def __bool__(self) -> bool:
        return bool(self.nulls or self.rhythms or self.calendars or self.combinations or self.checks)

    @property
    def helpers(self) -> tuple[NumberCodec, ...]:
        return (*(r.clock for r in self.rhythms if r.clock), *(link.codec for link in self.order.links))

    def blur(self, place: int) -> float:
        """How far a finished value may lie from the generator's, which knows a timestamp by its day's noon."""
        return DAY / 2 * any(rhythm.clock is not None for rhythm in self.rhythms if rhythm.place == place)

    def measure(self, values: Floats) -> list[Floats]:
        """The helper columns of real rows."""
        return [each.measure(values.T) for each in (*(r for r in self.rhythms if r.clock), *self.order.links)]

    def taught(self, values: Floats, rng: np.random.Generator) -> Floats:
        """Protected real rows as a generator should see them: with no rare combination, and timestamps as days."""
        columns = values.T.copy()
        for combination in self.combinations:
            combination.hide_rare(columns)
        mend_all(self.combinations, columns, set(), rng)
        for rhythm in self.rhythms:
            rhythm.coarsen(columns)
        return columns.T

    def mend(
        self, values: Floats, rng: np.random.Generator, known: Mask | None = None, ranges: Ranges = MappingProxyType({})
    ) -> tuple[Floats, Mask]:
        """Generated rows made to obey the rules, and which of them now do and lie within the bounds and `ranges`.

        Cells that are `known` stay as they are. That is a mask of the columns, or one for each row.
        """
        if not self:
            return values, np.ones(len(values), bool)
        columns, holds = values.T.copy(), np.empty(len(values), bool)
        known = np.zeros(values.shape[1], bool) if known is None else known
        if known.ndim == 1:
            return columns.T, self._mend(columns, set(np.flatnonzero(known).tolist()), ranges, rng)
        patterns, kinds = np.unique(np.packbits(known[:, self._places], axis=1), axis=0, return_inverse=True)
        for kind in range(len(patterns)):
            part = columns[:, rows := np.flatnonzero(kinds == kind)]
            holds[rows] = self._mend(part, set(np.flatnonzero(known[rows[0]]).tolist()), ranges, rng)
            columns[:, rows] = part
        return columns.T, holds

    def breaks(self, values: Floats) -> Ints:
        """How many rules each row breaks."""
        parts: list[Nulls | Calendar | Combination | Check | Order] = [*self.nulls, *self.calendars, *self.combinations]
        return np.sum([part.broken(values.T) for part in (*parts, *self.checks, self.order)], axis=0)

    def derived(self, values: Floats) -> Mask:
        """Which cells an identity or a calendar gives from others. Those are not drawn, so no bound binds them."""
        is_derived = np.zeros(values.shape, bool)
        for check, place in self._usual_schedule:
            is_derived[:, place] = ~np.isnan(check.solve(place, values.T)) & ~check.broken(values.T)
        for calendar in self.calendars:
            is_derived[:, calendar.places] = (~calendar.faults(values.T) & ~np.isnan(values[:, calendar.place])).T
        return is_derived

    @cached_property
    def parts(self) -> set[int]:
        """The columns that calendars give."""
        return {place for calendar in self.calendars for place in calendar.places}

    @cached_property
    def _numbers(self) -> dict[int, NumberCodec]:
        return dict(self.numbers)

    @cached_property
    def _places(self) -> list[int]:
        groups = [nulls.places for nulls in self.nulls] + [each.places for each in self.combinations]
        dates = {rhythm.place for rhythm in self.rhythms} | {calendar.place for calendar in self.calendars}
        return sorted(dates.union(self._numbers, self.parts, *groups))

    @cached_property
    def _usual_schedule(self) -> list[tuple[Check, int]]:
        return schedule(self.checks, self.parts.union(*(each.places for each in self.combinations)), self._numbers)

    def _mend(self, columns: Floats, known: Collection[int], ranges: Ranges, rng: np.random.Generator) -> Mask:
        draft = Draft(columns, self._numbers, set(known), ranges, rng)
        derived = self.parts | {place for _, place in self._usual_schedule}
        for nulls in self.nulls:
            nulls.mend(draft)
        for rhythm in self.rhythms:
            if rhythm.place not in known:
                rhythm.mend(draft)
        for place in (free := self._numbers.keys() - known):
            columns[place] = self._numbers[place].settle(columns[place])
        draft.settled |= ranges.keys() - derived
        drawn = columns.copy() if self.order.places else columns
        for calendar in self.calendars:
            if calendar.place not in known:
                calendar.steer(draft)
            self.order.settle({calendar.place} - derived, draft, drawn)
            calendar.apply(columns, known)
            draft.settled.update(calendar.places)
        mend_all(self.combinations, columns, draft.settled, rng)
        for check, place in schedule(self.checks, draft.settled, self._numbers):
            self.order.settle(set(check.places) - {place}, draft, drawn)
            solved = self._numbers[place].scale.snap(check.solve(place, columns))
            np.copyto(columns[place], solved, where=~np.isnan(solved + columns[place]))
            draft.settled.update(check.places)
        self.order.settle(self.order.places, draft, drawn)
        # An identity or a combination may have moved a date since.
        for calendar in self.calendars:
            calendar.apply(columns, known)
        holds = np.ones(columns.shape[1], bool)
        for place in free:
            x, codec = columns[place], self._numbers[place]
            low, high = codec.reach if place in derived else (codec.low, codec.high)
            holds &= ~((x < low) | (x > high))
            x[:] = np.clip(x, *codec.room)
        for place, (low, high) in ranges.items():
            holds &= (columns[place] >= low) & (columns[place] <= high)
        return holds & (self.breaks(columns.T) == 0)


def _calendar(table: str, rule: Parts, source: Encoded) -> Calendar:
    place, *others = (source.places[ref.column] for ref in rule.refs)
    if place in source.numbers and source.numbers[place].scale.is_moment:
        calendar = Calendar.fit(place, others, source)
        if all(calendar.shares(source.probe).get(other, 0) > 0.5 for other in others):
            return calendar
    raise InputError(f"Table {table!r}: most rows break the rule '{rule}'. Correct the rule.")


def _joined(rules: Iterable[NullTogether]) -> list[list[Name]]:
    """The rules' columns, with groups that share a column made one."""
    groups: list[list[Name]] = []
    for names in ([ref.column for ref in rule.refs] for rule in rules):
        sharing = [group for group in groups if not set(names).isdisjoint(group)]
        groups = [group for group in groups if group not in sharing]
        groups.append(list(dict.fromkeys(name for group in (*sharing, names) for name in group)))
    return groups
