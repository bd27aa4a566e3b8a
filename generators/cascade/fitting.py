"""Fits a cascade: one independent job for each column."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rowloom.generators.boosting import Boosting
from rowloom.generators.cascade import likeness
from rowloom.generators.cascade.descent import Descent
from rowloom.generators.cascade.ladder import Ladder, balanced
from rowloom.generators.cascade.learning import Work, learn
from rowloom.generators.cascade.model import Cascade
from rowloom.generators.cascade.plan import Place, blur, plan
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import FEW_LABELS, Step
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.marginal import Marginal
from rowloom.generators.runner import Runner
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats, Ints

HELD_OUT = 0.1
LIKENESS_COLUMNS = 12
WIDE_GAP = 0.6
FULL_PACE_ROWS = 12_000
WORK = {
    "quick": Work(Descent(32, checks=6, patience=1, tolerance=3e-3, rate=0.02), Boosting(20, 0.4, 4, 2, 1e-3)),
    "normal": Work(Descent(64, checks=26, patience=3, tolerance=3e-4), Boosting(150, 0.25, 6, 3, 1e-4, min_gain=1)),
    "best": Work(Descent(128, checks=120, patience=12, tolerance=2e-5), Boosting(600, 0.1, 6, 10, 1e-5, min_gain=1)),
}


@dataclass(frozen=True, eq=False)
class Task:
    rows: Rows
    views: tuple[View, ...]
    places: dict[int, Place]
    work: Work
    seed: int


@dataclass(frozen=True)
class CascadeGenerator:
    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Cascade:
        views = tuple(View.of(marginal) for marginal in rows.marginals)
        places = plan(_sheet(rows, views), rows.people, rows.given)
        rows = replace(rows, values=blur(_sheet(rows, views), places, np.random.default_rng(seed)).values.T)
        longest_first = sorted(places, key=lambda c: -len(places[c].context) * np.log(len(rows.marginals[c])))
        steps = runner.map(
            fit_column, Task(rows, views, places, replace(WORK[effort], crowd=rows.crowd), seed), longest_first
        )
        return Cascade(rows.marginals, views, tuple(steps[longest_first.index(column)] for column in places))


def fit_column(task: Task, column: int) -> Step:
    rng = np.random.default_rng([task.seed, column])
    # Each column holds out other people, so that every row teaches most of the model.
    is_held = task.rows.held_out(rng, HELD_OUT)
    order, n_train = np.argsort(is_held, kind="stable"), int((~is_held).sum())
    place = task.places[column]
    sheet = _sheet(task.rows, task.views).part(order, [column, *place.context])
    outline = Step(column, *place, _ladder(sheet, column, place, n_train))
    work = task.work
    if work.descent and len(outline.ladder.states) <= FEW_LABELS:
        # A row makes only a decision or two here, so slopes are noisy, and a long table has steps to spare.
        pace = float(np.clip(np.sqrt(FULL_PACE_ROWS / max(n_train, 1)), 0.4, 1))
        descent = replace(work.descent, rate=work.descent.rate * pace, tolerance=work.descent.tolerance * pace)
        work = replace(work, descent=descent)
    return learn(outline, sheet, task.rows.people[order], n_train, work, rng)[0]


def _sheet(rows: Rows, views: tuple[View, ...]) -> Sheet:
    return Sheet(rows.marginals, views, rows.values.T, rows.cells)


def _ladder(sheet: Sheet, column: int, place: Place, n_train: int) -> Ladder:
    marginal, others = sheet.marginals[column], place.context[:LIKENESS_COLUMNS]
    counts = 1.0 * np.bincount(sheet.states(column, place.copies), minlength=len(marginal) + len(place.copies))
    if not marginal.is_label:
        return Ladder.grow(counts, marginal.n_known, partial(_divide_numbers, counts, marginal))
    centres: Floats = np.empty((len(marginal), 0))
    if len(others) and len(marginal) > 2:
        views, cells = [sheet.views[c] for c in others], list(sheet.cells[others, :n_train])
        centres = likeness.centres(views, cells, sheet.cells[column, :n_train], len(marginal))
    return Ladder.grow(counts, 0, partial(likeness.divide, counts, centres))


def _divide_numbers(counts: Floats, marginal: Marginal, states: Ints) -> tuple[Ints, int]:
    """Nulls and copies are decided first, then the side of a wide gap. Cells stay in order, so a cut is a threshold."""
    n_ordinary = int(np.searchsorted(states, marginal.n_known))
    if n_ordinary < len(states):
        return states, n_ordinary or balanced(counts[states])
    low, high = marginal.low[states], marginal.high[states]
    gaps = low[1:] - high[:-1]
    return states, int(np.argmax(gaps)) + 1 if gaps.max() > WIDE_GAP * (high[-1] - low[0]) else balanced(counts[states])
