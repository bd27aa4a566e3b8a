"""Chooses the order of the columns, and which earlier ones each may look at."""

import numpy as np

from rowloom.generators import views
from rowloom.generators.cascade.hints import Canonical
from rowloom.generators.marginal import Marginal
from rowloom.generators.views import View
from rowloom.tables.crowds import Floats, Ints

import os

E = lambda k, v: type(v)(os.environ.get(k, v))
MAX_CONTEXT = E("CTX", 32)
ASSOCIATION_ROWS = 20_000
ASSOCIATION_BINS = 12


def plan(marginals: tuple[Marginal, ...], cells: Ints) -> tuple[tuple[View, ...], dict[int, Ints]]:
    """Each column's view, and its context, with the columns in the order of drawing."""
    column_views = [View.of(marginal) for marginal in marginals]
    varied = [c for c, marginal in enumerate(marginals) if np.count_nonzero(marginal.counts) > 1]
    association = _association(column_views, cells[:, :ASSOCIATION_ROWS])
    for column in varied:
        if len(marginals[column]) > views.MAX_CATEGORIES and marginals[column].is_label and len(varied) > 1:
            others = [c for c in np.argsort(-association[column], kind="stable") if c != column][:MAX_CONTEXT]
            column_views[column] = _with_embedding(column_views, cells, column, others, marginals[column].counts)
    order = _order(marginals, association)
    contexts = {}
    for place, column in enumerate(order):
        earlier = np.array([c for c in order[:place] if c in varied and column in varied], np.int64)
        contexts[column] = earlier[np.argsort(-association[column, earlier], kind="stable")[:MAX_CONTEXT]]
    return tuple(column_views), contexts


def _entropy(counts: Floats) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def _order(marginals: tuple[Marginal, ...], association: Floats) -> list[int]:
    ent = [_entropy(m.counts) for m in marginals]
    mode = E("ORD", "sketch")
    cs = range(len(marginals))
    if mode == "sketch":
        return sorted(cs, key=lambda c: (not marginals[c].is_label, len(marginals[c]) if marginals[c].is_label else 0))
    if mode == "desc":
        return sorted(cs, key=lambda c: -ent[c])
    if mode == "asc":
        return sorted(cs, key=lambda c: ent[c])
    if mode == "mid":
        return sorted(
            cs,
            key=lambda c: (
                2 if len(marginals[c]) <= E("SM", 2) else 0 if marginals[c].is_label else 1,
                -ent[c] if marginals[c].is_label else 0,
            ),
        )
    if mode == "numfirst":
        return sorted(cs, key=lambda c: (marginals[c].is_label, -ent[c] if marginals[c].is_label else 0))


def _association(column_views: list[View], cells: Ints) -> Floats:
    """The mutual information of each pair of columns, coarsely binned, less what chance alone gives."""
    coarse = np.empty(cells.shape, np.int64)
    for view, column, out in zip(column_views, cells, coarse, strict=True):
        bins = view.bins[0].astype(np.int64)
        out[:] = (bins if view.is_label[0] else bins * ASSOCIATION_BINS // max(bins.max() + 1, ASSOCIATION_BINS))[
            column
        ]
    sizes = coarse.max(axis=1, initial=0) + 1
    alone = [_entropy(np.bincount(column)) for column in coarse]
    association = np.zeros((len(cells), len(cells)))
    for a, b in zip(*np.triu_indices(len(cells), 1), strict=True):
        joint = np.bincount(coarse[a] * sizes[b] + coarse[b])
        chance = max(np.count_nonzero(joint) - sizes[a] - sizes[b] + 1, 0) / 2 / cells.shape[1]
        association[a, b] = association[b, a] = alone[a] + alone[b] - _entropy(joint) - chance
    return association


def _with_embedding(column_views: list[View], cells: Ints, column: int, others: list[int], counts: Floats) -> View:
    """A view that adds ordered features in which like labels lie together, as trees cannot tell hundreds apart."""
    view, both = column_views[column], [*others, column]
    means, covariance, starts = views.gram([column_views[c] for c in both], [cells[c, :50_000] for c in both])
    source, target = np.arange(starts[-2]), np.arange(starts[-2], starts[-1])
    centres = Canonical.fit(covariance, means, source, target, cells[column, :50_000].size, 20).centres
    axes = view.interpolate(centres[:, -E("EMB", 4) :]).T
    bins = np.empty(axes.shape, np.uint8)
    for axis, out in zip(axes, bins, strict=True):
        order, weights = np.argsort(axis, kind="stable"), np.sqrt(counts + 1)
        out[order] = (np.cumsum(weights[order]) - weights[order]) / weights.sum() * views.NUMBER_BINS
    return View(np.vstack([view.bins, bins]), np.append(view.is_label, np.zeros(len(bins), bool)), view.knots)
