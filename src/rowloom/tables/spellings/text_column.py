"""A DataFrame's column of dates or measures that are held as text, as `pandas.read_csv` leaves them."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import dtypes
from rowloom.tables.cells import as_arrow
from rowloom.tables.spellings.columns import Spelling, parse, spell_out
from rowloom.tables.storage import stored


@stored("text-column")
@dataclass(frozen=True, eq=False)
class TextColumn:
    """`like` is an empty column of the source's dtype."""

    spelling: Spelling
    like: pd.Series

    @classmethod
    def find(cls, series: pd.Series) -> Self | None:
        """None unless `series` is text whose spelling is beyond doubt."""
        if not _is_text(series):
            return None
        try:
            spelt = spell_out("", {"": as_arrow(series)}, {})
        except InputError:
            return None  # A DataFrame has no setting that could say whether the day or the month comes first.
        return cls(spelt[""][0], pd.Series([], dtype=series.dtype)) if spelt else None

    def parse(self, series: pd.Series) -> pd.Series:
        """Values that are typed already pass through."""
        if not _is_text(series):
            return series
        return dtypes.restore(parse(as_arrow(series), self.spelling), "arrow")

    def write(self, series: pd.Series) -> pd.Series:
        texts = self.spelling.write(dtypes.to_arrow(series)).cast(pa.string())
        return dtypes.restore(texts, dtypes.backing(self.like)).astype(self.like.dtype)


def _is_text(series: pd.Series) -> bool:
    return bool(pd.api.types.infer_dtype(series) == "string")
