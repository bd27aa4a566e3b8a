"""Fits one generator on one reference table, writes as many synthetic rows, and prints the cost as JSON.

rowloom's generators also write a second, shorter sample beside it, again.parquet.
Each contestant runs on its defaults, and its imports count towards its fit. The peers need an environment of their own.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

Sampler = Callable[[int], pd.DataFrame]


def ours(generator: str, real: pd.DataFrame, categorical: list[str], seed: int, **options: object) -> Sampler:
    import rowloom

    model = rowloom.fit(real, generator, seed=seed, **options)
    seeds = count(seed, 1000)
    return lambda n: model.sample(n, seed=next(seeds))


def argn(real: pd.DataFrame, categorical: list[str], seed: int) -> Sampler:
    from mostlyai.engine import TabularARGN

    model = TabularARGN(workspace_dir=tempfile.mkdtemp(), verbose=0, random_state=seed)
    model.fit(real.astype(dict.fromkeys(categorical, "string")))
    return lambda n: model.sample(n_samples=n)


def forest_diffusion(real: pd.DataFrame, categorical: list[str], seed: int, **options: int) -> Sampler:
    from ForestDiffusion import ForestDiffusionModel

    labels = {c: real[c].astype("category").cat for c in categorical}
    position = {c: i for i, c in enumerate(real)}
    model = ForestDiffusionModel(
        real.assign(**{c: label.codes for c, label in labels.items()}).to_numpy(float),
        bin_indexes=[position[c] for c in labels if len(labels[c].categories) == 2],
        cat_indexes=[position[c] for c in labels if len(labels[c].categories) > 2],
        int_indexes=[position[c] for c in real if c not in labels and real[c].dtype.kind == "i"],
        n_jobs=1,
        seed=seed,
        **options,
    )

    def sample(n: int) -> pd.DataFrame:
        made = pd.DataFrame(model.generate(batch_size=n), columns=real.columns)
        return made.assign(**{c: np.asarray(label.categories)[made[c].astype(int)] for c, label in labels.items()})

    return sample


PEERS = {"TabularARGN": argn, "ForestDiffusion-small": partial(forest_diffusion, n_t=20, duplicate_K=10)}
CONTESTANTS = PEERS | {
    "cascade": partial(ours, "cascade"),
    "cascade-quick": partial(ours, "cascade", effort="quick"),
    "cascade-best": partial(ours, "cascade", effort="best"),
    "forest": partial(ours, "forest"),
    "forest-vp": partial(ours, "forest-vp"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contestant", choices=CONTESTANTS)
    parser.add_argument("table", type=Path, help="a folder with train.parquet and about.json")
    parser.add_argument("seed", type=int)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    table = pd.read_parquet(args.table / "train.parquet")
    about = json.loads((args.table / "about.json").read_text())
    began, wall = time.process_time(), time.perf_counter()
    sampler = CONTESTANTS[args.contestant](table, about["categorical"], args.seed)
    fitted = time.process_time()
    synthetic = sampler(len(table))
    cost = {"fit": fitted - began, "sample": time.process_time() - fitted, "wall": time.perf_counter() - wall}
    synthetic.to_parquet(args.output)
    if args.contestant not in PEERS:
        sampler(len(table) // 4).to_parquet(args.output.with_stem("again"))
    print(json.dumps(cost))
