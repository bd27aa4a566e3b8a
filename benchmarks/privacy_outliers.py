"""Audit each generator as TAPAS does: can refits with a planted outlier be told from refits without it?

    python benchmarks/privacy_outliers.py DATA

The attacker knows every other row and can run the generator, which is more than the gate's threat model allows.
Ten outliers are audited at once, each planted in its own random half of the refits. An AUC of 0.5 is chance.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import auc
from rowloom.expectations.space import embed
from rowloom.generators.registry import GENERATORS
from rowloom.generators.training import train
from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema

OUTLIERS = 10
SAMPLE = 5_000
ALIKE = 0.15
COPIER = "(a copy, for comparison)"


def attack(targets, synthetic):
    """For each target: the nearest row's distance, and how many rows share each pair of its values."""
    gaps = np.abs(targets.values[:, None] - synthetic.values)
    alike = (gaps <= ALIKE).astype(np.float32)  # (targets, rows, axes)
    pairs = (alike.transpose(0, 2, 1) @ alike).reshape(len(targets), -1)
    return Index.build(synthetic).distance(targets), pairs


def standard(scores):
    """Each score against the same one in the other refits, which serve as shadow models."""
    return (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-9)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--table", default="adult")
    parser.add_argument("--people", type=int, default=1_000)
    parser.add_argument("--refits", type=int, default=20)
    parser.add_argument("--generator", action="append")
    args = parser.parse_args()

    rows = pd.read_parquet(args.data / args.table / "train.parquet").sample(frac=1, random_state=0)
    base, pool, schema = rows[: args.people], rows[args.people :], infer_schema(rows)
    codec, rng = TableCodec.fit(base, schema, np.arange(len(base))), np.random.default_rng(0)

    def points(frame):
        return embed(codec, *(codec.protect(codec.encode(side), rng) for side in (base, frame)))

    known, candidates = points(pool)
    farthest = np.argsort(-Index.build(known).distance(candidates))[:OUTLIERS]
    planted = rng.permuted(np.tile(np.arange(args.refits)[:, None] % 2 == 0, OUTLIERS), axis=0)
    for name in [COPIER, *(args.generator or GENERATORS)]:
        results = []
        for seed, chosen in enumerate(planted):
            frame = pd.concat([base, pool.iloc[farthest[chosen]]], ignore_index=True)
            made = (
                frame if name == COPIER else train(frame, schema, generator=name, seed=seed).sample(SAMPLE, seed=seed)
            )
            results.append(attack(candidates[farthest], points(made)[1]))
        distances, pairs = (standard(np.array(scores)) for scores in zip(*results, strict=True))
        nearest, counts = (auc(scores.ravel(), planted.ravel()) for scores in (-distances, pairs.sum(axis=2)))
        print(
            f"{name}: nearest row {nearest.excess:.2f}, counts {counts.excess:.2f} (± {counts.error:.2f})", flush=True
        )


if __name__ == "__main__":
    main()
