"""A classifier of real against synthetic rows, whose odds say which rows of a larger pool to keep.

It sees only binned columns, and never the distance to a real row.
"""

from dataclasses import dataclass

import numpy as np

from rowloom.generators import selection, views
from rowloom.generators.boosting import Boosting, Problem, calibrate
from rowloom.generators.cascade.plan import plan
from rowloom.generators.interface import Effort, Rows, Sampler
from rowloom.generators.marginal import Marginal, locate
from rowloom.generators.runner import Runner
from rowloom.generators.trees import Bins, Trees
from rowloom.generators.views import View
from rowloom.tables.crowds import Floats
from rowloom.tables.storage import stored

import os

E = lambda k, v: type(v)(os.environ.get(k, v))
JUDGES = E("J", 2)
HELD_OUT = 0.15
MAX_ROWS = 100_000
BOOSTING = {
    "normal": Boosting(
        rounds=E("CR", 300),
        rate=E("CETA", 0.15),
        depth=E("CD", 6),
        patience=10,
        tolerance=E("CTOL", 2e-5),
        min_weight=E("CMW", 10.0),
        shrinkage=10,
        column_share=E("CCS", 0.5),
    ),
    "best": Boosting(rounds=800, rate=0.08, depth=6, patience=20, min_weight=10, shrinkage=10),
}
MAX_POOL = {"normal": E("POOL", 4.0), "best": 8.0}


@stored("critic")
@dataclass(frozen=True, eq=False)
class Critic:
    """`pool` is how many rows to draw for each one that is kept."""

    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    judges: tuple[Trees, ...]
    pool: float

    def features(self, values: Floats) -> Bins:
        return views.features(list(self.views), list(locate(self.marginals, values)), len(values))

    def log_odds(self, values: Floats) -> Floats:
        bins, margins = self.features(values), np.zeros(len(values), np.float32)
        for judge in self.judges:
            judge.add(bins, margins)
        return margins.astype(np.float64)


def fit_critic(sampler: Sampler, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Critic | None:
    """None at `quick` effort, and where held-out people show no gain."""
    if effort not in BOOSTING or not rows.marginals:
        return None
    blank = Critic(rows.marginals, plan(rows.marginals, locate(rows.marginals, rows.values))[0], (), 1)
    fitted = runner.map(_fit_judge, (sampler, rows, blank, BOOSTING[effort], seed), range(JUDGES))
    if sum(gain for _, gain, _ in fitted) < 3 * JUDGES:
        return None
    critic = Critic(blank.marginals, blank.views, tuple(trees.scaled(1 / JUDGES) for trees, _, _ in fitted), 1)
    log_odds = critic.log_odds(np.vstack([probes for _, _, probes in fitted]))
    pool = selection.pool_factor(log_odds, error=E("ERR", 0.01), most=MAX_POOL[effort])
    return Critic(critic.marginals, critic.views, critic.judges, pool)


def _fit_judge(shared: tuple[Sampler, Rows, Critic, Boosting, int], index: int) -> tuple[Trees, float, Floats]:
    """The trees, their gain in log-likelihood on held-out rows, and some synthetic rows that they did not learn."""
    sampler, rows, blank, boosting, seed = shared
    rng = np.random.default_rng([seed, index, 1])
    real, is_held = rows.values[:MAX_ROWS], rows.held_out(rng, HELD_OUT)[:MAX_ROWS]
    ratio = E("NEG", 1.0)
    made = sampler.draw(int(ratio * len(real)), rng)
    n_held = int(HELD_OUT * len(made))
    parts = real[~is_held], made[n_held:], real[is_held], made[:n_held]
    bins, n_train = blank.features(np.vstack(parts)), len(parts[0]) + len(parts[1])
    is_real = np.repeat([True, False, True, False], [len(part) for part in parts])
    start = np.full(len(is_real), -np.log(ratio), np.float32)
    is_label = np.concatenate([view.is_label for view in blank.views])
    trees = Problem(bins, is_label, n_train).fit("binary:logistic", is_real, start, boosting)
    score, truth, start = (
        trees.add(bins[:, n_train:], np.zeros(len(is_real) - n_train, np.float32)),
        is_real[n_train:],
        start[n_train:],
    )
    factor = calibrate(start, score, truth, prior=1, strength=10)
    sign = np.where(truth, -1, 1)
    gain = float((np.logaddexp(0, sign * start) - np.logaddexp(0, sign * (start + factor * score))).sum())
    return trees.scaled(factor * E("CF", 1.0)), gain, made[: min(n_held, 4096)]
