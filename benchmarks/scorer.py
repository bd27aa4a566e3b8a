"""Scores a synthetic table against a reference table, sharing no code with rowloom.

The generator must have seen the training rows only, and should make as many rows.

shape    mean per-column error in %, Kolmogorov-Smirnov or total variation (TabDiff's Shape)
trend    mean per-pair error in %, Pearson gap or contingency distance (TabDiff's Trend)
detect   AUC of XGBoost telling synthetic rows from unseen real rows; 0.5 is perfect
neural   the same for a small neural network, which tree models cannot be tuned to fool
c2st     XGBoost's AUC by the published protocol: default XGBoost, 3 folds, against the training rows
utility  test AUC (or RMSE, in the target's own unit) of XGBoost trained on the synthetic rows
memorised  % of synthetic rows nearer to a training row than chance explains; 0 is perfect, a copy is 100
member   AUC of telling training rows from unseen rows by distance to the synthetic rows; 0.5 is perfect
"""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TREES = {"n_estimators": 300, "max_depth": 6, "learning_rate": 0.1, "enable_categorical": True}
PROBES = 5000


def align(train: pd.DataFrame, others: list[pd.DataFrame], categorical: list[str]) -> list[pd.DataFrame]:
    """Give all frames the same columns: shared category dtypes, and floats for the rest."""
    frames = [frame[train.columns].reset_index(drop=True) for frame in (train, *others)]
    for column in train.columns:
        if column in categorical:
            labels = [frame[column].astype("string").fillna("<null>") for frame in frames]
            dtype = pd.CategoricalDtype(sorted(set().union(*map(set, labels))))
            values = [label.astype(dtype) for label in labels]
        elif train[column].dtype.kind == "M":
            epoch = pd.Timestamp(0, tz="UTC")
            values = [(pd.to_datetime(frame[column], utc=True) - epoch).dt.total_seconds() for frame in frames]
        else:
            values = [frame[column].astype("float64") for frame in frames]
        for frame, value in zip(frames, values, strict=True):
            frame[column] = value
    return frames


def is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def total_variation(real: np.ndarray, fake: np.ndarray) -> float:
    shares = [pd.Series(codes).value_counts(normalize=True) for codes in (real, fake)]
    return float(shares[0].sub(shares[1], fill_value=0).abs().sum() / 2)


def shape(real: pd.DataFrame, fake: pd.DataFrame) -> float:
    def error(a: pd.Series, b: pd.Series) -> float:
        if is_category(a):
            return total_variation(a.cat.codes.to_numpy(), b.cat.codes.to_numpy())
        return ks_2samp(a.fillna(-np.inf), b.fillna(-np.inf), method="asymp").statistic

    return 100 * float(np.mean([error(real[c], fake[c]) for c in real]))


def trend(real: pd.DataFrame, fake: pd.DataFrame) -> float:
    def cells(column: str, frame: pd.DataFrame) -> np.ndarray:
        if is_category(real[column]):
            return frame[column].cat.codes.to_numpy(np.int64)
        edges = np.histogram_bin_edges(real[column].dropna())[1:-1]
        return np.where(frame[column].isna(), 10, np.digitize(frame[column], edges))

    binned = [{c: cells(c, frame) for c in real} for frame in (real, fake)]
    errors = []
    for a, b in itertools.combinations(real.columns, 2):
        if is_category(real[a]) or is_category(real[b]):
            errors.append(total_variation(*(side[a] * 2**32 + side[b] for side in binned)))
        else:
            errors.append(abs(real[a].corr(real[b]) - np.nan_to_num(fake[a].corr(fake[b]))) / 2)
    return 100 * float(np.nanmean(errors))


