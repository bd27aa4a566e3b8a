"""Any generator as a model of some columns given others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.cascade.model import Cascade
from rowloom.generators.interface import Effort, Rows, Sampler
from rowloom.generators.marginal import Marginal
from rowloom.generators.registry import find
from rowloom.generators.runner import Runner
from rowloom.generators.training import lesson
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.codec import ColumnCodec
from rowloom.tables.crowds import headcount
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.schema import CROWD
from rowloom.tables.storage import stored

Columns = Mapping[str, pd.Series]
"""What is known of each row before it is drawn. A column of the category dtype holds labels."""

BATCH_ROWS = 2**15


@dataclass(frozen=True)
class Work:
    """How to fit. `secret` keys the thresholds for rare labels."""

    generator: str
    effort: Effort
    runner: Runner
    secret: bytes
    rng: np.random.Generator

    def seed(self) -> int:
        return int(self.rng.integers(2**63))


@stored("context")
@dataclass(frozen=True, eq=False)
class Context:
    """Protects and encodes `Columns`. Those in which a crowd can see no difference are left out."""

    codecs: tuple[ColumnCodec, ...]

    @classmethod
    def fit(cls, columns: Columns, people: Ints, secret: bytes) -> Self:
        codecs: list[ColumnCodec] = []
        for name, series in columns.items():
            if headcount(people[series.notna().to_numpy()]) < CROWD:
                continue
            if series.dtype != "category":
                number = NumberCodec.fit(name, series, people, crowd=CROWD)
                codecs += [number] * (number.low < number.high or number.nullable)
                continue
            try:
                label = LabelCodec.fit(name, series, people, crowd=CROWD, secret=secret)
            except InputError:
                continue
            codecs += [label] * (label.n_labels > 1)
        return cls(tuple(codecs))

    def encode(self, columns: Columns, n_rows: int, rng: np.random.Generator) -> Floats:
        values = np.empty((len(self.codecs), n_rows))
        for codec, out in zip(self.codecs, values, strict=True):
            series = columns.get(str(codec.name))
            # Families of one have no places to tell of.
            absent = np.full(n_rows, codec.low if isinstance(codec, NumberCodec) else 0)
            out[:] = codec.protect(absent if series is None else codec.encode(series), rng)
        return values.T


@stored("follower")
@dataclass(frozen=True, eq=False)
class Follower:
    """The cascade follows given columns by design. The others fill in the rest as they would impute them.

    Imputing never gives a null, so they learn the nulls of the numbers `flagged` as labels, in further columns.
    """

    sampler: Sampler | None
    drawn: Ints
    flagged: Ints

    @classmethod
    def fit(cls, values: Floats, marginals: Sequence[Marginal], drawn: Ints, people: Ints, work: Work) -> Self:
        flagged, marginals = np.empty(0, np.int64), list(marginals)
        if not len(drawn):
            return cls(None, drawn, flagged)
        given = tuple(np.setdiff1d(np.arange(len(marginals)), drawn).tolist())
        if work.generator != "cascade":
            flagged, values = drawn[np.isnan(values[:, drawn]).any(axis=0)], values.copy()
            flags = np.isnan(values[:, flagged])
            for column, is_null in zip(flagged, flags.T, strict=True):
                values[is_null, column] = work.rng.choice(values[~is_null, column], is_null.sum())
                marginals[column] = _never_null(marginals[column], values[:, column])
            marginals = [replace(m, is_null=np.zeros(len(m), bool)) if m.is_label else m for m in marginals]
            marginals += [Marginal.of_labels(flag, np.zeros(2, bool)) for flag in flags.T]
            values = np.hstack([values, flags])
        rows = lesson(Rows(values, people, tuple(marginals), CROWD, given), work.effort, work.rng)
        sampler = find(work.generator).fit(rows, effort=work.effort, seed=work.seed(), runner=work.runner)
        return cls(sampler, drawn, flagged)

    def draw(self, values: Floats, rng: np.random.Generator) -> Floats:
        """`values`, of which there is at least one row, with a draw in each of the columns `drawn`."""
        parts = np.array_split(values, len(values) // BATCH_ROWS + 1)
        return np.vstack([self._draw(part, rng) for part in parts])

    def _draw(self, values: Floats, rng: np.random.Generator) -> Floats:
        if self.sampler is None:
            return values
        if isinstance(self.sampler, Cascade):
            return self.sampler.follow(values, rng)
        width = values.shape[1]
        padded, missing = np.pad(values, [(0, 0), (0, len(self.flagged))]), np.ones(width + len(self.flagged), bool)
        missing[:width] = np.isin(np.arange(width), self.drawn)
        (filled,) = self.sampler.complete(padded, np.tile(missing, (len(values), 1)), 1, rng)
        filled[:, self.flagged] = np.where(filled[:, width:] > 0, np.nan, filled[:, self.flagged])
        return filled[:, :width]


def _never_null(marginal: Marginal, values: Floats) -> Marginal:
    low, high = marginal.low[:-1], marginal.high[:-1]
    counts = np.bincount(marginal.locate(values), minlength=len(low)).astype(np.float64)
    return replace(marginal, low=low, high=high, counts=counts, is_null=marginal.is_null[:-1])
