"""A classifier of real against synthetic rows, whose odds say which rows of a larger pool to keep.

Its judges are steps of the cascade that predict one more column: whether a row is real. They see distributions only,
never the distance to a real row.
"""

from dataclasses import dataclass, replace

import numpy as np

from rowloom.generators import selection
from rowloom.generators.balance import Codes
from rowloom.generators.boosting import Boosting
from rowloom.generators.cascade.ladder import Ladder
from rowloom.generators.cascade.learning import Work, learn
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import Step, Walk
from rowloom.generators.interface import Drawer, Effort, Rows
from rowloom.generators.marginal import Marginal
from rowloom.generators.runner import Runner
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats
from rowloom.tables.crowds import headcount
from rowloom.tables.storage import stored

JUDGES = 2
MIN_PEOPLE = 2000
"""With fewer, a leaf is a handful of like rows, and the critic draws samples towards those very rows."""
BINS = 128
NEGATIVES = 3
"""Synthetic rows for each real one, up to `MAX_NEGATIVES` but never fewer than the real ones."""
MAX_NEGATIVES = 100_000
HELD_OUT = 0.15
RAKED_BINS = 24
RAKINGS = 6
RAKING_PRIOR = 30
PROBE_ROWS = 60_000
MIN_GAIN, MIN_GAIN_A_ROW = 4, 1e-4
"""In held-out log-likelihood, for each judge. A long table can prove a gain too small to be worth a larger pool."""
UNREACHED = 0.01
"""The share of the critic's weight that may be out of the pool's reach."""
# A good generator has the columns and pairs right, so the first trees gain nothing and need patience.
BOOSTING = {
    "normal": Boosting(rounds=300, rate=0.16, depth=8, patience=20, min_weight=5, column_share=0.6),
    "best": Boosting(rounds=800, rate=0.08, depth=8, patience=40, min_weight=5, column_share=0.6),
}
MIN_POOL = 1.5
MAX_POOL = {"normal": 5.0, "best": 8.0}
VERDICT = Marginal.of_labels(np.array([0.0, 1.0]), np.zeros(2, bool))


@stored("critic")
@dataclass(frozen=True, eq=False)
class Critic:
    """`marginals` and `views` end with the verdict's. `offsets` add to the log-odds of each cell of each column.

    `pool` is how many rows to draw for each one that is kept.
    """

    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    judges: tuple[Step, ...]
    offsets: tuple[Floats, ...]
    pool: float

    def sheet(self, values: Floats, is_real: np.ndarray | bool = False) -> Sheet:
        verdicts = np.broadcast_to(is_real, len(values))
        return Sheet.of(self.marginals, self.views, np.vstack([values.T, verdicts]).T)

    def judge(self, values: Floats) -> tuple[Floats, Codes]:
        """Each row's log-odds of being real, and its coarse bin in each column."""
        sheet = self.sheet(values)
        total = np.zeros(len(values))
        for judge in self.judges:
            total += Walk(judge, sheet).margins() / len(self.judges)
        for offsets, cells in zip(self.offsets, sheet.cells, strict=False):
            total += offsets[cells]
        bins = [view.coarse_bins(RAKED_BINS)[cells] for view, cells in zip(self.views[:-1], sheet.cells, strict=False)]
        return total, np.array(bins, np.uint16)


@dataclass(frozen=True, eq=False)
class Task:
    sampler: Drawer
    rows: Rows
    blank: Critic
    work: Work
    seed: int


def fit_critic(sampler: Drawer, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Critic | None:
    """None at `quick` effort, for small tables, and where held-out people show no gain."""
    if effort not in BOOSTING or len(rows.marginals) < 2 or headcount(rows.people) < MIN_PEOPLE:
        return None
    marginals = (*rows.marginals, VERDICT)
    blank = Critic(marginals, tuple(View.of(marginal, BINS) for marginal in marginals), (), (), 1)
    task = Task(sampler, rows, blank, Work(None, BOOSTING[effort]), seed)
    judges, gains = zip(*runner.map(fit_judge, task, range(JUDGES)), strict=True)
    if np.mean(gains) < max(MIN_GAIN, MIN_GAIN_A_ROW * len(rows.people)):
        return None
    task = replace(task, blank=replace(blank, judges=judges))
    log_odds, bins = (np.hstack(parts) for parts in zip(*runner.map(probe, task, range(JUDGES)), strict=True))
    return _rake(task.blank, log_odds, bins, MAX_POOL[effort])


def probe(task: Task, index: int) -> tuple[Floats, Codes]:
    """The verdict on synthetic rows that no judge learnt."""
    n_rows = min(PROBE_ROWS, NEGATIVES * len(task.rows.people)) // JUDGES
    return task.blank.judge(task.sampler.draw(n_rows, np.random.default_rng([task.seed, index, 2])))


def _rake(critic: Critic, log_odds: Floats, bins: Codes, max_pool: float) -> Critic:
    """Size the pool, and set offsets so that thinning it gives each column its real distribution.

    Thinning cannot add rows where the generator has too few, so unchecked it would bend columns that were right.
    """
    pool = max(selection.pool_factor(log_odds, error=UNREACHED, most=max_pool), MIN_POOL)
    groups = [view.coarse_bins(RAKED_BINS) for view in critic.views[:-1]]
    offsets = [np.zeros(len(group)) for group in groups]
    for _ in range(RAKINGS):
        kept = selection.chances(log_odds, int(len(log_odds) / pool)) * pool
        for marginal, group, rows, total in zip(critic.marginals, groups, bins, offsets, strict=False):
            wanted = np.bincount(group, marginal.counts, 256) * len(rows) / marginal.counts.sum()
            ratio = (wanted + RAKING_PRIOR) / (np.bincount(rows, kept, 256) + RAKING_PRIOR)
            kept *= ratio[rows]
            log_odds += np.log(ratio)[rows]
            total += np.log(ratio)[group]
    return replace(critic, offsets=tuple(offsets), pool=pool)


def fit_judge(task: Task, index: int) -> tuple[Step, float]:
    """A judge with held-out people of its own, and its gain on them."""
    rows, rng = task.rows, np.random.default_rng([task.seed, index, 1])
    is_held = rows.held_out(rng, HELD_OUT)
    n_made = int(np.clip(MAX_NEGATIVES, len(is_held), NEGATIVES * len(is_held)))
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
    outline = Step(verdict, context, nothing.reshape(0, 2), nothing, nothing, np.empty((0, 1)), ladder)
    return learn(outline, sheet, people, int((~is_held).sum()), task.work, rng)
