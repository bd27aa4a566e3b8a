"""Fits one step: its network, then each level's pairs and trees on what the network left."""

from dataclasses import dataclass, replace

import numpy as np

from rowloom.generators.boosting import Boosting, Problem, calibrate
from rowloom.generators.cascade import descent, pairs
from rowloom.generators.cascade.descent import Descent
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import Level, Step, Walk
from rowloom.generators.trees import Trees
from rowloom.tables.arrays import Ints
from rowloom.tables.schema import CROWD

MIN_ROWS = 24
MIN_TREE_ROWS = 200
MIN_GAIN = 2.0
"""In held-out log-likelihood, for a part of a level to be kept."""
IDLE_LEVELS = 3
"""After this many levels in a row whose trees gained nothing, deeper ones get none."""


@dataclass(frozen=True)
class Work:
    descent: Descent | None
    boosting: Boosting
    crowd: int = CROWD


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
        level, gain = _level(walk, right, people[walk.rows], n_fit, work.crowd, None if is_idle else boosting)
        levels.append(level)
        gains.append(gain)
        walk.move(right)
    # The last levels cost as much to sample as the first, so they go unless they show a gain.
    kept = max(np.flatnonzero(np.cumsum(gains[::-1])[::-1] > min(1, len(people) / 5000)), default=-1) + 1
    return replace(step, network=step.network if kept else None, levels=tuple(levels[:kept])), float(sum(gains[:kept]))


def _level(
    walk: Walk, right: np.ndarray, people: Ints, n_fit: int, crowd: int, boosting: Boosting | None
) -> tuple[Level, float]:
    """Each part is scaled to suit the held-out rows, which undoes both its overfitting and its shrinkage."""
    held = slice(n_fit, None)
    hints, margins = walk.hints(), walk.step.ladder.odds[walk.nodes]
    trust, total = calibrate(margins[held], hints[held], right[held], prior=0.8, strength=5)
    margins += np.float32(trust) * hints
    tables, gain = pairs.fit(walk, margins, right, people, n_fit, crowd=crowd, min_gain=MIN_GAIN)
    total += gain
    if boosting and len(right) >= MIN_TREE_ROWS:
        is_label = [view.is_label for view in walk.views] + [False] * (2 + len(walk.guessed))
        is_label[len(walk.views)] = walk.sheet.marginals[walk.step.column].is_label and walk.depth > 1
        trees = Problem(walk.bins, np.array(is_label), n_fit).fit("binary:logistic", right, margins, boosting)
        added = trees.add(walk.bins[:, held], np.zeros(len(right) - n_fit, np.float32))
        factor, gain = calibrate(margins[held], added, right[held], prior=1, strength=20)
        if gain > MIN_GAIN:
            return Level(trust, tables, trees.scaled(factor)), total + gain
    return Level(trust, tables, Trees.none()), total
