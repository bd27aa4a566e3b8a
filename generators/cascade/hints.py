"""Linear hints at which way a row goes. Trees cut along one column at a time and are slow to learn these alone."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np
import scipy.linalg
from scipy.stats import rankdata

from rowloom.generators.cascade.ladder import Ladder, Nodes
from rowloom.generators.trees import Bins, Margins
from rowloom.generators.views import Singles, View
from rowloom.tables.crowds import Floats, Ints
from rowloom.tables.storage import stored

import os

RANK = int(os.environ.get("RANK", 8))
RIDGE = float(os.environ.get("RIDGE", 20))
"""In rows: a label held by this many has its effect halved."""
HINT_BINS = int(os.environ.get("HB", 48))
NEIGHBOURS = 2
RELATED = 0.4
GUESS_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Canonical:
    """The directions in which two sets of basis functions agree most (canonical correlation analysis).

    `weights` turns the source's functions into scores of unit variance, `centres` is the mean score at each of
    the target's functions, and `noise` is the variance of each score around that.
    """

    weights: Floats
    centres: Floats
    noise: Floats

    @classmethod
    def fit(cls, covariance: Floats, means: Floats, source: Ints, target: Ints, n_rows: int, ridge: float) -> Self:
        def root(part: Ints, ridge: float) -> Floats:
            block = covariance[np.ix_(part, part)] + np.eye(len(part)) * ridge / n_rows
            return np.asarray(scipy.linalg.cholesky(block, lower=True, check_finite=False))

        def solve(lower: Floats, b: Floats, trans: str = "N") -> Floats:
            return np.asarray(scipy.linalg.solve_triangular(lower, b, trans, lower=True, check_finite=False))

        left, right = root(source, ridge), root(target, ridge)
        whitened = solve(right, solve(left, covariance[np.ix_(source, target)]).T).T
        rank = min(RANK, len(source), len(target) - 1)
        squares, toward = scipy.linalg.eigh(
            whitened.T @ whitened, subset_by_index=(len(target) - rank, len(target) - 1)
        )
        # Unrelated columns reach about this much by chance.
        chance = (np.sqrt(len(source)) + np.sqrt(len(target))) ** 2 / n_rows
        real = squares > float(os.environ.get("CH", 0.7)) * min(chance, 0.7)
        correlation, toward = np.sqrt(squares[real]), toward[:, real]
        weights = solve(left, whitened @ toward / correlation, "T")
        centres = solve(right, toward, "T") * correlation
        centres += means[source] @ weights - means[target] @ centres
        return cls(weights, centres, np.maximum(1 - correlation**2, 1e-4))


@stored("discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    """A linear discriminant for each node, over a few canonical scores of the earlier columns.

    `weights` has a row for each basis function of the context, and `planes` one for each node, ending in its offset.
    """

    weights: Singles
    planes: Singles

    @classmethod
    def fit(cls, ladder: Ladder, weights: Floats, centres: Floats, noise: Floats) -> Self:
        """`centres` has a row for each state, around which scores are taken to be normal with variance `noise`."""
        counts, rank = ladder.counts, len(noise)
        sizes = ladder.sums(counts)
        left, right = (
            total / n[:, None] for total, n in zip(ladder.sums(counts[:, None] * centres), sizes, strict=True)
        )
        squares = sum(ladder.sums(counts[:, None, None] * centres[:, :, None] * centres[:, None, :]))
        between = sum(
            n[:, None, None] * m[:, :, None] * m[:, None, :] for n, m in zip(sizes, (left, right), strict=True)
        )
        spread = (squares - between) / (sizes[0] + sizes[1])[:, None, None] + np.diag(noise)
        normals = np.linalg.solve(spread, (right - left)[:, :, None]).reshape(len(left), rank)
        offsets = -np.einsum("nr,nr->n", normals, (left + right) / 2)
        return cls(weights.astype(np.float32), np.column_stack([normals, offsets]).astype(np.float32))

    def project(self, views: list[View], cells: list[Ints], n_rows: int) -> Singles:
        """(n_rows, rank): each row's canonical scores."""
        scores, start = np.zeros((n_rows, self.weights.shape[1]), np.float32), 0
        for view, column in zip(views, cells, strict=True) if self.weights.size else ():
            _add_rows(scores, view.interpolate(self.weights[start : start + view.n_knots]), column)
            start += view.n_knots
        return scores


def guesses(earlier: Floats, x: Floats) -> Floats:
    """(n_guesses, n_earlier + 1): weights, then an offset, that guess `x` in its own units from earlier numbers.

    They are the most closely related columns as they are, and a fit of least absolute error, which finds sums and
    differences that hold in most rows.
    """
    rows = np.flatnonzero(~np.isnan(x))[:GUESS_ROWS]
    design, x = np.column_stack([np.nan_to_num(earlier[:, rows].T), np.ones(len(rows))]), x[rows]
    if not len(earlier) or not np.ptp(x):
        return np.empty((0, len(earlier) + 1))
    size = np.abs(design).max(axis=0) + 1e-300
    scaled, weight = design / size, np.ones(len(x))
    for _ in range(10):
        weighted = scaled.T * (weight / weight.mean())
        fit = np.linalg.solve(weighted @ scaled + 1e-9 * np.eye(len(size)), weighted @ x)
        weight = 1 / (np.abs(x - scaled @ fit) + 1e-4 * np.ptp(x))
    candidates = np.vstack([np.eye(len(size))[:-1], fit / size])
    # Ranks among the values of x, so that a column on another scale counts as unrelated.
    ranks, truth = np.searchsorted(np.sort(x), design @ candidates.T), rankdata(x, "min")
    related = 1 - np.abs(ranks - truth[:, None]).mean(axis=0) / np.abs(truth - np.median(truth)).mean() / 1.5
    best = np.append(np.argsort(-related[:-1], kind="stable")[:NEIGHBOURS], len(earlier))
    return np.asarray(candidates[best[related[best] > RELATED]])


@numba.njit(cache=True, nogil=True)
def _add_rows(scores: Singles, table: Singles, cells: Ints) -> None:
    for row, cell in enumerate(cells):
        for k in range(scores.shape[1]):
            scores[row, k] += table[cell, k]


@numba.njit(cache=True, nogil=True, fastmath=True)
def node_features(
    nodes: Nodes, first: int, stride: int, cuts: Ints, planes: Singles, scores: Singles, guessed: Ints, out: Bins
) -> Margins:
    """Fill `out` with each row's node, its discriminant, and how far each guess lies from the node's cut.

    Returns the discriminant as bounded log-odds. Rows that have arrived are treated as if at node `first`.
    """
    half, rank = HINT_BINS / 2, scores.shape[1]
    hints = np.empty(len(nodes), np.float32)
    for row in range(len(nodes)):
        node = max(nodes[row], first)
        hint = planes[node, rank]
        for k in range(rank):
            hint += planes[node, k] * scores[row, k]
        hints[row] = hint / (1 + abs(hint) / 16)
        out[0, row] = (node - first) // stride
        out[1, row] = np.uint8(half + (half - 0.01) * hint / (abs(hint) + 2))
        for k in range(len(guessed)):
            distance = guessed[k, row] - cuts[node] + 0.5
            out[2 + k, row] = np.uint8(half + (half - 0.01) * distance / (abs(distance) + 16))
    return hints
