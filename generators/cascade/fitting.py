"""Fits a cascade: one independent job for each column."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rowloom.generators import views
from rowloom.generators.boosting import Boosting, Problem, calibrate
from rowloom.generators.cascade import hints
from rowloom.generators.cascade.hints import Canonical, Discriminant
from rowloom.generators.cascade.ladder import Ladder, balanced
from rowloom.generators.cascade.model import Cascade
from rowloom.generators.cascade.step import Level, Sheet, Step, Walk, is_copy, states
from rowloom.generators.cascade.plan import plan
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.marginal import Marginal, locate
from rowloom.generators.runner import Runner
from rowloom.generators.trees import Trees
from rowloom.tables.crowds import Floats, Ints, headcount
from rowloom.tables.schema import CROWD

import os

E = lambda k, v: type(v)(os.environ.get(k, v))
HELD_OUT = E("HO", 0.12)
MIN_ROWS = 80
BOOSTING = {
    "quick": Boosting(rounds=30, rate=0.4, depth=4, patience=2, tolerance=5e-4),
    "normal": Boosting(
        rounds=E("R", 150),
        rate=E("ETA", 0.25),
        depth=E("D", 5),
        patience=E("P", 4),
        tolerance=E("TOL", 1e-4),
        min_weight=E("MW", 3.0),
        shrinkage=E("L", 10.0),
        min_gain=E("G", 2.0),
        column_share=E("CS", 1.0),
    ),
    "best": Boosting(rounds=600, rate=0.1, depth=6, patience=10, tolerance=1e-5),
}


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    sheet: Sheet
    boosting: Boosting
    seed: int


@dataclass(frozen=True)
class CascadeGenerator:
    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Cascade:
        cells = locate(rows.marginals, rows.values)
        column_views, contexts = plan(rows.marginals, cells)
        sheet = Sheet(rows.marginals, column_views, rows.values.T, cells)
        jobs = sorted(contexts.items(), key=lambda job: -len(job[1]) * np.log(len(rows.marginals[job[0]])))
        steps = {step.column: step for step in runner.map(fit_column, Task(rows, sheet, BOOSTING[effort], seed), jobs)}
        return Cascade(rows.marginals, column_views, tuple(steps[column] for column in contexts))


def fit_column(task: Task, job: tuple[int, Ints]) -> Step:
    column, context = job
    # Each column holds out other people, so that every row teaches most of the model.
    is_held = task.rows.held_out(np.random.default_rng([task.seed, column]), HELD_OUT)
    order, n_train = np.argsort(is_held, kind="stable"), int((~is_held).sum())
    sheet = task.sheet.take(order)
    step = _outline(sheet, task.rows.people[order], column, context, n_train)
    if not len(context):
        return step
    walk, positions = Walk(step, sheet), step.ladder.positions[states(sheet, column, step.copies)]
    is_label = np.concatenate([*(sheet.views[c].is_label for c in context), np.zeros(2 + len(step.guesses), bool)])
    levels: list[Level] = []
    idle = 0
    for depth in walk.depths(slack=0):
        is_label[-2 - len(step.guesses)] = sheet.marginals[column].is_label and depth > 1
        right, n_fit = walk.goes_right(positions), int(np.searchsorted(walk.rows, n_train))
        if len(right) < MIN_ROWS or n_fit in (0, len(right)):
            break
        hint, odds = walk.hints(), step.ladder.odds[walk.nodes]
        trust = calibrate(odds[n_fit:], hint[n_fit:], right[n_fit:], prior=0.5, strength=2)
        start = odds + np.float32(trust) * hint
        trees = Trees.none()
        if idle < E("IDLE", 2):
            # A level that few rows reach has to gain more for each of them.
            settings = replace(task.boosting, tolerance=task.boosting.tolerance * np.sqrt(len(order) / len(right)))
            trees = Problem(walk.bins, is_label, n_fit).fit("binary:logistic", right, start, settings)
            extra = trees.add(walk.bins[:, n_fit:], np.zeros(len(right) - n_fit, np.float32))
            gain = (
                np.logaddexp(0, np.where(right[n_fit:], -1, 1) * start[n_fit:])
                - np.logaddexp(0, np.where(right[n_fit:], -1, 1) * (start[n_fit:] + extra))
            ).sum()
            if gain < E("MG", 2.0):
                trees = Trees.none()
            elif E("CAL", 1):
                trees = trees.scaled(calibrate(start[n_fit:], extra, right[n_fit:], prior=1, strength=20))
            idle = 0 if len(trees) else idle + 1
        levels.append(Level(trust, trees))
        walk.move(right)
    return replace(step, levels=tuple(levels))


def _outline(sheet: Sheet, people: Ints, column: int, context: Ints, n_train: int) -> Step:
    """A step with its states, ladder and hints, but no trees yet."""
    marginal, view = sheet.marginals[column], sheet.views[column]
    numbers = np.array([c for c in context if not (marginal.is_label or sheet.marginals[c].is_label)], np.int64)
    copies = _copies(sheet, people, column, numbers)
    counts = np.bincount(states(sheet, column, copies), minlength=len(marginal) + len(copies)).astype(np.float64)
    canonical = Canonical(np.empty((0, 0)), np.empty((view.n_knots, 0)), np.empty(0))
    if len(context) and view.n_knots > 1:
        both = [*context, column]
        means, covariance, starts = views.gram([sheet.views[c] for c in both], [sheet.cells[c, :n_train] for c in both])
        source, target = np.arange(starts[-2]), np.arange(starts[-2], starts[-1])
        canonical = Canonical.fit(covariance, means, source, target, n_train, hints.RIDGE)
    centres = view.interpolate(canonical.centres).astype(np.float64)
    centres = np.vstack([centres, np.tile(np.average(centres, 0, marginal.counts), (len(copies), 1))])
    if marginal.is_label:
        divide = partial(_by_likeness, counts, centres / np.sqrt(canonical.noise))
    else:
        divide = partial(_by_value, counts, marginal)
    ladder = Ladder.grow(counts, divide)
    discriminant = Discriminant.fit(ladder, canonical.weights, centres, canonical.noise)
    guesses = hints.guesses(sheet.values[numbers, :n_train], sheet.values[column, :n_train])
    return Step(column, context, copies, numbers, guesses, ladder, discriminant, ())


def _copies(sheet: Sheet, people: Ints, column: int, numbers: Ints) -> Ints:
    """The earlier columns that this one equals far more often than it would in shuffled rows."""
    n_rows = len(people)
    found, taken = [], np.zeros(n_rows, bool)
    for source in numbers:
        same = is_copy(sheet, column, source) & ~taken
        if same.sum() > 0.003 * n_rows and headcount(people[same]) >= 2 * CROWD:
            if same.sum() > 10 * is_copy(sheet, column, source, shift=n_rows // 2).sum():
                found.append(source)
                taken |= same
    return np.array(found, np.int64)


def _by_value(counts: Floats, marginal: Marginal, states: Ints) -> tuple[Ints, int]:
    """Nulls and copies are decided first. Ordinary cells stay in order, so each decision is a threshold."""
    n_ordinary = int(np.searchsorted(states, marginal.n_known))
    return states, n_ordinary if 0 < n_ordinary < len(states) else balanced(counts[states])


def _by_likeness(counts: Floats, centres: Floats, states: Ints) -> tuple[Ints, int]:
    """Labels that go with like rows stay together, so the early decisions are the ones that can be learnt."""
    weights = counts[states]
    offsets = centres[states] - np.average(centres[states], 0, weights)
    if not offsets.any():
        states = states[np.argsort(-weights, kind="stable")]
        return states, balanced(counts[states])
    along = offsets @ np.linalg.eigh((offsets.T * weights) @ offsets)[1][:, -1]
    order = np.argsort(along, kind="stable")
    left, total = np.cumsum(weights[order])[:-1], np.cumsum((weights * along)[order])[:-1]
    # The variance between the sides, with a lean towards equal sides, which keeps the ladder short.
    return states[order], int(np.argmax(total**2 / (left * (weights.sum() - left)) ** E("BAL", 0.5))) + 1
