"""The codec of a numeric or temporal column: its precision, its nulls, and bounds that are nobody's own value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables import dtypes
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount, holders
from rowloom.tables.scales import Scale
from rowloom.tables.schema import Name
from rowloom.tables.spellings.text_column import TextColumn
from rowloom.tables.storage import stored


@stored("number-codec")
@dataclass(frozen=True, eq=False)
class NumberCodec:
    """`low` and `high` bound the encoded values.

    `anchors` are common values that the scale alone would not give back exactly, such as the last microsecond of
    9999, infinity, or a third among whole numbers. `text` is set where the column holds its values as text.
    """

    name: Name
    scale: Scale
    low: float
    high: float
    nullable: bool
    anchors: pd.Series
    treatment: str
    text: TextColumn | None

    @classmethod
    def fit(cls, name: Name, series: pd.Series, people: Ints, *, crowd: int) -> Self:
        """At least `crowd` people must have a value."""
        if text := TextColumn.find(series):
            series = text.parse(series)
        scale = Scale.fit(name, series, people, crowd)
        x = scale.encode(name, series)
        known = np.flatnonzero(~np.isnan(x))
        values, first, codes = np.unique(x[known], return_index=True, return_inverse=True)
        is_common = holders(codes, people[known], len(values)) >= crowd
        common = dtypes.to_arrow(series).take(known[first[is_common]])
        # Values that one float cannot tell apart may hide a rare one among them, so holders are counted again.
        exact = pd.factorize(series)[0][known]
        is_shared = holders(exact, people[known], exact.max() + 1)[exact[first[is_common]]] >= crowd
        anchors = common.filter(is_shared & (_objects(scale.decode(values[is_common])) != _objects(common)))
        if crowd == 1:
            low, high = values[0], values[-1]
        else:
            low = _lower_bound(x[known], people[known], values, is_common, scale.snap, crowd)
            high = -_lower_bound(
                -x[known], people[known], -values[::-1], is_common[::-1], lambda v: -scale.snap(-v), crowd
            )
            low, high = (low, high) if low <= high else 2 * [scale.snap(np.array([(low + high) / 2]))[0]]
        nullable = headcount(people[np.isnan(x)]) >= crowd
        notes = {
            "Extremes were clipped.": low > values[0] or high < values[-1],
            "Rare nulls were filled in.": not nullable and len(known) < len(x),
        }
        treatment = " ".join(note for note, applies in notes.items() if applies)
        return cls(name, scale, float(low), float(high), nullable, dtypes.restore(anchors, "arrow"), treatment, text)

    @property
    def n_labels(self) -> int:
        return 0

    @property
    def room(self) -> tuple[float, float]:
        """The least and the greatest value that can be decoded."""
        least, most = self.scale.room
        return min(least, self.low), max(most, self.high)

    @property
    def reach(self) -> tuple[float, float]:
        """Where a value that a rule derives may lie: beyond the bounds, but of the usual sign."""
        return self.room[0] if self.low < 0 or self.scale.is_moment else 0, self.room[1]

    def settle(self, values: Floats) -> Floats:
        """The values that decoding gives for these."""
        return np.where(np.isin(values, self._anchored), values, self.scale.snap(values))

    def encode(self, series: pd.Series) -> Floats:
        return self.scale.encode(self.name, self.text.parse(series) if self.text else series)

    def is_null(self, values: Floats) -> np.ndarray:
        return np.isnan(values)

    def protect(self, values: Floats, rng: np.random.Generator) -> Floats:
        values, null = np.clip(values, self.low, self.high), np.isnan(values)
        if null.any() and not self.nullable:
            known = [self.low, self.high] if null.all() else values[~null]
            values[null] = self.scale.snap(np.quantile(known, rng.random(null.sum())))
        return values

    def decode(self, values: Floats) -> pd.Series:
        typed = self._typed(values)
        return self.text.write(typed) if self.text else typed

    @cached_property
    def _anchored(self) -> Floats:
        return self.encode(self.anchors)

    def _typed(self, values: Floats) -> pd.Series:
        if self.anchors.empty:
            return dtypes.restore(self.scale.decode(values), self.scale.backing)
        anchor = pd.Index(self._anchored).get_indexer(values)
        choices = pa.concat_arrays([dtypes.to_arrow(self.anchors), self.scale.decode(values)])
        chosen = np.where(anchor < 0, len(self.anchors) + np.arange(len(values)), anchor)
        return dtypes.restore(choices.take(chosen), self.scale.backing)


def _objects(values: pa.Array) -> np.ndarray:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def _lower_bound(
    x: Floats, people: Ints, values: Floats, is_common: np.ndarray, snap: Callable[[Floats], Floats], crowd: int
) -> float:
    """The value of the `crowd`th lowest person if it is common, or else a rounded one a little inside it.

    `values` are the distinct values of `x`, in order.
    """
    lowest = np.full(people.max() + 1, np.inf)
    np.minimum.at(lowest, people, x)
    edge = np.partition(lowest, crowd - 1)[crowd - 1]
    at = int(np.searchsorted(values, edge))
    if is_common[at]:
        return float(edge)
    # The search may pass a few more rare values, but never a common one.
    near = slice(at, at + crowd // 2 + 1)
    limit = values[near][is_common[near]].min(initial=values[near][-1])
    width = (limit - edge) or (edge - values[0]) / 10 or abs(edge) or 1
    unit = 10.0 ** np.floor(np.log10(width / 5))
    candidates = snap((np.floor(edge / unit) + np.arange(1, 51)) * unit)
    candidates = np.append(candidates[(candidates > edge) & (candidates < edge + width)], edge + width)
    unheld = candidates[~np.isin(candidates, values[~is_common])]
    # On a grid where somebody holds every point, a point says nothing of who is the most extreme.
    return float(unheld[0] if len(unheld) else snap(candidates)[0])
