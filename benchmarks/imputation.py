"""Fills 20% of cells, removed at random: rowloom against MissForest, in error and CPU seconds, fitting included.

The error is the mean over removed cells of the absolute error of a number scaled to [0, 1], and of a label's mismatch.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scorer import align, is_category
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401 (makes the next import possible)
from sklearn.impute import IterativeImputer

import rowloom


class Forest(RandomForestRegressor):
    """MissForest's trees vote on a column of labels. Those are the targets here that are not negative."""

    def fit(self, x, y):
        self.is_label_ = y.min() >= 0
        if not self.is_label_:
            return super().fit(x, y)
        self.classifier_ = RandomForestClassifier(random_state=0).fit(x, y)
        return self

    def predict(self, x):
        return self.classifier_.predict(x) if self.is_label_ else super().predict(x)


def miss_forest(gappy: pd.DataFrame) -> pd.DataFrame:
    numbers = gappy.select_dtypes("number")
    shift = numbers.max() + 1
    coded = gappy.apply(lambda c: c.cat.codes.where(c.notna()) if is_category(c) else c - shift[c.name])
    imputer = IterativeImputer(
        Forest(max_features="sqrt", random_state=0), max_iter=5, initial_strategy="most_frequent"
    )
    filled = pd.DataFrame(imputer.fit_transform(coded), columns=gappy.columns)
    return filled.apply(
        lambda c: (
            c + shift[c.name]
            if c.name in shift
            else pd.Categorical.from_codes(c.astype(int), dtype=gappy[c.name].dtype)
        )
    )


def error(truth: pd.DataFrame, filled: pd.DataFrame, removed: np.ndarray) -> float:
    def errors(real: pd.Series) -> pd.Series:
        if is_category(real):
            return real.astype(str) != filled[real.name].astype(str)
        return (real - filled[real.name]).abs() / ((real.max() - real.min()) or 1)

    return float(truth.apply(errors).to_numpy(float)[removed].mean())


IMPUTERS = {"MissForest": miss_forest, "cascade": lambda gappy: rowloom.fit(gappy).impute(gappy, seed=0)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("--rows", type=int, default=3000, help="rows of each table to use")
    parser.add_argument("--tables", nargs="+", default=["adult", "default", "shoppers", "magic", "beijing", "diabetes"])
    parser.add_argument("--imputers", nargs="+", default=list(IMPUTERS), choices=IMPUTERS)
    parser.add_argument("--seed", type=int, default=1, help="picks the rows and cells; 0 was used for tuning")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for name in args.tables:
        about = json.loads((args.data / name / "about.json").read_text())
        rows = pd.read_parquet(args.data / name / "train.parquet").sample(args.rows, random_state=args.seed)
        [truth] = align(rows, [], about["categorical"])
        removed = np.random.default_rng(args.seed).random(truth.shape) < 0.2
        for imputer in args.imputers:
            began = time.process_time()
            filled = IMPUTERS[imputer](truth.mask(removed))
            print(
                f"{name} {imputer}: error {error(truth, filled, removed):.4f}, {time.process_time() - began:.1f} s",
                flush=True,
            )
