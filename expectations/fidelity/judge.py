"""A second kind of model for detection and utility, since a generator can be tuned to fool the first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats
from rowloom.tables.arrays import Mask

MAX_CLASSES = 100


@dataclass(frozen=True)
class Judge:
    """Each function fits a scikit-learn estimator to a DataFrame of numbers and categories, with nulls."""

    name: str
    classifier: Callable[[pd.DataFrame, Floats], Any]
    regressor: Callable[[pd.DataFrame, Floats], Any]

    def chances(self, x: Floats, y: Floats, x_test: Floats, is_label: Mask) -> Floats:
        """A column for each class of `y`, in sorted order."""
        return self.classifier(_frame(x, is_label), y).predict_proba(_frame(x_test, is_label))

    def guesses(self, x: Floats, y: Floats, x_test: Floats, is_label: Mask) -> Floats:
        return self.regressor(_frame(x, is_label), y).predict(_frame(x_test, is_label))


def usual_target(real: Floats, is_label: Mask) -> int | None:
    """The last column that varies, but for labels of very many kinds. None if no other column could predict it."""
    kinds = np.array([len(np.unique(x[~np.isnan(x)])) for x in real.T])
    fit = np.flatnonzero((kinds > 1) & ~(is_label & (kinds > MAX_CLASSES)))
    return int(fit[-1]) if len(fit) and len(kinds) > 1 else None


def _frame(values: Floats, is_label: Mask) -> pd.DataFrame:
    return pd.DataFrame(values).astype(dict.fromkeys(np.flatnonzero(is_label).tolist(), "category"))
