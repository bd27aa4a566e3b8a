"""Columns that are null together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rowloom.tables.arrays import Floats, Mask
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.encoded import Draft, Encoded
from rowloom.tables.schema import Name
from rowloom.tables.storage import stored


@stored("rule-nulls")
@dataclass(frozen=True, eq=False)
class Nulls:
    """For each of `places`, `nulls` has its encoded null and `fillers` some value that is not null.

    `always` is True or False where protection left one of the columns only nulls, or none.
    """

    places: tuple[int, ...]
    nulls: Floats
    fillers: Floats
    always: bool | None

    @classmethod
    def fit(cls, names: Sequence[Name], source: Encoded) -> Self:
        # Numbers come first and lead, since a label's null may also stand for its rare values.
        places = sorted((source.places[n] for n in names if n in source.places), key=lambda p: p not in source.numbers)
        nulls, fillers, always = [], [], None if len(places) == len(names) else False
        for place in places:
            codec = source.codecs[place]
            if isinstance(codec, NumberCodec):
                null, values = [np.nan] * codec.nullable, [codec.low]
            else:
                is_null = (codec.labels.isna() if place < source.n_learnt else codec.labels).to_numpy(bool)
                null, values = ([*map(float, np.flatnonzero(mask))] for mask in (is_null, ~is_null))
            always = always if null and values else bool(null)
            nulls.append(null[0] if null else np.nan)
            fillers.append(values[0] if values else null[0])
        return cls(tuple(places), np.array(nulls, np.float64), np.array(fillers, np.float64), always)

    def are_null(self, columns: Floats) -> Mask:
        values = columns[list(self.places)]
        return np.isnan(values) | (values == self.nulls[:, None])

    def broken(self, columns: Floats) -> Mask:
        are_null = self.are_null(columns)
        return (are_null != (are_null[:1] if self.always is None else self.always)).any(axis=0)

    def mend(self, draft: Draft) -> None:
        """The columns follow one of them. A value that is lacking is taken from another row."""
        are_null = self.are_null(draft.columns)
        is_given = [place in draft.settled or place in draft.ranges for place in self.places]
        wanted = are_null[np.argmax(is_given)] if self.always is None else np.full(are_null.shape[1], self.always)
        for place, is_null, null, filler in zip(self.places, are_null, self.nulls, self.fillers, strict=True):
            if place not in draft.settled:
                x, lacking = draft.columns[place], is_null & ~wanted
                x[lacking] = draft.rng.choice([filler] if is_null.all() else x[~is_null], lacking.sum())
                x[wanted] = null
