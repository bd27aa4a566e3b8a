"""What found rules do to the cascade's cost and fidelity on reference tables, and how long finding them takes."""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scorer import align, detect, shape

import rowloom
from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import person_ids


def compare(folder: Path, seeds: int) -> None:
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    categorical, runs = json.loads((folder / "about.json").read_text())["categorical"], []
    schema = infer_schema(train)
    codec = TableCodec.fit(train, schema, person_ids(train, schema))
    for seed in range(seeds):
        for find_rules in True, False:
            began = time.process_time()
            model = rowloom.fit(train, seed=seed, find_rules=find_rules)
            made, seconds = model.sample(len(train), seed=seed), time.process_time() - began
            broken = 100 * (codec.rules.breaks(codec.encode_features(made)) > 0).mean()
            real, unseen, fake = align(train, [test, made], categorical)
            scores = {"seconds": seconds, "% broken": broken, "shape": shape(real, fake)} | detect(real, unseen, fake)
            runs.append({"found": len(model.codec.rules.found)} | scores)
    print(folder.name, pd.DataFrame(runs).groupby("found").mean().round(3), sep="\n", flush=True)


def search_seconds(n_rows: int, n_columns: int) -> float:
    """On made-up columns of noise: numbers, counts and labels."""
    rng = np.random.default_rng(0)
    kinds = [rng.normal(size=n_rows).round(2), rng.poisson(1, n_rows), rng.choice(list("abcde"), n_rows)]
    frame = pd.DataFrame({f"x{i}": rng.permutation(kinds[i % 3]) for i in range(n_columns)})
    seconds = []
    for schema in (infer_schema(frame, find_rules=find_rules) for find_rules in (False, True)):
        began = time.process_time()
        TableCodec.fit(frame, schema, np.arange(n_rows))
        seconds.append(time.process_time() - began)
    return seconds[1] - seconds[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="*", default=["telco", "king", "magic"])
    parser.add_argument("--seeds", type=int, default=2)
    args = parser.parse_args()
    rowloom.fit(pd.read_parquet(args.data / "telco" / "train.parquet")[:2500]).sample(9)  # compiles the kernels
    for name in args.tables:
        compare(args.data / name, args.seeds)
    print(f"Searching 20,000 rows of 500 columns took {search_seconds(20_000, 500):.1f} s.")
