"""How closely single columns and pairs of columns match. Tables are encoded matrices, with NaN for a null number."""

import itertools

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats, Ints
from rowloom.tables.arrays import Mask

BINS = 10


def shape_errors(real: Floats, synthetic: Floats, is_label: Mask) -> Floats:
    """For each column, from 0 to 1: total variation for labels, and Kolmogorov–Smirnov with nulls first for numbers."""
    errors = []
    for a, b, label in zip(real.T, synthetic.T, is_label, strict=True):
        values, codes = np.unique(np.nan_to_num(np.concatenate([a, b]), nan=-np.inf), return_inverse=True)
        gaps = _shares(codes[: len(a)], len(values)) - _shares(codes[len(a) :], len(values))
        errors.append(np.abs(gaps).sum() / 2 if label else np.abs(gaps.cumsum()).max())
    return np.array(errors)


def pair_errors(real: Floats, synthetic: Floats, is_label: Mask) -> tuple[Floats, Floats]:
    """Two symmetric matrices: Trend's error for each pair, and the synthetic association minus the real one.

    Trend's error is half the gap in Pearson's r for two numbers, and NaN where the real r does not exist. Otherwise
    it is the total variation of the pair's contingency table, with numbers in ten bins of equal width.
    Association is Pearson's r for two numbers, Cramér's V for two labels, and the correlation ratio for one of each.
    """
    errors, gaps = np.full((2, len(is_label), len(is_label)), np.nan)
    numbers = np.ix_(~is_label, ~is_label)
    r_real, r_synthetic = (pd.DataFrame(table[:, ~is_label]).corr().to_numpy() for table in (real, synthetic))
    errors[numbers] = np.abs(np.nan_to_num(r_synthetic) - r_real) / 2
    gaps[numbers] = np.nan_to_num(r_synthetic) - np.nan_to_num(r_real)

    columns = [_Column(a, b, label) for a, b, label in zip(real.T, synthetic.T, is_label, strict=True)]
    for i, j in itertools.combinations(np.argsort(~is_label, kind="stable"), 2):
        if is_label[i]:
            errors[i, j], gaps[i, j] = errors[j, i], gaps[j, i] = _compare(columns[i], columns[j])
    np.fill_diagonal(errors, np.nan)
    np.fill_diagonal(gaps, 0)
    return errors, gaps


class _Column:
    """Each list holds the real side and then the synthetic side."""

    def __init__(self, real: Floats, synthetic: Floats, is_label: bool) -> None:
        self.is_label = is_label
        self.values = [np.ascontiguousarray(side) for side in (real, synthetic)]
        if is_label:
            self.cells = [side.astype(np.int64) + 1 for side in self.values]
        else:
            known = real[~np.isnan(real)]
            low, high = (known.min(), known.max()) if len(known) else (0, 1)
            edges = np.linspace(low - (low == high) / 2, high + (low == high) / 2, BINS + 1)[1:-1]
            self.cells = [np.where(np.isnan(side), BINS, np.digitize(side, edges)) for side in self.values]
        self.size = max(side.max() for side in self.cells) + 1
        self.shares = [_shares(side, self.size) for side in self.cells]


def _compare(label: _Column, other: _Column) -> tuple[float, float]:
    joint = [a * other.size + b for a, b in zip(label.cells, other.cells, strict=True)]
    if label.size * other.size <= len(joint[0]):
        cells = np.arange(label.size * other.size)
    else:
        cells, codes = np.unique(np.concatenate(joint), return_inverse=True)
        joint = np.split(codes, [len(joint[0])])
    tables = [_shares(side, len(cells)) for side in joint]
    real, synthetic = (
        _cramers_v(tables[side], *np.divmod(cells, other.size), label.shares[side], other.shares[side])
        if other.is_label
        else _correlation_ratio(label.cells[side], other.values[side])
        for side in (0, 1)
    )
    return float(np.abs(tables[0] - tables[1]).sum() / 2), synthetic - real


def _cramers_v(table: Floats, row: Ints, column: Ints, row_shares: Floats, column_shares: Floats) -> float:
    used = table > 0
    phi_squared = (table[used] ** 2 / (row_shares[row[used]] * column_shares[column[used]])).sum() - 1
    levels = min(np.count_nonzero(row_shares), np.count_nonzero(column_shares))
    return float(np.sqrt(max(phi_squared, 0) / (levels - 1))) if levels > 1 else 0.0


def _correlation_ratio(codes: Ints, x: Floats) -> float:
    if (null := np.isnan(x)).any():
        codes, x = codes[~null], x[~null]
    if not len(x) or x.min() == x.max():
        return 0.0
    x = x - x.mean()
    return float(np.sqrt((np.bincount(codes, x) ** 2 / np.maximum(np.bincount(codes), 1)).sum() / (x @ x)))


def _shares(codes: Ints, size: int) -> Floats:
    return np.bincount(codes, minlength=size) / len(codes)
