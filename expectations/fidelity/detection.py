"""How well boosted trees tell synthetic rows from real ones."""

import numpy as np
import xgboost as xgb

from rowloom.expectations.arrays import some
from rowloom.expectations.privacy.bounds import Normal, auc
from rowloom.expectations.space import Points

ROWS = 20_000
ROUNDS = 120
TREES = {"objective": "binary:logistic", "max_depth": 6, "eta": 0.2, "nthread": 1}


def detection(training: Points, holdout: Points, synthetic: Points, rng: np.random.Generator) -> Normal | None:
    """The AUC, where a half is perfect, or None without rows to judge by.

    The trees learn from training rows and are judged on unseen ones. An AUC well under a half is a sign of copying.
    """
    n = min(len(training), len(synthetic) * 4 // 5, ROWS)
    if not (n and len(holdout) and training.columns):
        return None
    made = synthetic[some(len(synthetic), n + ROWS, rng)]
    learn, is_synthetic = _matrix(training[some(len(training), n, rng)], made[:n])
    learn.set_label(is_synthetic)
    judge, is_synthetic = _matrix(holdout[some(len(holdout), ROWS, rng)], made[n:])
    return auc(xgb.train(TREES, learn, ROUNDS).predict(judge), is_synthetic)


def _matrix(real: Points, synthetic: Points) -> tuple[xgb.DMatrix, np.ndarray]:
    values = np.vstack([real.values, synthetic.values]) + real.is_label  # a rare label's code is -1
    kinds = ["c" if label else "q" for label in real.is_label]
    matrix = xgb.DMatrix(values, feature_types=kinds, enable_categorical=True, nthread=1)
    return matrix, np.arange(len(values)) >= len(real)
