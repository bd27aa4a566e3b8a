"""Counting the people, rather than the rows, behind each value."""

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.schema import CROWD

MAX_POINTS = 1024
MAX_SPIKES = 256


def holdings(codes: Ints, people: Ints) -> tuple[Ints, Ints]:
    """The distinct (code, person) pairs, as two arrays. Both inputs count from 0."""
    if np.bincount(people).max(initial=0) <= 1:
        return codes, people
    held, holder = np.divmod(pd.unique(codes * (people.max() + 1) + people), people.max() + 1)
    return held, holder


def holders(codes: Ints, people: Ints, n_codes: int) -> Ints:
    """How many people hold each code."""
    return np.bincount(holdings(codes, people)[0], minlength=n_codes)


def headcount(people: Ints) -> int:
    return int(np.count_nonzero(np.bincount(people)))


def points(held: Ints) -> np.ndarray:
    """Common values, but for those that only chance lifts above their rare neighbours."""
    rare = np.pad(np.where(held < CROWD, held, 0), 1)
    is_point = (held >= CROWD) & (held >= 4 * np.maximum(rare[:-2], rare[2:]))
    is_point[np.argsort(-held, kind="stable")[MAX_POINTS:]] = False
    return is_point


def spikes(x: Floats, people: Ints) -> Floats:
    """The common values that stand far above the others or far from them, as a date that means "never" does."""
    known = ~np.isnan(x)
    values, codes, counts = np.unique(x[known], return_inverse=True, return_counts=True)
    if len(values) < 2:
        return values
    gaps = np.pad(np.diff(values), 1, constant_values=np.inf)
    is_apart = np.minimum(gaps[1:], gaps[:-1]) > 20 * np.median(gaps[1:-1])
    is_spike = (holders(codes, people[known], len(values)) >= CROWD) & (is_apart | (counts >= 5 * np.median(counts)))
    order = np.lexsort((-counts, ~is_apart))
    return np.sort(values[order[is_spike[order]][:MAX_SPIKES]])
