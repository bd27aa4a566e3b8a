"""How well boosted trees, or a second judge, tell synthetic rows from real ones."""

from functools import partial

import numpy as np

from rowloom.expectations.arrays import Floats, some
from rowloom.expectations.fidelity.judge import Judge
from rowloom.expectations.privacy.bounds import Normal, auc
from rowloom.expectations.space import Points
from rowloom.tables.arrays import Mask

ROWS = 20_000
ROUNDS = 120
TREES = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.2, "nthread": 1}


def detection(
    training: Points,
    holdout: Points,
    synthetic: Points,
    rng: np.random.Generator,
    judge: Judge | None = None,
    fresh: Points | None = None,
) -> Normal | None:
    """The AUC, where a half is perfect, or None without rows to judge by.

    The model learns from training rows and is judged on unseen ones. An AUC well under a half is a sign of copying.
    Luck cancels out within one sample, so its parts mislead about each other: `fresh` is another to be judged on.
    """
    n = min(len(training), len(synthetic) * 4 // 5, ROWS)
    if not (n and len(holdout) and training.columns):
        return None
    made = synthetic[some(len(synthetic), n + ROWS, rng)]
    asked = made[n:] if fresh is None or not len(fresh) else fresh[some(len(fresh), ROWS, rng)]
    x, y = _pool(training[some(len(training), n, rng)], made[:n])
    x_test, y_test = _pool(holdout[some(len(holdout), ROWS, rng)], asked)
    if judge:
        return auc(judge.chances(x, y, x_test, training.is_label)[:, 1], y_test)
    import xgboost as xgb  # slow to import, and a run that finds nothing to do never gets here

    kinds = ["c" if label else "q" for label in training.is_label]
    matrix = partial(xgb.DMatrix, feature_types=kinds, enable_categorical=True, nthread=1)
    return auc(xgb.train(TREES, matrix(x, y), ROUNDS).predict(matrix(x_test)), y_test)


def _pool(real: Points, synthetic: Points) -> tuple[Floats, Mask]:
    """The rows of both, and which of them are synthetic."""
    values = np.vstack([real.values, synthetic.values]) + real.is_label  # a rare label's code is -1
    return values, np.arange(len(values)) >= len(real)
