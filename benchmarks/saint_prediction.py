"""SAINT's test AUROC beside the paper's, and what pre-training gains with few labels.

Each split of a whole table is 65% for training, 15% for validation and 20% for testing, as in the paper.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from rowloom.generators.neural.saint.estimators import SaintClassifier

PAPER = {
    "saint": {"bank": 93.30, "telco": 84.67, "shoppers": 93.06, "adult": 91.67},
    "saint-s": {"bank": 93.61, "telco": 84.91, "shoppers": 92.92, "adult": 91.79},
    "saint-i": {"bank": 92.83, "telco": 84.46, "shoppers": 92.29, "adult": 91.55},
}
LABELS = (50, 200, 500)


def split(folder: Path, seed: int) -> list[pd.DataFrame]:
    """The rows to learn from and to test on, then the target of each."""
    table = pd.concat([pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test")], ignore_index=True)
    target = table.pop(json.loads((folder / "about.json").read_text())["target"])
    return train_test_split(table, target, test_size=0.2, stratify=target, random_state=seed)


def auroc(model: SaintClassifier, x: pd.DataFrame, y: pd.Series) -> float:
    return 100 * roc_auc_score(y, model.predict_proba(x)[:, 1])


def all_labels(folder: Path, seed: int, variant: str) -> dict[str, float]:
    x, x_test, y, y_test = split(folder, seed)
    model = SaintClassifier(variant, validation_fraction=15 / 80, random_state=seed).fit(x, y)
    return {"AUROC": auroc(model, x_test, y_test)}


def few_labels(folder: Path, seed: int, variant: str) -> dict[str, float]:
    """Both models learn the same labelled rows. The second first pre-trains on every row but those for testing."""
    (x, x_test, y, y_test), scores = split(folder, seed), {}
    model = SaintClassifier(variant, random_state=seed)
    starts = None, model.pretrain(x)
    for n in LABELS:
        known, _, labels, _ = train_test_split(x, y, train_size=n, stratify=y, random_state=seed)
        plain, pretrained = (auroc(model.fit(known, labels, pretrained=start), x_test, y_test) for start in starts)
        scores |= {f"{n} labels": plain, f"gain at {n}": pretrained - plain}
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("--tables", nargs="+", choices=PAPER["saint"], default=list(PAPER["saint"]))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--variant", choices=PAPER, default="saint")
    parser.add_argument("--few-labels", action="store_true", help="measure pre-training instead")
    args = parser.parse_args()
    for name in args.tables:
        began, measure = time.process_time(), few_labels if args.few_labels else all_labels
        runs = pd.DataFrame([measure(args.data / name, seed, args.variant) for seed in range(args.splits)])
        figures = ", ".join(f"{key} {x.mean():.2f} ± {x.std() / np.sqrt(len(x)):.2f}" for key, x in runs.items())
        cost = f"{(time.process_time() - began) / args.splits:.0f} CPU s a split"
        print(f"{name}: {figures}; {cost}; the paper, with all labels: {PAPER[args.variant][name]:.2f}", flush=True)
