"""A classifier of real against synthetic rows, whose odds say which rows of a larger pool to keep.

Its judges are steps of the cascade that predict one more column: whether a row is real. They see distributions only,
never the distance to a real row.
"""

from dataclasses import dataclass, replace

import numpy as np

from rowloom.generators import selection
from rowloom.generators.boosting import Boosting
from rowloom.generators.cascade.descent import Descent
from rowloom.generators.cascade.ladder import Ladder
from rowloom.generators.cascade.learning import Work, learn
from rowloom.generators.cascade.plan import plan
from rowloom.generators.cascade.step import Sheet, Step, Walk
from rowloom.generators.interface import Effort, Rows, Sampler
from rowloom.generators.marginal import Marginal
from rowloom.generators.runner import Runner
from rowloom.generators.views import View
from rowloom.tables.crowds import Floats, Ints
from rowloom.tables.storage import stored

JUDGES = 2
BINS = 128
NEGATIVES = 1.0
HELD_OUT = 0.15
PROBE_ROWS = 4096
MIN_GAIN = 4
"""In held-out log-likelihood, for each judge."""
UNREACHED = 0.01
"""The share of the critic's weight that may be out of the pool's reach."""
WORK = {
    "normal": Work(
        Descent(64, 30, 4, 1e-4, table_prior=10), Boosting(300, 0.15, 6, 10, 2e-5, min_weight=10, column_share=0.5)
    ),
    "best": Work(Descent(128, 60, 8, 2e-5), Boosting(800, 0.08, 6, 20, min_weight=10, column_share=0.5)),
}
MAX_POOL = {"normal": 3.0, "best": 8.0}
VERDICT = Marginal.of_labels(np.array([0.0, 1.0]), np.zeros(2, bool))


@stored("critic")
@dataclass(frozen=True, eq=False)
class Critic:
    """`marginals` and `views` end with the verdict's. `pool` is how many rows to draw for each one that is kept."""

    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    judges: tuple[Step, ...]
    pool: float

    def sheet(self, values: Floats, is_real: np.ndarray | bool = False) -> Sheet:
        verdicts = np.broadcast_to(is_real, len(values))
        return Sheet.of(self.marginals, self.views, np.vstack([values.T, verdicts]).T)

    def log_odds(self, values: Floats) -> Floats:
        sheet = self.sheet(values)
        return np.asarray(np.mean([Walk(judge, sheet).margins() for judge in self.judges], axis=0, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Task:
    sampler: Sampler
    rows: Rows
    blank: Critic
    links: Ints
    work: Work
    seed: int


def fit_critic(sampler: Sampler, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Critic | None:
    """None at `quick` effort, and where held-out people show no gain."""
    if effort not in WORK or len(rows.marginals) < 2:
        return None
    marginals = (*rows.marginals, VERDICT)
    blank = Critic(marginals, tuple(View.of(marginal, BINS) for marginal in marginals), (), 1)
    links = plan(Sheet(rows.marginals, blank.views[:-1], rows.values.T, rows.cells), rows.people).links
    fitted = runner.map(fit_judge, Task(sampler, rows, blank, links, WORK[effort], seed), range(JUDGES))
    judges, gains, probes = zip(*fitted, strict=True)
    if np.mean(gains) < MIN_GAIN:
        return None
    critic = replace(blank, judges=judges)
    log_odds = critic.log_odds(np.vstack(probes))
    return replace(critic, pool=selection.pool_factor(log_odds, error=UNREACHED, most=MAX_POOL[effort]))


def fit_judge(task: Task, index: int) -> tuple[Step, float, Floats]:
    """A judge with held-out people of its own, its gain on them, and some synthetic rows that it did not learn."""
    rows, rng = task.rows, np.random.default_rng([task.seed, index, 1])
    is_held, n_made = rows.held_out(rng, HELD_OUT), int(NEGATIVES * len(rows.people))
    made = np.vstack([task.sampler.draw(len(part), rng) for part in np.array_split(range(n_made), n_made // 2**15 + 1)])
    is_real = np.arange(len(is_held) + n_made) < len(is_held)
    is_held = np.append(is_held, np.arange(n_made) < is_held.mean() * n_made)
    order = np.argsort(is_held, kind="stable")
    sheet = task.blank.sheet(np.vstack([rows.values, made])[order], is_real[order])
    # Synthetic rows count as one person, so that they cannot make up a crowd.
    people = np.append(rows.people, np.full(n_made, rows.people.max() + 1))[order]
    verdict, nothing = len(rows.marginals), np.empty(0, np.int64)
    context = np.array(sorted(range(verdict), key=lambda column: -len(rows.marginals[column])))
    ladder = Ladder.grow(np.bincount(is_real).astype(np.float64), 0, lambda states: (states, 1))
    outline = Step(verdict, context, task.links, nothing, nothing, np.empty((0, 1)), ladder)
    return *learn(outline, sheet, people, int((~is_held).sum()), task.work, rng), made[
        : min(PROBE_ROWS, is_held[-n_made:].sum())
    ]
