"""Whether a table has moved away from what its model learnt, in one column or in a pair of them.

Real rows are counted in bins that are cut from the published ones, so a profile holds no real value. Dates are left
out, as they advance by themselves.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from rowloom.expectations.arrays import Floats, Ints
from rowloom.tables import arrow_types
from rowloom.tables.cells import as_arrow, row_hashes
from rowloom.tables.schema import Kind, TableSchema

LIMIT = 0.05
"""The share of rows that must have moved to other bins, so a change to fewer rows than this is never drift."""
ALPHA = 1e-4
"""The chance that a table of fresh people from the same population counts as drifted."""
BINS, COARSE_BINS, PAIRED_COLUMNS = 20, 4, 20


@dataclass(frozen=True)
class Bins:
    """Numbers are cut at `edges`. `labels` are hashes of the commonest ones, and all others share a bin."""

    edges: tuple[float, ...] = ()
    labels: tuple[int, ...] = ()

    @classmethod
    def of(cls, published: pd.Series, kind: Kind) -> Self:
        present = published.dropna()
        if kind is Kind.LABEL or present.empty:
            return cls(labels=tuple(pd.Series(row_hashes([present], len(present))).value_counts().index[: BINS - 1]))
        finite = np.nan_to_num(_numbers(present))
        return cls(edges=tuple(np.quantile(finite, np.arange(1, BINS) / BINS, method="lower")))

    def locate(self, cells: pd.Series) -> tuple[Ints, Ints]:
        """Each cell's bin and its coarse bin. Nulls have the last of each."""
        if self.edges:
            fine = np.searchsorted(self.edges, _numbers(cells))
            coarse = fine * COARSE_BINS // BINS
        else:
            fine = pd.Index(self.labels, np.uint64).get_indexer(row_hashes([cells], len(cells))) % BINS
            coarse = np.minimum(fine, COARSE_BINS - 1)
        is_null = cells.isna().to_numpy()
        return np.where(is_null, BINS, fine), np.where(is_null, COARSE_BINS, coarse)


@dataclass(frozen=True)
class Profile:
    """`shares` has those of each column's bins, and then those of each pair's."""

    bins: dict[str, Bins]
    shares: list[list[float]]
    rows_a_person: float
    people: int

    @classmethod
    def of(cls, real: pd.DataFrame, published: pd.DataFrame, schema: TableSchema, people: int) -> Self:
        kinds = {c.name: c.kind for c in schema.columns if c.kind in (Kind.LABEL, Kind.NUMBER) and c.name in published}
        bins = {str(name): Bins.of(published[name], kind) for name, kind in kinds.items()}
        return cls(bins, [shares.round(4).tolist() for _, shares in _shares(bins, real)], len(real) / people, people)

    def drifted(self, today: pd.DataFrame) -> list[tuple[str, ...]]:
        """The columns that have drifted or, if none has, the pairs."""
        weight = 1 / (1 / self.people + self.rows_a_person / len(today))
        found = [
            names
            for (names, now), before in zip(_shares(self.bins, today), map(np.array, self.shares), strict=True)
            if np.abs(now - before).sum() / 2 > LIMIT and _chance(before, now, weight) < ALPHA / len(self.shares)
        ]
        return [names for names in found if len(names) == 1] or found


def _numbers(cells: pd.Series) -> Floats:
    values = as_arrow(cells)
    if pa.types.is_temporal(values.type):
        values = arrow_types.ticks(values)
    return pc.cast(values, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _shares(bins: dict[str, Bins], frame: pd.DataFrame) -> Iterator[tuple[tuple[str, ...], Floats]]:
    coarse, width = {}, COARSE_BINS + 1
    for name, each in bins.items():
        fine, coarse[name] = each.locate(frame[name])
        yield (name,), np.bincount(fine, minlength=BINS + 1) / len(frame)
    for a, b in combinations(list(bins)[:PAIRED_COLUMNS], 2):
        yield (a, b), np.bincount(coarse[a] * width + coarse[b], minlength=width**2) / len(frame)


def _chance(before: Floats, now: Floats, weight: float) -> float:
    """Of so large a gap between two samples of one population, by the χ² test. People count, not rows."""
    used = (mean := (before + now) / 2) > 0
    return float(special.chdtrc(used.sum() - 1, weight * ((before - now)[used] ** 2 / mean[used]).sum()))