def detect(train: pd.DataFrame, test: pd.DataFrame, fake: pd.DataFrame, *again: pd.DataFrame) -> dict[str, float]:
    """Learn on training rows, judge on unseen rows, so that copying cannot push the AUC under 0.5."""
    import xgboost as xgb  # here, so that Shape and Trend work on a GPU image that lacks it

    fake = fake.sample(frac=1, random_state=0)
    cut = min(len(train), len(fake) * 4 // 5)
    learn, judge = pd.concat([train.sample(cut, random_state=0), fake[:cut]]), pd.concat([test, fake[cut:]])
    known, truth = np.repeat([0, 1], cut), np.repeat([0, 1], [len(test), len(fake) - cut])
    trees = xgb.XGBClassifier(**TREES).fit(learn, known)
    layers = MLPClassifier((128, 64), learning_rate_init=0.003, early_stopping=True, random_state=0)
    network = make_pipeline(StandardScaler(), layers).fit(embed(train, learn).astype("float32"), known)
    apart = {}
    if again:
        chances = trees.predict_proba(pd.concat([test, *again]))[:, 1]
        apart["apart"] = float(roc_auc_score(np.arange(len(chances)) >= len(test), chances))
    return apart | {
        "detect": float(roc_auc_score(truth, trees.predict_proba(judge)[:, 1])),
        "neural": float(roc_auc_score(truth, network.predict_proba(embed(train, judge).astype("float32"))[:, 1])),
    }


def c2st(train: pd.DataFrame, fake: pd.DataFrame) -> float:
    import xgboost as xgb

    both = pd.concat([train, fake])
    # One-hot columns as a sparse matrix, which XGBoost splits as it would the dense one, many times faster.
    starts = np.cumsum([0] + [len(both[c].cat.categories) if is_category(both[c]) else 1 for c in both])
    columns = np.column_stack([both[c].cat.codes if is_category(both[c]) else np.zeros(len(both), int) for c in both])
    cells = np.column_stack([np.ones(len(both)) if is_category(both[c]) else both[c] for c in both])
    places = (columns + starts[:-1]).ravel(), np.arange(len(both) + 1) * both.shape[1]
    rows = csr_matrix((cells.ravel().astype("float32"), *places))
    labels = np.repeat([0, 1], [len(train), len(fake)])
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return float(cross_val_score(xgb.XGBClassifier(), rows, labels, cv=folds, scoring="roc_auc").mean())


def utility(fake: pd.DataFrame, test: pd.DataFrame, target: str) -> float:
    import xgboost as xgb

    fake, test = fake.dropna(subset=target), test.dropna(subset=target)
    x, x_test = fake.drop(columns=target), test.drop(columns=target)
    trees = TREES | {"max_depth": 4}
    if not is_category(fake[target]):
        model = xgb.XGBRegressor(**trees).fit(x, fake[target])
        return float(root_mean_squared_error(test[target], model.predict(x_test)))
    commonest = test[target].mode()[0]
    model = xgb.XGBClassifier(**trees).fit(x, fake[target] == commonest)
    return float(roc_auc_score(test[target] == commonest, model.predict_proba(x_test)[:, 1]))


def embed(train: pd.DataFrame, frame: pd.DataFrame) -> np.ndarray:
    """Numbers become ranks and categories become codes on a sphere, so no column outweighs another."""
    parts = []
    for column in train:
        if is_category(train[column]):
            levels = len(train[column].cat.categories)
            points = np.eye(levels) if levels <= 48 else np.random.default_rng(0).normal(size=(levels, 48))
            points /= np.linalg.norm(points, axis=1, keepdims=True) * np.sqrt(2)
            parts.append(points[frame[column].cat.codes])
        else:
            known = np.sort(train[column].dropna())
            rank = sum(np.searchsorted(known, frame[column], side) for side in ("left", "right")) / len(known)
            parts.append(np.where(frame[column].isna(), -1, rank)[:, None])
    return np.hstack(parts)


def nearest(queries: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Squared distance to, and index of, each query's nearest row."""
    norms = (rows**2).sum(1)
    index = np.concatenate([(norms - 2 * queries[i : i + 250] @ rows.T).argmin(1) for i in range(0, len(queries), 250)])
    return ((queries - rows[index]) ** 2).sum(1), index


def leakage(train: pd.DataFrame, test: pd.DataFrame, fake: pd.DataFrame) -> dict[str, float]:
    rng = np.random.default_rng(0)
    members, strangers, made = (rng.permutation(embed(train, frame)) for frame in (train, test, fake))
    order = rng.permutation(len(members) + len(strangers))  # ties fall on either side by chance
    _, index = nearest(made[: 2 * PROBES], np.vstack([members, strangers])[order])
    chance = len(members) / len(order)
    share = (order[index] < len(members)).mean()
    distances = [nearest(side[:PROBES], made)[0] for side in (members, strangers)]
    labels = np.repeat([1, 0], [len(side) for side in distances])
    return {
        "memorised": 100 * float(share - chance) / (1 - chance),
        "member": float(roc_auc_score(labels, -np.concatenate(distances))),
    }


def score(name: str, synthetic: pd.DataFrame, data: Path, *again: pd.DataFrame) -> dict[str, float]:
    about = json.loads((data / name / "about.json").read_text())
    train, test = (pd.read_parquet(data / name / f"{part}.parquet") for part in ("train", "test"))
    train, test, fake, *others = align(train, [test, synthetic, *again], about["categorical"])
    figures = {
        "shape": shape(train, fake),
        "trend": trend(train, fake),
        **detect(train, test, fake, *others),
        "c2st": c2st(train, fake),
        "utility": utility(fake, test, about["target"]),
    } | leakage(train, test, fake)
    return {key: round(value, 3) for key, value in figures.items()}
