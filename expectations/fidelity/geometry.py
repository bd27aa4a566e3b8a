"""Measures that compare two tables as clouds of points."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from rowloom.expectations.arrays import Floats, some
from rowloom.expectations.neighbours import Index
from rowloom.expectations.space import Points
from rowloom.tables.arrays import Mask

LEVELS = np.linspace(0, 1, 30)
ALL_PAIRS = 3_000
"""The rows on each side of a measure that needs every distance."""
NEIGHBOURS = 5


def alpha_precision(real: Points, synthetic: Points) -> float:
    """1 when each ball around the real centre holds the same share of both tables (Alaa et al., 2022)."""
    radii = np.quantile(_from_centre(real, real), LEVELS)
    return _agreement((_from_centre(real, synthetic) <= radii[:, None]).mean(axis=1))


def beta_recall(real: Points, synthetic: Points, rng: np.random.Generator) -> float:
    """How many real rows have a typical synthetic row as near as any real one (Alaa et al., 2022).

    For tables of one size, fresh real rows score about a half and a copy scores about 1.
    """
    index = Index.build(synthetic)
    covered = index.distance(real) <= Index.build(real).distance(real, own=np.arange(len(real)))
    spread = _from_centre(synthetic, synthetic[index.nearest(real, rng)])
    return _agreement((covered & (spread <= np.quantile(spread, LEVELS)[:, None])).mean(axis=1))


def closest_record(rows: Points, training: Points) -> float:
    """The median distance from `rows` to the nearest training row."""
    return float(np.median(Index.build(training).distance(rows)))


def unit_range(table: Floats, training: Floats, is_label: Mask) -> Floats:
    """Numbers scaled so that the training rows span 0 to 1, as `wasserstein` and `coverage` expect."""
    low, high = np.fmin.reduce(training), np.fmax.reduce(training)
    return np.where(is_label, table, (table - low) / np.where(high > low, high - low, 1))


def wasserstein(real: Floats, synthetic: Floats, is_label: Mask, rng: np.random.Generator) -> float:
    """The exact 1-Wasserstein distance under `_city_blocks`, between equal samples where the tables are large."""
    size = math.lcm(len(real), len(synthetic))
    if size > ALL_PAIRS:
        size = min(len(real), len(synthetic), ALL_PAIRS)
    # Repeating each side up to one size turns transport into assignment.
    real, synthetic = (table[np.resize(some(len(table), size, rng), size)] for table in (real, synthetic))
    costs = _city_blocks(real, synthetic, is_label)
    return float(costs[linear_sum_assignment(costs)].mean())


def coverage(real: Floats, synthetic: Floats, is_label: Mask, rng: np.random.Generator) -> float:
    """The share of real rows with a synthetic row within reach of their fifth neighbour (Naeem et al., 2020).

    Both sides are cut to one size, at which fresh real rows score about .97.
    """
    size = min(len(real), len(synthetic), ALL_PAIRS)
    real, synthetic = (table[some(len(table), size, rng)] for table in (real, synthetic))
    reach = np.sort(_city_blocks(real, real, is_label))[:, min(NEIGHBOURS, size - 1)]
    return float((_city_blocks(real, synthetic, is_label).min(axis=1) <= reach).mean())


def _city_blocks(a: Floats, b: Floats, is_label: Mask) -> Floats:
    """L1 distances, in which a differing label adds 1. A null number counts as 0 and as a differing label."""
    numbers = [np.nan_to_num(table[:, ~is_label]) for table in (a, b)]
    labels = [np.where(is_label, table, np.isnan(table)) for table in (a, b)]
    distances: Floats = cdist(*numbers, "cityblock") + cdist(*labels, "hamming") * len(is_label)
    return distances


def _from_centre(cloud: Points, points: Points) -> Floats:
    """Squared distances from the mean of `cloud`, with labels as one-hot vectors over √2, less a constant."""
    total = np.zeros(len(points))
    for known, x, label in zip(cloud.values.T, points.values.T, cloud.is_label, strict=True):
        if label:
            shares = np.bincount(known.astype(int) + 1, minlength=int(x.max()) + 2) / len(known)
            total -= shares[x.astype(int) + 1]
        else:
            total += (x - known.mean()) ** 2
    return total


def _agreement(curve: Floats) -> float:
    return max(0.0, float(1 - np.abs(curve - LEVELS).sum() / LEVELS.sum()))
