"""Learns a class of 25 rows: rebalancing with rowloom, against SMOTE and against class weights.

Each figure is XGBoost's test AUC, as a mean over ten draws of 25 rows of the rare class and 2,475 of the other.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from scorer import align
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import rowloom

RARE, USUAL = 25, 2475


def smote(rare: pd.DataFrame, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """SMOTE-NC (Chawla et al., 2002): numbers lie between two neighbours, and labels are the neighbours' commonest."""
    numbers = rare.select_dtypes("number")
    labels = rare.drop(columns=numbers.columns)
    places = ((numbers - numbers.mean()) / (numbers.std() + 1e-9)).join(
        pd.get_dummies(labels) / np.sqrt(2) if labels.shape[1] else []
    )
    near = NearestNeighbors(n_neighbors=5).fit(places.to_numpy(float)).kneighbors(return_distance=False)
    start = rng.integers(0, len(rare), n_rows)
    a, b = numbers.to_numpy()[start], numbers.to_numpy()[near[start, rng.integers(0, 5, n_rows)]]
    made = pd.DataFrame(a + rng.random((n_rows, 1)) * (b - a), columns=numbers.columns)
    for name, column in labels.items():
        commonest = np.array([np.bincount(codes).argmax() for codes in column.cat.codes.to_numpy()[near]])
        made[name] = pd.Categorical.from_codes(commonest[start], dtype=column.dtype)
    return made[rare.columns]


def trial(train: pd.DataFrame, test: pd.DataFrame, target: str, seed: int) -> dict[str, float]:
    label = train[target].value_counts().idxmin()
    rare, usual = train[train[target] == label], train[train[target] != label]
    real = pd.concat([rare.sample(RARE, random_state=seed), usual.sample(USUAL, random_state=seed)])

    def auc(rows: pd.DataFrame, weight: float = 1) -> float:
        trees = xgboost.XGBClassifier(max_depth=4, learning_rate=0.1, enable_categorical=True, scale_pos_weight=weight)
        trees.fit(rows.drop(columns=target), rows[target] == label)
        return roc_auc_score(test[target] == label, trees.predict_proba(test.drop(columns=target))[:, 1])

    made = rowloom.fit(real, seed=seed, protect=False).sample(USUAL - RARE, seed, where={target: label})
    mixed = smote(real[:RARE].drop(columns=target), USUAL - RARE, np.random.default_rng(seed)).assign(**{target: label})
    return {
        "as it is": auc(real),
        "class weights": auc(real, USUAL / RARE),
        "SMOTE": auc(pd.concat([real, mixed[real.columns].astype(real.dtypes)])),
        "rowloom": auc(pd.concat([real, made.astype(real.dtypes)])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore", rowloom.FewRowsWarning)
    for name in "adult", "default", "shoppers", "magic":
        about = json.loads((folder / name / "about.json").read_text())
        train, test = (pd.read_parquet(folder / name / f"{part}.parquet") for part in ("train", "test"))
        train, test = align(train, [test], about["categorical"])
        trials = pd.DataFrame(trial(train, test, about["target"], seed) for seed in range(10))
        print(name, trials.mean().round(3).to_dict(), flush=True)
