"""How true the joins are: children for each parent, trends across a key, gaps between events, and joined rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats, Ints, some
from rowloom.expectations.fidelity.detection import detection
from rowloom.expectations.fidelity.marginals import pair_errors, shape_errors
from rowloom.expectations.space import embed
from rowloom.tables.codec import TableCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.people import Side
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge

ROWS = 50_000
MAX_COLUMNS = 30
"""Of each table, in the trend."""


def measure(
    real: Database,
    made: Database,
    fresh: Database,
    edge: Edge,
    codecs: Mapping[str, TableCodec],
    sides: Ints,
    seed: int = 0,
) -> dict[str, float]:
    """`sides` are those of the child's real rows, and `fresh` is another sample. What cannot be scored is left out."""
    rng, both = np.random.default_rng(seed), (real, made)
    if not all((each.targets(edge) >= 0).any() for each in both):
        return {}
    scores = {"counts": _distance(*(each.counts(edge) for each in both))}
    if (child := codecs.get(edge.child)) is None:
        return scores
    dates = [codec for codec in child.learnt if isinstance(codec, NumberCodec) and codec.scale.is_moment]
    if dates and all(map(len, gaps := [_gaps(each, edge, dates[0]) for each in both])):
        scores["gaps"] = _distance(*gaps)
    if (parent := codecs.get(edge.parent)) is None or not (child.learnt and parent.learnt):
        return scores

    def joined(database: Database, rows: Ints) -> Floats:
        parents = database.frames[edge.parent].iloc[database.targets(edge)[rows]]
        return np.hstack([child.encode(database.frames[edge.child].iloc[rows]), parent.encode(parents)])

    codec, n_own = replace(child, learnt=child.learnt + parent.learnt), len(child.learnt)
    linked = [np.flatnonzero(each.targets(edge) >= 0) for each in both]
    kept = np.r_[: min(n_own, MAX_COLUMNS), n_own : min(len(codec.learnt), n_own + MAX_COLUMNS)]
    tables = [joined(each, rows[some(len(rows), ROWS, rng)])[:, kept] for each, rows in zip(both, linked, strict=True)]
    errors = pair_errors(tables[0], tables[1], np.array([column.n_labels > 0 for column in codec.learnt])[kept])[0]
    if not np.isnan(across := errors[np.ix_(kept < n_own, kept >= n_own)]).all():
        scores["trend"] = 100 * float(np.nanmean(across))

    # One child for each parent, or the classifier would know the synthetic parents by heart.
    ours = _one_each(real.targets(edge), rng)
    training, control = (ours[sides[ours] == side] for side in (Side.TRAINING, Side.CONTROL))
    known = joined(real, np.append(training, control))
    (points, first), (_, second) = (
        embed(codec, known, joined(d, _one_each(d.targets(edge), rng))) for d in (made, fresh)
    )
    if detected := detection(points[: len(training)], points[len(training) :], first, rng, fresh=second):
        scores["detection"] = detected.excess
    return scores


def _distance(real: Floats, synthetic: Floats) -> float:
    return 100 * float(shape_errors(1.0 * real[:, None], 1.0 * synthetic[:, None], np.zeros(1, bool))[0])


def _gaps(database: Database, edge: Edge, date: NumberCodec) -> Floats:
    times, targets = date.encode(database.frames[edge.child][date.name]), database.targets(edge)
    order = np.lexsort((times, targets))
    gaps = np.diff(times[order])[(np.diff(targets[order]) == 0) & (targets[order][1:] >= 0)]
    return gaps[~np.isnan(gaps)]


def _one_each(targets: Ints, rng: np.random.Generator) -> Ints:
    rows = rng.permutation(np.flatnonzero(targets >= 0))
    return rows[~pd.Series(targets[rows]).duplicated().to_numpy()][:ROWS]
