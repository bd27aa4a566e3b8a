"""A whole table as a matrix of protected numbers, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount
from rowloom.tables.identifiers import Replacement, headings
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.encoded import Encoded
from rowloom.tables.rules.finding import find
from rowloom.tables.rules.language import NullTogether, Parts, Rule
from rowloom.tables.rules.rulebook import Rulebook
from rowloom.tables.schema import CROWD, Kind, Name, TableSchema
from rowloom.tables.storage import stored

ColumnCodec = LabelCodec | NumberCodec


@stored("table-codec")
@dataclass(frozen=True, eq=False)
class TableCodec:
    """`learnt` has a codec for each learnt column and `replacements` an entry for each other one, in schema order.

    `gaps` say where a replaced column is null, which is all that a generator learns of it.
    """

    schema: TableSchema
    learnt: tuple[ColumnCodec, ...]
    gaps: tuple[LabelCodec, ...]
    replacements: tuple[Replacement, ...]
    crowd: int
    rules: Rulebook

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, schema: TableSchema, people: Ints, *, protect: bool = True, secret: bytes = b""
    ) -> Self:
        crowd = CROWD if protect else 1
        if headcount(people) < crowd:
            raise InputError(
                f"Table {schema.name!r} has {len(frame)} rows to learn from, which is too few: "
                f"every value that is learnt must be shared by {crowd} people."
            )
        learnt: list[ColumnCodec] = []
        gaps, replacements = [], []
        n_places = sum(bool(headings.PLACE.search(headings.words(name))) for name in schema.names)
        for column in schema.columns:
            series = frame[column.name]
            null = series.isna()
            if not column.kind.is_learnt:
                replacements.append(Replacement.fit(series, column, schema, people))
                if null.any():
                    gaps.append(
                        LabelCodec.fit(column.name, null, people, crowd=min(crowd, headcount(people) // 2 or 1))
                    )
            elif column.kind is Kind.LABEL or headcount(people[~null.to_numpy()]) < crowd:
                learnt.append(
                    LabelCodec.fit(
                        column.name,
                        series,
                        people,
                        crowd=crowd,
                        secret=secret,
                        limits=column.limits,
                        is_only_place=n_places < 2,
                    )
                )
            else:
                learnt.append(NumberCodec.fit(column.name, series, people, crowd=crowd))
        source = Encoded((*learnt, *gaps), len(learnt), _encode(frame, learnt, gaps).T, people, crowd)
        rules = Rulebook.fit(schema, find(frame, source, schema.rules) if schema.finds_rules else (), source)
        return cls(schema, tuple(learnt), tuple(gaps), tuple(replacements), crowd, rules)

    @property
    def features(self) -> tuple[ColumnCodec, ...]:
        """The columns of the matrix that a generator sees."""
        return self.learnt + self.gaps + self.rules.helpers

    @property
    def replaced(self) -> dict[Name, Replacement]:
        names = [column.name for column in self.schema.columns if not column.kind.is_learnt]
        return dict(zip(names, self.replacements, strict=True))

    def encode(self, frame: pd.DataFrame) -> Floats:
        """The learnt columns, unprotected: -1 for a label that was not kept, NaN for a null number."""
        return _encode(frame, self.learnt, ())

    def encode_features(self, frame: pd.DataFrame) -> Floats:
        """As `encode`, with rare postcodes borrowed, and the gaps and the rules' helpers after the learnt columns."""
        values = _encode(frame, self.learnt, self.gaps)
        for place, codec in enumerate(self.learnt):
            if isinstance(codec, LabelCodec) and codec.borrows:
                values[:, place] = codec.borrowed(frame[codec.name])
        return _matrix([*values.T, *self.rules.measure(values)], len(frame))

    def protect(self, matrix: Floats, rng: np.random.Generator) -> Floats:
        """Redraw or merge rare labels and clip numbers, in a matrix from `encode` or `encode_features`."""
        columns = zip(self.features, matrix.T, strict=False)
        return _matrix([codec.protect(values, rng) for codec, values in columns], len(matrix))

    def breaches(self, frame: pd.DataFrame) -> dict[Rule, np.ndarray]:
        """For each declared rule, which rows break it. Real rows break no fixed combination, since they define it."""
        broken = {rule: np.zeros(len(frame), bool) for rule in self.schema.rules}
        columns = self.encode(frame).T if broken else np.empty((0, 0))
        broken |= {check.stated: check.broken(columns) for check in self.rules.checks if check.stated in broken}
        declared = (rule for rule in self.schema.rules if isinstance(rule, Parts))
        broken |= {rule: each.broken(columns) for rule, each in zip(declared, self.rules.calendars, strict=False)}
        for rule in (rule for rule in broken if isinstance(rule, NullTogether)):
            are_null = frame[[ref.column for ref in rule.refs]].isna()
            broken[rule] = (are_null.any(axis=1) & ~are_null.all(axis=1)).to_numpy()
        return broken

    def decode(self, matrix: Floats, *, seed: int = 0, first_row: int = 0) -> pd.DataFrame:
        """Typed rows with new keys and identifiers, which stay unique across the batches of one `seed`."""
        rows = range(first_row, first_row + len(matrix))
        rng = np.random.default_rng([seed, first_row])
        columns = {name: replacement.make(rows, rng, seed) for name, replacement in self.replaced.items()}
        for codec, values in zip(self.learnt + self.gaps, matrix.T, strict=False):
            decoded = codec.decode(values)
            columns[codec.name] = columns[codec.name].mask(decoded.to_numpy()) if codec.name in columns else decoded
        return pd.DataFrame({name: columns[name] for name in self.schema.names}, copy=False)


def _encode(frame: pd.DataFrame, learnt: Sequence[ColumnCodec], gaps: Sequence[LabelCodec]) -> Floats:
    nulls = [codec.encode(frame[codec.name].isna()) for codec in gaps]
    return _matrix([*(codec.encode(frame[codec.name]) for codec in learnt), *nulls], len(frame))


def _matrix(columns: list[Floats], n_rows: int) -> Floats:
    return np.array(columns, dtype=np.float64).reshape(len(columns), n_rows).T
