"""Whether models learnt from synthetic rows work on real ones. Tables are encoded matrices."""

import warnings
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from rowloom.expectations.arrays import Floats
from rowloom.expectations.fidelity.judge import Judge
from rowloom.tables.arrays import Mask

MAX_LEVELS = 30


class Task:
    """Predicting the column `target` from the others. Rows whose target is a null number are left out."""

    def __init__(self, training: Floats, is_label: Mask, target: int) -> None:
        self.target, self.is_label, self.classifies = target, is_label, bool(is_label[target])
        others = np.arange(len(is_label)) != target
        labels = OneHotEncoder(drop="first", sparse_output=False, handle_unknown="ignore", max_categories=MAX_LEVELS)
        numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
        self.design = make_column_transformer((labels, others & is_label), (numbers, others & ~is_label)).fit(training)

    def examples(self, table: Floats) -> tuple[Floats, Floats]:
        table = table[~np.isnan(table[:, self.target])]
        with warnings.catch_warnings(action="ignore"):  # of labels that the training rows lack
            return self.design.transform(table) if len(table) else table, table[:, self.target]

    def scores(self, learn: Floats, test: Floats, seed: int) -> dict[str, float]:
        """Means over a linear model, AdaBoost, a random forest and XGBoost: AUC and macro F1, or R² and MAPE."""
        (x, y), (x_test, y_test) = self.examples(learn), self.examples(test)
        if min(len(np.unique(y)), len(np.unique(y_test))) < 2:
            return {}
        runs = (_classify if self.classifies else _regress)(x, y, x_test, y_test, seed)
        return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}

    def judged(self, judge: Judge, learn: Floats, test: Floats) -> dict[str, float]:
        """The same scores for the second judge alone, which takes labels and nulls as they are."""
        known = (table[~np.isnan(table[:, self.target])] for table in (learn, test))
        (x, y), (x_test, y_test) = ((np.delete(table, self.target, 1), table[:, self.target]) for table in known)
        if min(len(np.unique(y)), len(np.unique(y_test))) < 2:
            return {}
        is_label = np.delete(self.is_label, self.target)
        if self.classifies:
            return _class_scores(judge.chances(x, y, x_test, is_label), np.unique(y), y_test)
        return _number_scores(judge.guesses(x, y, x_test, is_label), y_test)

    def coefficient_bias(self, real: Floats, synthetic: Floats) -> float:
        """The median relative error of least-squares coefficients, in percent. The target must be a number."""
        truth, estimate = (linear_model.LinearRegression().fit(*self.examples(t)).coef_ for t in (real, synthetic))
        used = truth != 0
        return float(100 * np.median(np.abs(estimate[used] / truth[used] - 1))) if used.any() else 0.0


def _classify(x: Floats, y: Floats, x_test: Floats, y_test: Floats, seed: int) -> list[dict[str, Any]]:
    classes, codes = np.unique(y, return_inverse=True)
    models = [
        linear_model.LogisticRegression(max_iter=500),
        ensemble.AdaBoostClassifier(random_state=seed),
        ensemble.RandomForestClassifier(random_state=seed),
        XGBClassifier(n_jobs=1),
    ]
    return [_class_scores(model.fit(x, codes).predict_proba(x_test), classes, y_test) for model in models]


def _regress(x: Floats, y: Floats, x_test: Floats, y_test: Floats, seed: int) -> list[dict[str, Any]]:
    models = [
        linear_model.LinearRegression(),
        ensemble.AdaBoostRegressor(random_state=seed),
        ensemble.RandomForestRegressor(random_state=seed),
        XGBRegressor(n_jobs=1),
    ]
    return [_number_scores(model.fit(x, y).predict(x_test), y_test) for model in models]


def _class_scores(chances: Floats, classes: Floats, truth: Floats) -> dict[str, Any]:
    # A class that the model never saw gets a constant score, and so an AUC of a half.
    aucs = [metrics.roc_auc_score(truth == c, chances[:, classes == c].sum(1)) for c in np.unique(truth)]
    return {"auc": np.mean(aucs), "f1": metrics.f1_score(truth, classes[chances.argmax(1)], average="macro")}


def _number_scores(guess: Floats, truth: Floats) -> dict[str, Any]:
    nonzero = truth != 0  # no error is a percentage of zero
    mape = 100 * metrics.mean_absolute_percentage_error(truth[nonzero], guess[nonzero])
    return {"r2": metrics.r2_score(truth, guess), "mape": mape}
