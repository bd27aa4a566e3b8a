"""Tabula without the critic, on one thread: its scores and cost, and those of `be_great` beside them.

The peer's folder is the one that `great.py` wrote for Insurance. It may hold fewer rows than were learnt, which
changes the scores, so Tabula is scored on that number of rows too. Importing the libraries counts towards no fit.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
from scorer import score
from threadpoolctl import threadpool_limits

import rowloom
from rowloom.generators.registry import find


def measure(data: Path, table: str, effort: str, seed: int, n_rows: int | None = None) -> dict[str, object]:
    real = pd.read_parquet(data / table / "train.parquet")
    began = time.process_time()
    model = rowloom.fit(real, "tabula", effort=effort, seed=seed, critic=False)
    fitted = time.process_time()
    made = model.sample(n_rows or len(real), seed=seed)
    cost = {"fit": round(fitted - began, 1), "sample": round(time.process_time() - fitted, 3), "rows": len(made)}
    return {"contestant": "tabula", "table": table, "effort": effort, "seed": seed} | cost | score(table, made, data)


def peer(data: Path, folder: Path) -> dict[str, object]:
    cost = json.loads((folder / "fit.json").read_text()) | json.loads((folder / "sample.json").read_text())
    scores = score("insurance", pd.read_parquet(folder / "synthetic.parquet"), data)
    return {"contestant": "be_great", "table": "insurance"} | cost | scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("--tables", nargs="*", default=["insurance", "loan", "telco", "shoppers"])
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--peer", type=Path, help="the output folder of great.py")
    args = parser.parse_args()
    find("tabula")
    with threadpool_limits(1):
        runs = [(table, None) for table in args.tables]
        if args.peer:
            print(json.dumps(theirs := peer(args.data, args.peer)), flush=True)
            runs.append(("insurance", theirs["rows"]))
        for seed in args.seeds:
            for table, n_rows in runs:
                print(json.dumps(measure(args.data, table, args.effort, seed, n_rows)), flush=True)
