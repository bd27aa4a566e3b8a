"""Check the fidelity measures and the paper's form of the forests against ForestDiffusion's published figures.

    python benchmarks/privacy_paper_forest.py DATA

Each table is split 80/20 five times. The forests are unprotected and have no critic.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import rowloom
from rowloom.expectations.fidelity.scores import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["iris", "wine"])
    parser.add_argument("--generators", nargs="+", default=["forest", "forest-vp"])
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()

    for table in args.tables:
        target = json.loads((args.data / table / "about.json").read_text())["target"]
        rows = pd.concat([pd.read_parquet(args.data / table / f"{part}.parquet") for part in ("train", "test")])
        for generator in args.generators:
            runs = []
            for seed in range(args.splits):
                training, test = train_test_split(rows, test_size=0.2, random_state=seed, stratify=rows[target])
                start = time.process_time()
                model = rowloom.fit(
                    training, generator, seed=seed, protect=False, critic=False, settings={"form": "paper"}
                )
                synthetic, seconds = model.sample(len(training), seed=seed), time.process_time() - start
                scores = measure(model.codec, training, test, synthetic, full=True, target=target, seed=seed).scores
                real = measure(model.codec, training, test, training, full=True, seed=seed).scores["wasserstein"]
                runs.append([scores["wasserstein"], real, scores["utility_f1"], scores["utility_f1_real"], seconds])
                print(table, generator, seed, np.round(runs[-1], 3), flush=True)
            figures = pd.DataFrame(runs, columns=["W test", "real W test", "F1", "real F1", "CPU s"])
            print(figures.agg(["mean", "std"]).round(3), flush=True)


if __name__ == "__main__":
    main()
