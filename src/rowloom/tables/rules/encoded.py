"""The two forms in which rules meet rows: the source's when they are fitted, and a generator's when they are applied.

Both hold encoded values as (n_columns, n_rows), and know a column by its place in the codec's features.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.schema import CROWD, Name

PROBE_ROWS = 20_000

Ranges = Mapping[int, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Encoded:
    """Real rows, unprotected. `codecs` are the `n_learnt` learnt columns', then those of replaced columns' nulls."""

    codecs: tuple[LabelCodec | NumberCodec, ...]
    n_learnt: int
    columns: Floats
    people: Ints
    crowd: int

    @cached_property
    def places(self) -> dict[Name, int]:
        return {codec.name: place for place, codec in enumerate(self.codecs)}

    @cached_property
    def numbers(self) -> dict[int, NumberCodec]:
        return {place: codec for place, codec in enumerate(self.codecs) if isinstance(codec, NumberCodec)}

    @property
    def thinned(self) -> Self:
        """Enough rows to judge the columns' shapes by."""
        return self.take(slice(None, None, len(self.people) // PROBE_ROWS + 1))

    @property
    def probe(self) -> Floats:
        return self.thinned.columns

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, columns=self.columns[:, rows], people=self.people[rows])

    def helper(self, name: str, values: Floats) -> NumberCodec:
        """The codec of one more column for the generator to learn. Protection fills in its nulls."""
        known = ~np.isnan(values)
        return NumberCodec.fit(name, pd.Series(values[known]), self.people[known], crowd=self.crowd)


@dataclass(eq=False)
class Draft:
    """Generated rows on their way to obeying the rules. `settled` columns may no longer change.

    `luck` is two uniform numbers for each row, shared by its columns so that equal values tend to move alike.
    """

    columns: Floats
    numbers: Mapping[int, NumberCodec]
    settled: set[int]
    ranges: Ranges
    rng: np.random.Generator
    luck: Floats = field(init=False)

    def __post_init__(self) -> None:
        self.luck = self.rng.random((2, self.columns.shape[1]))


def spread(values: Floats) -> float:
    """The width of the middle four fifths of the values that are not null. Infinite if those are few."""
    known = values[~np.isnan(values)]
    return float(np.ptp(np.quantile(known, [0.1, 0.9]))) if len(known) >= CROWD else np.inf
