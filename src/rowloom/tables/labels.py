"""The codec of a categorical column. Null is one more label, and rare labels are never kept."""

import hmac
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import dtypes
from rowloom.tables.crowds import Floats, Ints, holders
from rowloom.tables.schema import Name
from rowloom.tables.storage import stored

OTHER = "(other)"
REDRAWN_SHARE = 0.02
"""Rare labels are redrawn from the common ones up to this share of rows. Beyond it that would distort them."""
THRESHOLD_SPREAD = 5


@stored("label-codec")
@dataclass(frozen=True, eq=False)
class LabelCodec:
    """Code `i` stands for `labels[i]`. Rare labels become the code `other` or, where that is None, are redrawn."""

    name: Name
    labels: pd.Series
    shares: Floats
    other: int | None
    treatment: str

    @classmethod
    def fit(cls, name: Name, series: pd.Series, people: Ints, *, crowd: int, secret: bytes = b"") -> Self:
        codes, _ = pd.factorize(series, use_na_sentinel=False)
        rows = np.bincount(codes)
        distinct = series.iloc[np.unique(codes, return_index=True)[1]].reset_index(drop=True)
        common = _is_common(name, distinct, holders(codes, people, len(rows)), crowd, secret)
        # Sorted by text, so that the codes say nothing of the order of the rows.
        kept = distinct[common].astype(str).sort_values(kind="stable").index
        labels, counts = distinct[kept].reset_index(drop=True), rows[kept].astype(float)
        if crowd > 1 and isinstance(labels.dtype, pd.CategoricalDtype):
            labels = labels.cat.remove_unused_categories()
        other, n_rare = None, len(series) - counts.sum()
        treatment = "Rare labels were redrawn from the common ones." if n_rare else ""
        if n_rare >= REDRAWN_SHARE * len(series):
            is_text = pd.api.types.infer_dtype(distinct.dropna().astype(object)) == "string"
            labels, other = _with_other(labels, is_text)
            if other is not None:
                counts = np.pad(counts, (0, len(labels) - len(counts)))
                counts[other] += n_rare
                treatment = f"Rare labels became {OTHER if is_text else 'null'}."
        if labels.empty:
            raise InputError(f"Column {name!r}: no value is shared by {crowd} people, and its type has no null.")
        try:
            dtypes.to_arrow(labels)
        except pa.ArrowException:
            raise InputError(f"Column {name!r} mixes types, such as text and numbers. Convert it to one.") from None
        return cls(name, labels, counts / counts.sum(), other, treatment)

    @property
    def n_labels(self) -> int:
        return len(self.labels)

    def encode(self, series: pd.Series) -> Floats:
        """Codes, with -1 for a label that was not kept."""
        codes, distinct = pd.factorize(series)
        lookup = pd.Index(self.labels.astype(object), dtype=object).get_indexer(pd.Index(distinct, dtype=object))
        null = np.flatnonzero(self.labels.isna())
        return np.append(lookup, null[0] if len(null) else -1)[codes].astype(np.float64)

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


def _with_other(labels: pd.Series, is_text: bool) -> tuple[pd.Series, int | None]:
    """`labels` with a stand-in for the rare ones, and its code: None where the type has neither text nor null."""
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biu":
        return labels, None
    present = np.flatnonzero(labels.isin([OTHER]) if is_text else labels.isna())
    if len(present):
        return labels, int(present[0])
    if is_text and isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.cat.add_categories(OTHER)
    other = pd.Series([OTHER if is_text else None], dtype=labels.dtype)
    return pd.concat([labels, other], ignore_index=True), len(labels)
