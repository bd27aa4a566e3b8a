"""rowloom beside MOSTLY AI's SDK on Berka: CPU seconds, and detection on each table's rows joined to their account.

    python benchmarks/berka.py DATA/warehouses/berka.sqlite FOLDER --peer-python PYTHON

Both learn from the same accounts, without the identifier columns. XGBoost learns those accounts' joined rows from one
sample, and is judged on other accounts and another sample. The peer's samples are kept in FOLDER, and reused.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb
from compare import ONE_THREAD, QUIET
from scorer import TREES, align
from sklearn.metrics import roc_auc_score

from rowloom.config import parse
from rowloom.generators.related.fitting import fit_database
from rowloom.tables.people import Side
from rowloom.tables.related.assembly import assemble
from rowloom.tasks import relations, sources

IDENTIFIERS = ["birth_number", "account_to", "account"]
JOINS = {"trans": [], "order": [], "loan": [], "card": ["disp"], "client": ["disp"]}


def read(path):
    tables = sources.read(str(path)).tables
    frames = {n: sources.to_frame(t.rows).drop(columns=IDENTIFIERS, errors="ignore") for n, t in tables.items()}
    keys = relations.foreign_keys(parse({"source": "in", "destination": "out"}), frames, tables)
    schemas = {n: relations.infer(frame, n, keys, key=tables[n].key, read_text=False) for n, frame in frames.items()}
    return assemble(frames, schemas, keys, public=["district"])[0]


def plain(frame):
    """Dates as timestamps and keys as text, as every tool can hold them."""
    dates = {
        name: pd.to_datetime(frame[name].astype(str), errors="coerce") for name in ("date", "issued") if name in frame
    }
    return frame.assign(**dates, **{name: frame[name].astype(str) for name in frame if name.endswith("_id")})


def joined(tables, name):
    rows = plain(tables[name])
    for parent in (*JOINS[name], "account"):
        key = "client_id" if (name, parent) == ("client", "disp") else f"{parent}_id"
        rows = rows.merge(plain(tables[parent]), on=key, suffixes=("", f"_{parent}"))
    return rows[sorted(column for column in rows if not column.endswith("_id") or column.startswith("district"))]


def detection(training, control, first, second, name):
    frames = [joined(tables, name) for tables in (training, control, first, second)]
    labels = [column for column in frames[0] if frames[0][column].dtype.kind not in "iufM"]
    real, unseen, made, again = align(frames[0], frames[1:], labels)
    trees = xgb.XGBClassifier(**TREES, n_jobs=1).fit(pd.concat([real, made]), np.repeat([0, 1], [len(real), len(made)]))
    chances = trees.predict_proba(pd.concat([unseen, again]))[:, 1]
    return roc_auc_score(np.repeat([0, 1], [len(unseen), len(again)]), chances)


def peer(training, folder, python):
    if not (folder / "cost.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for name, rows in training.items():
            plain(rows).to_parquet(folder / f"{name}.parquet", index=False)
        command = [python, Path(__file__).with_name("berka_peer.py"), folder]
        subprocess.run(command, env=os.environ | QUIET | ONE_THREAD, check=True)
    samples = [{n: pd.read_parquet(folder / part / f"{n}.parquet") for n in training} for part in ("first", "second")]
    return samples, json.loads((folder / "cost.json").read_text())


def ours(real, scale):
    """Its time includes that of the imports and of reading the source, as the peer's does."""
    model = fit_database(real)
    fitted = time.process_time()
    first = model.sample(scale, seed=1).frames
    cost = {"fit": fitted, "sample": time.process_time() - fitted}
    return [first, model.sample(scale, seed=2).frames], cost


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python", required=True)
    args = parser.parse_args()
    real = read(args.source)
    sides = real.sides(real.people(b""))
    training, unseen = (
        {n: real.frames[n][(side == Side.TRAINING) == keep] for n, side in sides.items()} for keep in (True, False)
    )
    scale = len(training["account"]) / len(real.frames["account"])
    for name, run in (
        ("rowloom", lambda: ours(real, scale)),
        ("MOSTLY AI", lambda: peer(training, args.folder, args.peer_python)),
    ):
        samples, cost = run()
        scores = pd.Series({table: detection(training, unseen, *samples, table) for table in JOINS})
        print(
            name, pd.Series(cost).round(1).to_dict(), scores.round(3).to_dict(), f"mean {scores.mean():.3f}", flush=True
        )


if __name__ == "__main__":
    main()
