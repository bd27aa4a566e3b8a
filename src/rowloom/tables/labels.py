"""The codec of a categorical column. Null is one more label, and rare labels are never kept."""

import hmac
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import dtypes
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.cells import comparable
from rowloom.tables.crowds import holders
from rowloom.tables.identifiers import headings
from rowloom.tables.schema import Limits, Name
from rowloom.tables.storage import stored

OTHER = "(other)"
REDRAWN_SHARE = 0.02
"""Rare labels are redrawn from the common ones up to this share of rows. Beyond it that would distort them."""
THRESHOLD_SPREAD = 5
MAX_SCALE_LEVELS = 20
_NO_LIMITS = Limits()


@stored("label-codec")
@dataclass(frozen=True, eq=False)
class LabelCodec:
    """Code `i` stands for `labels[i]`. Rare labels become the code `other` or, where that is None, are redrawn.

    Where the column `borrows`, they are postcodes, and become the nearest common one.
    """

    name: Name
    labels: pd.Series
    shares: Floats
    other: int | None
    treatment: str
    borrows: bool

    @classmethod
    def fit(
        cls,
        name: Name,
        series: pd.Series,
        people: Ints,
        *,
        crowd: int,
        secret: bytes = b"",
        limits: Limits = _NO_LIMITS,
        is_only_place: bool = False,
    ) -> Self:
        """`is_only_place` says that no other column names a place, which a borrowed postcode could contradict."""
        codes, _ = pd.factorize(comparable(series), use_na_sentinel=False)
        rows = np.bincount(codes)
        distinct = series.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        common = _is_common(name, distinct, holders(codes, people, len(rows)), crowd, secret)
        # Sorted by text, so that the codes say nothing of the order of the rows.
        kept = comparable(distinct[common]).astype(str).sort_values(kind="stable").index
        labels, counts = distinct[kept].reset_index(drop=True), rows[kept].astype(float)
        if crowd > 1 and isinstance(labels.dtype, pd.CategoricalDtype) and not _is_scale(labels.dtype):
            labels = labels.cat.remove_unused_categories()
        other, n_rare = None, len(series) - counts.sum()
        treatment = "Rare labels were redrawn from the common ones." if n_rare else ""
        stand_ins = _stand_ins(name, distinct, limits)
        if borrows := bool(0 in stand_ins and is_only_place and 0 < n_rare <= series.count() / 2):
            treatment = "Rare postcodes became the nearest common one."
        elif n_rare >= REDRAWN_SHARE * len(series) and stand_ins:
            labels, other = _with_other(labels, stand_ins[0])
            counts = np.pad(counts, (0, len(labels) - len(counts)))
            counts[other] += n_rare
            treatment = f"Rare labels became {'null' if stand_ins[0] is None else stand_ins[0]}."
        if labels.empty:
            raise InputError(f"Column {name!r}: no value is shared by {crowd} people, and it cannot be null.")
        try:
            dtypes.to_arrow(labels)
        except pa.ArrowException:
            raise InputError(f"Column {name!r} mixes types, such as text and numbers. Convert it to one.") from None
        return cls(name, labels, counts / counts.sum(), other, treatment, borrows)

    @property
    def n_labels(self) -> int:
        return len(self.labels)

    def encode(self, series: pd.Series) -> Floats:
        """Codes, with -1 for a label that was not kept."""
        codes, distinct = pd.factorize(comparable(series))
        labels = pd.Index(comparable(self.labels).astype(object), dtype=object)
        lookup = labels.get_indexer(pd.Index(distinct, dtype=object))
        null = np.flatnonzero(self.labels.isna())
        return np.append(lookup, null[0] if len(null) else -1)[codes].astype(np.float64)

    def borrowed(self, series: pd.Series) -> Floats:
        """The code of the nearest label."""
        numbers, x = (cells.to_numpy(np.float64, na_value=np.nan) for cells in (self.labels, series))
        order = np.argsort(numbers)[: self.labels.count()]
        borders = numbers[order[:-1]] / 2 + numbers[order[1:]] / 2
        return np.where(np.isnan(x), self.encode(series), order[np.searchsorted(borders, x)])

    def is_null(self, values: Floats) -> np.ndarray:
        return np.isin(values, np.flatnonzero(self.labels.isna()))

    def protect(self, values: Floats, rng: np.random.Generator) -> Floats:
        values, rare = values.copy(), values < 0
        values[rare] = rng.choice(self.n_labels, rare.sum(), p=self.shares) if self.other is None else self.other
        return values

    def decode(self, values: Floats) -> pd.Series:
        return pd.Series(self.labels.array.take(values.astype(np.intp)), dtype=self.labels.dtype)


def _is_common(name: Name, labels: pd.Series, held: Ints, crowd: int, secret: bytes) -> np.ndarray:
    """With a secret, each label needs 0 to 4 holders more, so its first appearance does not date its tenth holder."""
    needed = np.full(len(held), crowd)
    if secret:
        for i in np.flatnonzero((held >= crowd) & (held < crowd + THRESHOLD_SPREAD)):
            needed[i] += hmac.digest(secret, f"{name}\0{labels[i]}".encode(), "sha256")[0] % THRESHOLD_SPREAD
    return held >= needed


def _is_scale(dtype: pd.CategoricalDtype) -> bool:
    """Whether the levels were written down as a scale, and so say nothing of who holds them.

    Levels that pandas gathered from the cells are sorted, and then only single letters or digits are safe to keep.
    """
    levels = dtype.categories
    is_written = not levels.is_monotonic_increasing or all(len(str(level)) == 1 for level in levels)
    return bool(dtype.ordered and len(levels) <= MAX_SCALE_LEVELS and is_written)


def _stand_ins(name: Name, labels: pd.Series, limits: Limits) -> list[str | int | None]:
    """What may stand for the rare labels, the best first."""
    held = pd.api.types.infer_dtype(labels.dropna().astype(object))
    is_postcode = held in ("integer", "floating") and headings.POSTCODE.search(headings.words(name))
    has_null = not (isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biu")
    fits = {
        OTHER: held == "string" and not limits.closed and (limits.width or len(OTHER)) >= len(OTHER),
        None: has_null and not limits.required,
        0: is_postcode and not limits.closed,
        "-": held == "string" and not limits.closed,
    }
    return [stand_in for stand_in, is_fit in fits.items() if is_fit]


def _with_other(labels: pd.Series, stand_in: str | int | None) -> tuple[pd.Series, int]:
    """`labels` with the stand-in, and its code."""
    present = np.flatnonzero(labels.isna() if stand_in is None else labels.isin([stand_in]))
    if len(present):
        return labels, int(present[0])
    if isinstance(labels.dtype, pd.CategoricalDtype) and stand_in not in (None, *labels.cat.categories):
        labels = labels.cat.add_categories(stand_in)
    return pd.concat([labels, pd.Series([stand_in], dtype=labels.dtype)], ignore_index=True), len(labels)
