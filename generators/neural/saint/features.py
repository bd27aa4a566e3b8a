"""A predictor's view of a DataFrame: numbers, dates and labels, any of them with nulls."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rowloom.errors import InputError
from rowloom.generators.marginal import Marginal
from rowloom.generators.neural.saint.reader import Reader, masked
from rowloom.tables.arrays import Floats

KINDS = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "numbers"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "dates"),
    **dict.fromkeys(["timedelta64", "timedelta"], "durations"),
}
"""By pandas' name for what a column holds. Anything else is a label."""


@dataclass(frozen=True, eq=False)
class Feature:
    """`holds` is a column's kind or its labels. A label or a null that training never met is read as masked."""

    holds: str | pd.Index
    reader: Reader

    @classmethod
    def of(cls, series: pd.Series) -> Self:
        if series.notna().any() and (kind := KINDS.get(pd.api.types.infer_dtype(series))):
            people = np.arange(len(series))
            return cls(kind, Reader(Marginal.of_numbers(_floats(series, kind), people, spacing=0, phase=0, crowd=1)))
        labels = pd.Index(series.dropna().astype(object).unique(), dtype=object)
        is_null = np.arange(len(labels) + series.hasnans) == len(labels)
        return cls(labels, Reader(Marginal.of_labels(_codes(series, labels), is_null)))

    def read(self, series: pd.Series) -> Tensor:
        marginal = self.reader.marginal
        values = _floats(series, self.holds) if isinstance(self.holds, str) else _codes(series, self.holds)
        is_new = (marginal.is_label & (values < 0)) | (series.isna().to_numpy() & ~marginal.is_null.any())
        return masked(self.reader.read(np.where(is_new, 0, marginal.locate(values)), values), torch.tensor(is_new))


def read(features: list[Feature], frame: pd.DataFrame) -> Tensor:
    return torch.stack([feature.read(frame.iloc[:, i]) for i, feature in enumerate(features)], 1)


def _codes(series: pd.Series, labels: pd.Index) -> Floats:
    return np.where(series.isna(), len(labels), labels.get_indexer(series.astype(object))).astype(np.float64)


def _floats(series: pd.Series, kind: str) -> Floats:
    if series.isna().all():
        return np.full(len(series), np.nan)
    if KINDS.get(pd.api.types.infer_dtype(series)) != kind:
        raise InputError(f"Column {series.name!r} held {kind} in training, and now has the type {series.dtype}.")
    if kind == "dates":
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if kind != "numbers":
        series = pd.to_timedelta(series).dt.total_seconds()
    if np.isinf(values := series.to_numpy(np.float64, na_value=np.nan)).any():
        raise InputError(f"Column {series.name!r} holds an infinite number. Replace it, with a null if need be.")
    return values
