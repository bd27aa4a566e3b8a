"""A table's columns, drawn given what is known of each row and the sibling before it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rowloom.generators.marginal import Marginal
from rowloom.generators.related.follower import Columns, Context, Follower, Work
from rowloom.generators.related.siblings import Siblings, rounds
from rowloom.generators.training import marginal_of
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import headcount
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.calendars import Calendar
from rowloom.tables.rules.rhythm import Rhythm
from rowloom.tables.schema import CROWD, Name, TableSchema
from rowloom.tables.storage import stored

MAX_LAGS = 12
CHAIN = 128
"""A longer history is drawn in pieces of this many rows, side by side, each following its first row."""
STRAYS = 0.02
"""The share of families in which a column may vary, and still be held steady in all."""
SPARES = 5


@stored("mark")
@dataclass(frozen=True)
class Mark:
    """The `value` that a column has in the first row of each family, or with `is_last` the last, and in no other."""

    place: int
    value: float
    is_last: bool

    def found(self, values: Floats) -> np.ndarray:
        return np.isnan(values[:, self.place]) if np.isnan(self.value) else values[:, self.place] == self.value


@stored("conditional")
@dataclass(frozen=True, eq=False)
class Conditional:
    """The generator sees the codec's features, then the context, then the previous sibling's features `lagged`.

    The features `given` are known too. They are in the codec so that its rules can bind the others to them.
    Those that are `steady` keep the first sibling's value, or small slips would add up along a history.
    """

    codec: TableCodec
    given: Ints
    context: Context
    lagged: Ints
    steady: Ints
    marks: tuple[Mark, ...]
    follower: Follower

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        schema: TableSchema,
        given: Collection[Name],
        columns: Columns,
        siblings: Siblings,
        people: Ints,
        work: Work,
    ) -> Self:
        codec, rng = _codec(frame, schema, given, people, work.secret), work.rng
        places = np.flatnonzero([column.name in given for column in codec.learnt])
        protected = codec.protect(codec.encode_features(frame), rng)
        values = codec.rules.taught(protected, rng)
        values[:, places] = protected[:, places]
        read = [place for calendar in _calendars(codec, places) for place in calendar.places]
        read += [rhythm.helper for rhythm in _rhythms(codec, places)]
        drawn = np.setdiff1d(np.arange(len(codec.features)), [*places, *read])
        own = drawn[drawn < len(codec.learnt)]
        has_histories = headcount(people[siblings.positions > 0]) >= CROWD
        follows = (siblings.positions > 0)[:, None] & ~np.isnan(values[_previous(siblings)][:, own])
        lagged = own[np.array([headcount(people[rows]) >= CROWD for rows in follows.T], bool)]
        marks = tuple(_marks(protected, own, siblings)) if has_histories else ()
        steady = own[_steady(protected[:, own], siblings)] if has_histories else own[:0]
        context = Context.fit(columns, people, work.secret)
        model = cls(codec, places, context, lagged[:MAX_LAGS], steady, marks, Follower(None, drawn, drawn[:0]))
        lags = model._lags(protected, _previous(siblings))
        values = np.hstack([values, context.encode(columns, len(frame), rng), lags])
        codecs = (*codec.features, *context.codecs)
        marginals = [marginal_of(c, x, people, CROWD) for c, x in zip(codecs, values.T, strict=False)]
        for column, x in zip((codec.learnt[place] for place in model.lagged), lags.T, strict=True):
            none = np.zeros(column.n_labels + 1, bool)
            marginals.append(Marginal.of_labels(x, none) if column.n_labels else marginal_of(column, x, people, CROWD))
        return replace(model, follower=Follower.fit(values, marginals, drawn, people, work))

    def sample(
        self, known: pd.DataFrame, columns: Columns, siblings: Siblings, rng: np.random.Generator
    ) -> pd.DataFrame:
        """A row for each of `known`, which has the given columns. They are not in the result."""
        codec, n_rows = self.codec, len(siblings)
        values, exact = np.zeros((2, n_rows, len(codec.features)))
        for place in self.given:
            column = codec.learnt[place]
            exact[:, place] = column.encode(known[column.name])
            values[:, place] = column.protect(exact[:, place], rng)
            exact[:, place] = values[:, place] if column.n_labels else exact[:, place]
        for calendar in _calendars(codec, self.given):
            calendar.apply(exact.T, self.given.tolist())
        for rhythm in _rhythms(codec, self.given):
            exact[:, rhythm.helper] = rhythm.measure(exact.T)
        for place in np.setdiff1d(np.arange(len(codec.features)), [*self.given, *self.follower.drawn]):
            values[:, place] = codec.features[place].protect(exact[:, place], rng)
        context, is_given = self.context.encode(columns, n_rows, rng), np.isin(range(values.shape[1]), self.given)
        ends, previous = siblings.ends, _previous(siblings)

        def draw(rows: Ints, follows: bool) -> tuple[Floats, np.ndarray]:
            """The rows, and which of them obey the rules and the marks."""
            inputs = np.hstack([values[rows], context[rows], self._lags(exact, previous[rows])])
            drawn = np.where(is_given, exact[rows], self.follower.draw(inputs, rng)[:, : len(is_given)])
            if follows:
                drawn[:, self.steady] = exact[np.ix_(previous[rows], self.steady)]
            for mark in self.marks:
                drawn[ends[mark.is_last][rows], mark.place] = mark.value
            drawn, holds = codec.rules.mend(drawn, rng, is_given)
            for mark in self.marks:
                holds &= mark.found(drawn) == ends[mark.is_last][rows]
            return drawn, holds

        for turn, rows in enumerate(rounds(np.where(previous < 0, 0, (siblings.positions - 1) % CHAIN + 1))):
            exact[rows], holds = draw(rows, turn > 0)
            if holds.all():
                continue
            # A draw of few rows costs as much as one of many, so all further tries are made at once.
            rows = rows[~holds]
            spares, holds = draw(np.tile(rows, SPARES), turn > 0)
            exact[rows] = spares[holds.reshape(SPARES, -1).argmax(axis=0) * len(rows) + np.arange(len(rows))]
            # The rules have had their way. A row that still bears a mark takes the value of one that does not.
            for mark in self.marks:
                wrong = rows[mark.found(exact[rows]) & ~ends[mark.is_last][rows]]
                exact[wrong, mark.place] = self._unmarked(mark)
        made = codec.decode(exact, seed=int(rng.integers(2**63)))
        return made.drop(columns=[codec.learnt[place].name for place in self.given])

    def _unmarked(self, mark: Mark) -> float:
        column = self.codec.learnt[mark.place]
        options = np.argsort(-column.shares) if isinstance(column, LabelCodec) else np.array([column.low, column.high])
        return float(options[int(options[0] == mark.value)])

    def _lags(self, values: Floats, previous: Ints) -> Floats:
        """A first row has a label of its own for each label, and a null for each number."""
        none = np.array([self.codec.learnt[place].n_labels or np.nan for place in self.lagged])
        return np.where(previous[:, None] < 0, none, values[np.ix_(previous, self.lagged)])


def _codec(
    frame: pd.DataFrame, schema: TableSchema, given: Collection[Name], people: Ints, secret: bytes
) -> TableCodec:
    """Without the rules among given columns alone, which no draw could mend."""
    codec = TableCodec.fit(frame, schema, people, secret=secret)
    rules = (*schema.rules, *codec.rules.found)
    useful = tuple(rule for rule in rules if any(ref.column not in given for ref in rule.refs))
    if useful == rules:
        return codec
    return TableCodec.fit(frame, replace(schema, rules=useful, finds_rules=False), people, secret=secret)


def _calendars(codec: TableCodec, given: Ints) -> list[Calendar]:
    """Those whose date is given and never null, so that its parts are known before the row is drawn."""
    nullable = {
        place for place, column in enumerate(codec.learnt) if isinstance(column, NumberCodec) and column.nullable
    }
    return [
        each
        for each in codec.rules.calendars
        if each.place in given and nullable.isdisjoint([each.place, *each.places])
    ]


def _rhythms(codec: TableCodec, given: Ints) -> list[Rhythm]:
    """Those of the given timestamps, whose times of day are known too."""
    return [rhythm for rhythm in codec.rules.rhythms if rhythm.clock and rhythm.place in given]


def _previous(siblings: Siblings) -> Ints:
    """The row that each one follows, or -1."""
    back = np.where((siblings.positions - 1) % CHAIN, 1, siblings.positions)
    return np.where(siblings.positions > 0, np.arange(len(siblings)) - back, -1)


def _steady(values: Floats, siblings: Siblings) -> np.ndarray:
    """Which columns differ between families, and hardly ever within one."""
    cells = np.nan_to_num(values, nan=np.inf)
    starts = np.flatnonzero(siblings.positions == 0)
    firsts = cells[starts][siblings.families]
    own, others = (
        np.logical_or.reduceat(cells != x, starts).sum(axis=0)
        for x in (firsts, np.roll(firsts, len(cells) // 2, axis=0))
    )
    return own < STRAYS * np.minimum(others, np.count_nonzero(siblings.sizes[starts] > 1))


def _marks(values: Floats, places: Ints, siblings: Siblings) -> Iterator[Mark]:
    for is_last, rows in enumerate(siblings.ends):
        for place in places:
            mark = Mark(int(place), float(values[np.argmax(rows), place]), bool(is_last))
            if (mark.found(values) == rows).all():
                yield mark
