"""Corrections to a level's log-odds for each node and each label of an earlier column.

They catch what a network smooths over: which of hundreds of codes follows which, and the ways of a very small class.
"""

import numpy as np

from rowloom.generators.boosting import calibrate, chance, surprise
from rowloom.generators.cascade.step import Pairs, Walk
from rowloom.generators.trees import Margins
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import holders

MANY_KNOTS = 12
MAX_COLUMNS = 4
MAX_PLACES = 2**20
SCARCE_ROWS = 300
"""Too few of a class this small are held out to show what was learnt of it."""
SCARCE_DEPTH = 8


def fit(
    walk: Walk, margins: Margins, right: np.ndarray, people: Ints, n_fit: int, *, crowd: int, min_gain: float
) -> tuple[tuple[Pairs, ...], float]:
    """The tables that gain, and their gain in log-likelihood. They are added to `margins` in place."""
    sheet, n_nodes = walk.sheet, int(np.diff(walk.step.ladder.levels)[walk.depth])
    sizes = {column: sheet.views[column].n_knots for column in walk.step.context}
    many = [column for column, size in sizes.items() if MANY_KNOTS <= size <= MAX_PLACES // n_nodes][:MAX_COLUMNS]
    classes = [c for c, size in sizes.items() if size < MANY_KNOTS and sheet.marginals[c].has_rare_class]
    scarce = [c for c in classes if sheet.marginals[c].counts.min() < SCARCE_ROWS and walk.depth < SCARCE_DEPTH]
    found, total = [], 0.0
    for column in scarce + many:
        places, n_places, rows = walk.pairs(column), n_nodes * sizes[column], np.arange(n_fit)
        if column in scarce:
            rows = np.flatnonzero((sheet.marginals[column].counts < SCARCE_ROWS)[sheet.cells[column, walk.rows]])
        is_crowd = holders(places[rows], people[rows], n_places) >= crowd
        if column in scarce:
            corrections, gain = _by_evidence(places[rows], is_crowd, margins[rows], right[rows])
        else:
            corrections = _newton(places[rows], is_crowd, margins[rows], right[rows], prior=2, steps=3)[0]
            held = margins[n_fit:], corrections[places[n_fit:]], right[n_fit:]
            factor, gain = calibrate(*held, prior=0.5, strength=2)
            corrections *= factor
        if gain > (0 if column in scarce else min_gain):
            found.append(Pairs(int(column), corrections.astype(np.float16)))
            margins += found[-1].corrections[places]
            total += gain
    return tuple(found), total


def _newton(
    places: Ints, is_crowd: np.ndarray, margins: Margins, right: np.ndarray, *, prior: float, steps: int
) -> tuple[Floats, Floats]:
    """The likeliest corrections under a normal prior of precision `prior`, and their own precision."""
    corrections = np.zeros(len(is_crowd), np.float32)
    for _ in range(steps):
        p = chance(margins + corrections[places])
        slope = np.bincount(places, right - p, len(is_crowd)) - prior * corrections
        precision = np.bincount(places, p * (1 - p), len(is_crowd)) + prior
        corrections += np.clip(slope / precision, -2, 2) * is_crowd
    return corrections, precision


def _by_evidence(places: Ints, is_crowd: np.ndarray, margins: Margins, right: np.ndarray) -> tuple[Floats, float]:
    """Corrections weighed by the chance that each is real (Laplace's approximation), which needs no held-out rows."""
    prior = 0.1
    corrections, precision = _newton(places, is_crowd, margins, right, prior=prior, steps=6)
    gains = np.bincount(
        places, surprise(margins, right) - surprise(margins + corrections[places], right), len(is_crowd)
    )
    evidence = gains - prior * corrections**2 / 2 - np.log(precision / prior) / 2
    return corrections * chance(evidence), float(np.maximum(evidence, 0).sum())
