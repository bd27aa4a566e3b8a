"""Arranges a column's labels so that those which go with like rows share a branch of the ladder."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
import scipy.sparse

from rowloom.generators.cascade.ladder import balanced
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats, Ints

RANK = 8
RIDGE = 20
"""In rows: a label held by this many is taken halfway back to the average."""


def centres(views: Sequence[View], cells: Sequence[Ints], labels: Ints, n_labels: int) -> Floats:
    """(n_labels, rank): where each label lies among the other columns' values, by correspondence analysis."""
    starts = np.cumsum([0] + [view.n_knots for view in views])
    others = np.concatenate(
        [np.rint(v.knots).astype(np.int64)[c] + s for v, c, s in zip(views, cells, starts, strict=False)]
    )
    pairs = (np.tile(labels, len(views)), others)
    table = scipy.sparse.coo_array((np.ones(len(others)), pairs), (n_labels, starts[-1])).toarray()
    sizes, shares = table.sum(axis=1) / len(views), table.sum(axis=0) / len(labels)
    residuals = (table - np.outer(sizes, shares)) / np.sqrt(np.outer(sizes + RIDGE, shares + RIDGE / len(labels)))
    size = min(residuals.shape)
    inner = residuals @ residuals.T if n_labels == size else residuals.T @ residuals
    squares, axes = scipy.linalg.eigh(inner, subset_by_index=(max(size - RANK, 0), size - 1))
    places = axes * np.sqrt(np.maximum(squares, 0)) if n_labels == size else residuals @ axes
    return places / np.sqrt(sizes + RIDGE)[:, None]


def divide(counts: Floats, centres: Floats, states: Ints) -> tuple[Ints, int]:
    """Cut `states` in two along their main axis, so that the early decisions are the ones that can be learnt."""
    weights = counts[states]
    offsets = centres[states] - np.average(centres[states], 0, weights)
    if not offsets.any():
        states = states[np.argsort(-weights, kind="stable")]
        return states, balanced(counts[states])
    along = offsets @ np.linalg.eigh((offsets.T * weights) @ offsets)[1][:, -1]
    order = np.argsort(along, kind="stable")
    left, total = np.cumsum(weights[order])[:-1], np.cumsum((weights * along)[order])[:-1]
    # The variance between the sides, with a lean towards equal sides, which keeps the ladder short.
    return states[order], int(np.argmax(total**2 / np.sqrt(left * (weights.sum() - left)))) + 1
