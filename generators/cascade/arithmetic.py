"""Relations between numbers in their own units, which ranks and bins hide: copies, sums and differences."""

import numpy as np

from rowloom.generators.cascade.sheet import Sheet
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount
from rowloom.tables.schema import CROWD

NEIGHBOURS = 2
RELATED = 0.4
GUESS_ROWS = 4000
COPY_SHARE = 0.003


def copied(sheet: Sheet, people: Ints, column: int, numbers: Ints) -> Ints:
    """Those of the columns `numbers` that this one equals far more often than it does in other rows."""
    found, taken = [], np.zeros(len(people), bool)
    for source in numbers:
        same = sheet.is_copy(column, source) & ~taken
        is_frequent = same.mean() > COPY_SHARE and headcount(people[same]) >= 2 * CROWD
        if is_frequent and same.sum() > 10 * sheet.is_copy(column, source, shift=len(people) // 2).sum():
            found.append(int(source))
            taken |= same
    return np.array(found, np.int64)


def guesses(earlier: Floats, x: Floats) -> tuple[Floats, Ints]:
    """(n_guesses, n_earlier + 1): weights, then an offset, that guess `x` from the (n_earlier, n_rows) numbers.

    They are the most closely related columns as they are, and a fit of least absolute error, which finds sums and
    differences that hold in most rows. Those columns' positions come second, the closest first.
    """
    rows = np.flatnonzero(~np.isnan(x))[:GUESS_ROWS]
    design, x = np.column_stack([np.nan_to_num(earlier[:, rows].T), np.ones(len(rows))]), x[rows]
    if not len(earlier) or len(x) < 2 * design.shape[1] or not np.ptp(x):
        return np.empty((0, len(earlier) + 1)), np.empty(0, np.int64)
    size = np.abs(design).max(axis=0) + 1e-300
    scaled, weight = design / size, np.ones(len(x))
    for _ in range(10):
        weighted = scaled.T * (weight / weight.mean())
        fit = np.linalg.solve(weighted @ scaled + 1e-9 * np.eye(len(size)), weighted @ x)
        weight = 1 / (np.abs(x - scaled @ fit) / np.ptp(x) + 1e-4)
    candidates = np.vstack([np.eye(len(size))[:-1], fit / size])
    # Ranks among the values of x, so that a column on another scale counts as unrelated.
    ranks, truth = np.searchsorted(np.sort(x), design @ candidates.T), np.searchsorted(np.sort(x), x)
    related = 1 - np.abs(ranks - truth[:, None]).mean(axis=0) / np.abs(truth - np.median(truth)).mean() / 1.5
    best = np.append(np.argsort(-related[:-1], kind="stable")[:NEIGHBOURS], len(earlier))
    best = best[related[best] > RELATED]
    return candidates[best], best[best < len(earlier)]
