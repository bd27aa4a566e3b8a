"""Fits a cascade: one independent job for each column."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from rowloom.generators.boosting import Boosting
from rowloom.generators.cascade import arithmetic, likeness
from rowloom.generators.cascade.descent import Descent
from rowloom.generators.cascade.ladder import Ladder, balanced
from rowloom.generators.cascade.learning import Work, learn
from rowloom.generators.cascade.model import Cascade
from rowloom.generators.cascade.plan import Plan, numbers, plan
from rowloom.generators.cascade.step import Sheet, Step
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.runner import Runner
from rowloom.generators.views import View
from rowloom.tables.crowds import Floats, Ints

HELD_OUT = 0.1
LIKENESS_COLUMNS = 12
WORK = {
    "quick": Work(Descent(32, checks=6, patience=1, tolerance=3e-3, rate=0.02), Boosting(20, 0.4, 4, 2, 1e-3)),
    "normal": Work(Descent(64, checks=40, patience=4, tolerance=3e-4), Boosting(150, 0.25, 6, 3, 1e-4, min_gain=1)),
    "best": Work(Descent(128, checks=120, patience=12, tolerance=2e-5), Boosting(600, 0.1, 6, 10, 1e-5, min_gain=1)),
}


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    views: tuple[View, ...]
    plan: Plan
    work: Work
    seed: int


@dataclass(frozen=True)
class CascadeGenerator:
    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Cascade:
        views = tuple(View.of(marginal) for marginal in rows.marginals)
        task = Task(rows, views, plan(_sheet(rows, views), rows.people), WORK[effort], seed)
        contexts = task.plan.contexts
        longest_first = sorted(contexts, key=lambda c: -len(contexts[c]) * np.log(len(rows.marginals[c])))
        steps = {step.column: step for step in runner.map(fit_column, task, longest_first)}
        return Cascade(rows.marginals, views, tuple(steps[column] for column in contexts))


def fit_column(task: Task, column: int) -> Step:
    rng = np.random.default_rng([task.seed, column])
    # Each column holds out other people, so that every row teaches most of the model.
    is_held = task.rows.held_out(rng, HELD_OUT)
    order, n_train = np.argsort(is_held, kind="stable"), int((~is_held).sum())
    sheet = _sheet(task.rows, task.views).take(order)
    return learn(_outline(sheet, task.plan, column, n_train), sheet, task.rows.people[order], n_train, task.work, rng)[
        0
    ]


def _sheet(rows: Rows, views: tuple[View, ...]) -> Sheet:
    return Sheet(rows.marginals, views, rows.values.T, rows.cells)


def _outline(sheet: Sheet, plan: Plan, column: int, n_train: int) -> Step:
    """A step with its states, ladder and guesses."""
    marginal, context = sheet.marginals[column], plan.contexts[column]
    copies, links = plan.links[plan.links[:, 0] == column, 1], plan.links[np.isin(plan.links, context).all(axis=1)]
    counts = np.bincount(sheet.states(column, copies), minlength=len(marginal) + len(copies)).astype(np.float64)
    if marginal.is_label:
        centres, others = np.empty((len(marginal), 0)), context[:LIKENESS_COLUMNS]
        if len(others) and len(marginal) > 2:
            views, cells = [sheet.views[c] for c in others], sheet.cells[others, :n_train]
            centres = likeness.centres(views, list(cells), sheet.cells[column, :n_train], len(marginal))
        ladder = Ladder.grow(counts, 0, partial(likeness.divide, counts, centres))
    else:
        ladder = Ladder.grow(counts, marginal.n_known, partial(_divide_numbers, counts, marginal.n_known))
    earlier = numbers(sheet, column, context)
    guesses = arithmetic.guesses(sheet.values[earlier, :n_train], sheet.values[column, :n_train])
    return Step(column, context, links, copies, earlier, guesses, ladder)


def _divide_numbers(counts: Floats, n_ordered: int, states: Ints) -> tuple[Ints, int]:
    """Nulls and copies are decided first. Ordinary cells stay in order, so each decision is a threshold."""
    n_ordinary = int(np.searchsorted(states, n_ordered))
    return states, n_ordinary if 0 < n_ordinary < len(states) else balanced(counts[states])
