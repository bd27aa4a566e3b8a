"""Fits a forest: a cascade for the states, then one independent job for each noise level and group of columns."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

import numpy as np

from rowloom.errors import InputError
from rowloom.generators.axis import Axis, states_of
from rowloom.generators.boosting import Boosting, Problem
from rowloom.generators.cascade.fitting import CascadeGenerator
from rowloom.generators.forest.model import Forest
from rowloom.generators.forest.paths import Path, paper_angles, tuned_angles
from rowloom.generators.forest.regressors import Group, Regressors
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.runner import Runner
from rowloom.generators.views import Singles
from rowloom.tables.schema import CROWD

GROUP_OUTPUTS = 12
GROUP_INPUTS = 24
GROUP_STATES = 24
PILOT_ROWS = 16_000
SPARSE = 0.5
"""XGBoost spends as long on rows of no weight, so a coordinate that is active in under this share is fitted apart."""


@dataclass(frozen=True)
class Work:
    """Each row is repeated with fresh noise up to `copies` times, as long as the total stays within `rows`."""

    levels: int
    copies: int
    rows: int
    bins: int
    held_out: float
    boosting: Boosting


TUNED = {
    "quick": Work(8, 5, 20_000, 32, 0.1, Boosting(rounds=15, rate=0.45, depth=5, patience=2, tolerance=1e-3)),
    "normal": Work(14, 30, 120_000, 160, 0.1, Boosting(56, 0.28, 7, patience=5, tolerance=3e-5, shrinkage=50)),
    "best": Work(20, 100, 400_000, 224, 0.1, Boosting(150, 0.2, 7, patience=8, shrinkage=50)),
}
PAPER = {
    "quick": Work(20, 10, 2**31, 64, 0, Boosting(rounds=20, rate=0.5, depth=7, min_weight=1, shrinkage=0)),
    "normal": Work(50, 100, 2**31, 64, 0, Boosting(rounds=25, rate=0.4, depth=7, min_weight=1, shrinkage=0)),
    "best": Work(50, 100, 2**31, 256, 0, Boosting(rounds=100, rate=0.3, depth=7, min_weight=1, shrinkage=0)),
}


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    outline: Forest
    work: Work
    seed: int


@dataclass(frozen=True)
class ForestGenerator:
    """`form="paper"` diffuses one-hot labels too, and has the authors' settings at `best` effort."""

    path: Literal["flow", "vp"]
    form: Literal["tuned", "paper"] = "tuned"

    def __post_init__(self) -> None:
        if self.form not in ("tuned", "paper") or self.path not in ("flow", "vp"):
            raise InputError("A forest's form is 'tuned' or 'paper', and its path 'flow' or 'vp'.")

    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Forest:
        is_tuned, cells = self.form == "tuned", rows.cells
        work = (TUNED if is_tuned else PAPER)[effort]
        axes = tuple(Axis.of(marginal, tuned=is_tuned) for marginal in rows.marginals)
        state_rows = Rows(
            states_of(axes, cells).T.astype(np.float64),
            rows.people,
            tuple(axis.state_marginal(column) for axis, column in zip(axes, cells, strict=True)),
            rows.crowd,
        )
        states = CascadeGenerator().fit(state_rows, effort=effort, seed=seed, runner=runner)
        path = Path(self.path, tuned_angles(work.levels) if is_tuned else paper_angles(self.path, work.levels))
        task = Task(rows, Forest(axes, states, path, is_tuned, ()), work, seed)
        groups = _groups(task) if len(task.outline.columns) else []
        fitted = iter(runner.map(fit_level, task, [(level, g) for level in range(len(path.angles)) for g in groups]))
        forest = replace(task.outline, levels=tuple(tuple(next(fitted) for _ in groups) for _ in path.angles))
        if not (is_tuned and groups):
            return forest
        pilots = runner.map(
            draw_pilot, forest, [(seed, part, min(PILOT_ROWS, work.rows // 8) // 4) for part in range(4)]
        )
        y = np.hstack(pilots)
        return replace(forest, axes=tuple(axis.calibrated(y[forest.columns == c]) for c, axis in enumerate(axes)))


def fit_level(task: Task, job: tuple[int, Group]) -> Regressors:
    (level, group), forest, work = job, task.outline, task.work
    rng = np.random.default_rng([task.seed, level, group.outputs[0]])
    is_held = task.rows.held_out(rng, work.held_out)
    copies = min(work.copies, work.rows / len(is_held))
    train, held = (rng.permutation(np.flatnonzero(side)) for side in (~is_held, is_held))
    train, held = (np.resize(side, int(np.ceil(len(side) * copies))) for side in (train, held))
    chosen = np.append(train, held)
    cells = task.rows.cells.take(chosen, axis=1)
    x = forest.coordinates(task.rows.values[chosen], cells, rng)
    z = rng.standard_normal(x.shape, np.float32)
    y, targets = forest.path.mix(level, x, z), forest.path.target(x, z)[group.outputs]
    active, states = forest.context(states_of(forest.axes, cells))
    weights, hints = (
        np.zeros((len(group.outputs), len(group.inputs)), np.float32),
        np.zeros((0, len(group.inputs)), np.float32),
    )
    if forest.is_tuned:
        weights, hints = _linear((y * active)[group.inputs], targets, active[group.outputs], group)
    regressors = Regressors(group, work.bins, weights, hints, ())
    bins, estimates = regressors.features(y, active, states)
    is_label = np.array([view.is_label for view in forest.states.views])[group.states]
    is_label = np.append(np.zeros(len(bins) - len(is_label), bool), is_label)
    shared, trees = cache(partial(Problem, bins, is_label, len(train))), []
    for target, estimate, rows in zip(targets, estimates, active[group.outputs], strict=True):
        settings = work.boosting
        if forest.is_tuned:
            # The targets differ in scale by level and path, and a leaf must cover a crowd, not copies of one row.
            tolerance = settings.tolerance * float(np.var((target - estimate)[rows])) if rows.any() else 0
            settings = replace(settings, tolerance=tolerance, min_weight=CROWD * max(copies, 1))
        n_train = int(rows[: len(train)].sum())
        if 0 < n_train < min(SPARSE * len(train), rows.sum()):
            own = Problem(bins.compress(rows, axis=1), is_label, n_train)
            trees.append(own.fit("reg:squarederror", target[rows], estimate[rows], settings))
        else:
            trees.append(shared().fit("reg:squarederror", target, estimate, settings, rows.astype(np.float32)))
    return replace(regressors, trees=tuple(trees))


def draw_pilot(forest: Forest, job: tuple[int, int, int]) -> Singles:
    """Solved coordinates, with NaN where they are not active."""
    rng = np.random.default_rng(job)
    states = forest.states.draw(job[-1], rng).T.astype(np.int64)
    return np.where(forest.context(states)[0], forest.solve(states, rng), np.float32("nan"))


def _linear(y: Singles, targets: Singles, active: np.ndarray, group: Group) -> tuple[Singles, Singles]:
    """Least-squares weights for each target, and hints: how far each output lies from what the others predict."""
    weights = []
    for target, rows in zip(targets, active, strict=True):
        known = y[:, rows].astype(np.float64) if not rows.all() else y.astype(np.float64)
        weights.append(np.linalg.solve(known @ known.T + np.eye(len(y)), known @ target[rows]))
    covariance = (y @ y.T).astype(np.float64) / y.shape[1] + 1e-6 * np.eye(len(y))
    precision, own = np.linalg.inv(covariance), np.searchsorted(group.inputs, group.outputs)
    hints = precision[own] / np.sqrt(precision[own, own])[:, None]
    # A hint is worth a feature only where the other columns say something of this one.
    return np.array(weights, np.float32), hints[precision[own, own] * covariance[own, own] > 1.1].astype(np.float32)


def _groups(task: Task) -> list[Group]:
    """Related coordinates together, each group seeing only what it is closest to, so cost grows in step with width."""
    forest, probe = task.outline, slice(10_000)
    x = forest.coordinates(task.rows.values[probe], task.rows.cells[:, probe], np.random.default_rng(task.seed))
    active, states = forest.context(states_of(forest.axes, task.rows.cells[:, probe]))
    everything, varied = np.arange(len(x)), np.flatnonzero(np.ptp(states, axis=1))
    if not forest.is_tuned:
        return [Group(everything, everything, varied)]
    x = x * active
    x = (x - x.mean(axis=1, keepdims=True)) / (x.std(axis=1, keepdims=True) + 1e-9)
    closeness = np.abs(x @ x.T) / x.shape[1] + np.eye(len(x))
    explained = np.zeros((len(x), len(varied)))
    for out, feature in zip(explained.T, states[varied], strict=True):
        sizes = np.maximum(np.bincount(feature), 1)
        out[:] = [(np.bincount(feature, row) ** 2 / sizes).sum() - len(sizes) for row in x]
    groups, left = [], everything
    for n_groups in range(-(-len(x) // GROUP_OUTPUTS), 0, -1):
        outputs = np.sort(left[np.argsort(-closeness[left[0], left], kind="stable")[: -(-len(left) // n_groups)]])
        inputs = np.union1d(outputs, np.argsort(-closeness[outputs].max(axis=0), kind="stable")[:GROUP_INPUTS])
        useful = np.argsort(-explained[outputs].max(axis=0), kind="stable")[:GROUP_STATES]
        groups.append(Group(outputs, inputs, varied[np.sort(useful)]))
        left = np.setdiff1d(left, outputs)
    return groups
