"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006) that find a known row like each asked one.

scikit-learn's would grow every branch. Few rows are asked about, so these grow only the branches that hold one.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from rowloom.tables.arrays import Floats, Ints

PROBE_ROWS = 256
"""In a larger node, cuts are compared on between so many rows and twice as many."""

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def lookalikes(
    features: NDArray[np.int32], targets: Ints, n_labels: int, n_tries: int, n_trees: int, rng: np.random.Generator
) -> Ints:
    """(n_trees, n_asked): the target of a known row that shares a leaf with each asked one.

    `features` are ranks, as (n_features, n_rows). The known rows, which have `targets`, come before the asked ones.
    With no `n_labels` the targets are ranks too. Each cut is the best of `n_tries` random ones, in as many features.
    """
    n_known, n_rows = len(targets), features.shape[1]
    found, rows = np.empty((n_trees, n_rows - n_known), np.int64), np.arange(n_rows, dtype=np.uint32)
    order, counts = np.arange(len(features)), np.zeros((2, n_labels), np.int64)
    xs, ys = np.empty((2, 2 * PROBE_ROWS), np.float32)
    for tree in range(n_trees):
        nodes = [(0, n_known, n_known, n_rows)]
        while nodes:
            start, stop, first, last = nodes.pop()
            known, asked = rows[start:stop], rows[first:last]
            probe = known[:: max(len(known) // PROBE_ROWS, 1)]
            feature, cut, best, n_tried, x, y = -1, np.float32(0), -1.0, 0, xs[: len(probe)], ys[: len(probe)]
            low, high = _gather(targets, probe, y)
            # A rare label may hide among the rows that the probe passes over.
            for turn in range(len(order) if low < high or len(probe) < len(known) else 0):
                drawn = turn + int(rng.random() * (len(order) - turn))
                order[turn], order[drawn] = order[drawn], order[turn]
                low, high = _gather(features[order[turn]], probe, x)
                if low < high:
                    at = np.float32(low + 0.5 + np.floor(rng.random() * (high - low)))
                    if (score := _gini(x, y, at, counts) if n_labels else _variance(x, y, at)) > best:
                        feature, cut, best = order[turn], at, score
                    if (n_tried := n_tried + 1) == n_tries:
                        break
            if feature < 0:
                for row in asked:
                    found[tree, row - n_known] = targets[known[int(rng.random() * len(known))]]
                continue
            middle = start + _divide(known, features[feature], cut)
            between = first + _divide(asked, features[feature], cut)
            if first < between:
                nodes.append((start, middle, first, between))
            if between < last:
                nodes.append((middle, stop, between, last))
    return found


@kernel
def _gather(values: np.ndarray, rows: np.ndarray, out: Floats) -> tuple[int, int]:
    """Copy the values of `rows`, and return the least and the greatest."""
    low = high = values[rows[0]]
    for i in range(len(rows)):
        out[i] = value = values[rows[i]]
        low, high = min(low, value), max(high, value)
    return int(low), int(high)


@kernel
def _variance(x: Floats, y: Floats, cut: np.float32) -> float:
    """Between the two sides."""
    n_left = left = total = np.float32(0)
    for i in range(len(x)):
        is_left, offset = np.float32(x[i] < cut), y[i] - y[0]
        n_left, left, total = n_left + is_left, left + is_left * offset, total + offset
    return float((left - total * n_left / len(x)) ** 2 / (n_left * (len(x) - n_left)))


@kernel
def _gini(x: Floats, y: Floats, cut: np.float32, counts: Ints) -> float:
    """The higher, the purer the sides. `counts` is scratch space, which is left at zero."""
    n_left = left = right = 0
    for i in range(len(x)):
        is_left, label = int(x[i] < cut), np.uint32(y[i])
        rise = 2 * counts[is_left, label] + 1
        counts[is_left, label] += 1
        n_left, left, right = n_left + is_left, left + is_left * rise, right + (1 - is_left) * rise
    for label in y:
        counts[0, np.uint32(label)] = counts[1, np.uint32(label)] = 0
    return left / n_left + right / (len(x) - n_left)


@kernel
def _divide(rows: np.ndarray, values: NDArray[np.int32], cut: np.float32) -> int:
    """Move the rows that lie below the cut to the front, and count them."""
    n_left = 0
    for i in range(len(rows)):
        rows[i], rows[n_left] = rows[n_left], rows[i]
        n_left += values[rows[n_left]] < cut
    return n_left
