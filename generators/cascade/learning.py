"""Fits one step: its network, then each level's pairs and trees on what the network left."""

from dataclasses import dataclass, replace

import numpy as np

from rowloom.generators.boosting import Boosting, Problem, calibrate, chance
from rowloom.generators.cascade import descent
from rowloom.generators.cascade.descent import Descent
from rowloom.generators.cascade.step import Level, Pairs, Sheet, Step, Walk
from rowloom.generators.trees import Margins, Trees
from rowloom.tables.crowds import Ints, holders
from rowloom.tables.schema import CROWD

MIN_ROWS = 24
MIN_TREE_ROWS = 200
MIN_GAIN = 2.0
"""In held-out log-likelihood, for a part of a level to be kept."""
IDLE_LEVELS = 3
"""After this many levels in a row whose trees gained nothing, deeper ones get none."""
PAIR_COLUMNS = 4
PAIR_LABELS = 12
PAIR_PRIOR = 2.0
MAX_PAIRS = 2**20


@dataclass(frozen=True)
class Work:
    descent: Descent | None
    boosting: Boosting


def learn(
    step: Step, sheet: Sheet, people: Ints, n_train: int, work: Work, rng: np.random.Generator
) -> tuple[Step, float]:
    """`step` with its network and levels, and their gain in log-likelihood on the rows from `n_train` on."""
    if not (len(step.context) and len(step.ladder.spans) and 0 < n_train < len(people)):
        return step, 0
    positions = step.ladder.positions[sheet.states(step.column, step.copies)]
    if work.descent:
        network = descent.train(Walk(step, sheet).inputs(), step.ladder, positions, n_train, work.descent, rng)
        step = replace(step, network=network)
    levels: list[Level] = []
    walk, gains = Walk(step, sheet), []
    for _ in walk.depths(slack=0):
        right, n_fit = walk.goes_right(positions), int(np.searchsorted(walk.rows, n_train))
        if len(right) < MIN_ROWS or n_fit in (0, len(right)):
            break
        is_idle = len(levels) >= IDLE_LEVELS and not any(len(level.trees) for level in levels[-IDLE_LEVELS:])
        # A level that few rows reach has to gain more for each of them.
        boosting = replace(work.boosting, tolerance=work.boosting.tolerance * np.sqrt(len(people) / len(right)))
        level, gain = _level(walk, right, people[walk.rows], n_fit, None if is_idle else boosting)
        levels.append(level)
        gains.append(gain)
        walk.move(right)
    # The last levels cost as much to sample as the first, so they go unless they show a gain.
    kept = max(np.flatnonzero(np.cumsum(gains[::-1])[::-1] > min(1, len(people) / 5000)), default=-1) + 1
    return replace(step, network=step.network if kept else None, levels=tuple(levels[:kept])), float(sum(gains[:kept]))


def _level(walk: Walk, right: np.ndarray, people: Ints, n_fit: int, boosting: Boosting | None) -> tuple[Level, float]:
    """Each part is scaled to suit the held-out rows, which undoes both its overfitting and its shrinkage."""
    fit, held = slice(n_fit), slice(n_fit, None)
    hints, margins = walk.hints(), walk.step.ladder.odds[walk.nodes]
    trust, total = calibrate(margins[held], hints[held], right[held], prior=0.8, strength=5)
    margins += np.float32(trust) * hints
    sizes = {column: walk.sheet.views[column].n_knots for column in walk.step.context}
    n_nodes, pairs = int(np.diff(walk.step.ladder.levels)[walk.depth]), []
    for column in [c for c, size in sizes.items() if PAIR_LABELS <= size <= MAX_PAIRS // n_nodes][:PAIR_COLUMNS]:
        places = walk.pairs(column)
        corrections = _corrections(places[fit], n_nodes * sizes[column], margins[fit], right[fit], people[fit])
        factor, gain = calibrate(margins[held], corrections[places[held]], right[held], prior=0.5, strength=2)
        if gain > MIN_GAIN:
            pairs.append(Pairs(int(column), (factor * corrections).astype(np.float16)))
            margins, total = margins + pairs[-1].corrections[places], total + gain
    if boosting and len(right) >= MIN_TREE_ROWS:
        is_label = [view.is_label for view in walk.views] + [False] * (2 + len(walk.guessed))
        is_label[len(walk.views)] = walk.sheet.marginals[walk.step.column].is_label and n_nodes > 2
        trees = Problem(walk.bins, np.array(is_label), n_fit).fit("binary:logistic", right, margins, boosting)
        added = trees.add(walk.bins[:, held], np.zeros(len(right) - n_fit, np.float32))
        factor, gain = calibrate(margins[held], added, right[held], prior=1, strength=20)
        if gain > MIN_GAIN:
            return Level(trust, tuple(pairs), trees.scaled(factor)), total + gain
    return Level(trust, tuple(pairs), Trees.none()), total


def _corrections(places: Ints, n_places: int, margins: Margins, right: np.ndarray, people: Ints) -> Margins:
    """What to add to the margins in each place, by Newton's method. A place of under a crowd of people gets 0."""
    corrections = np.zeros(n_places, np.float32)
    for _ in range(3):
        p = chance(margins + corrections[places])
        slope = np.bincount(places, right - p, n_places) - PAIR_PRIOR * corrections
        corrections += np.clip(slope / (np.bincount(places, p * (1 - p), n_places) + PAIR_PRIOR), -2, 2)
    return corrections * (holders(places, people, n_places) >= CROWD)
