"""TabDiff without the critic, on one thread: its scores and cost, the paper's ablation, and what guidance does.

The ablation samples each network with both samplers, and without the calibration that would hide their differences.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scorer import align, score, shape, trend
from threadpoolctl import threadpool_limits

import rowloom
from rowloom.generators.neural.encoding import Layout

SAMPLES = 3
IMPUTED_ROWS = 300
HIDDEN = 0.2


def with_solver(model: rowloom.Model, **changes: float) -> rowloom.Model:
    return replace(model, sampler=replace(model.sampler, solver=replace(model.sampler.solver, **changes)))


def ablate(model: rowloom.Model, real: pd.DataFrame, categorical: list[str]) -> dict[str, object]:
    raw = replace(model, sampler=replace(model.sampler, layout=Layout.of(model.marginals)))
    results = {}
    for name, variant in {"stochastic": raw, "deterministic": with_solver(raw, churn=0)}.items():
        pairs = [align(real, [variant.sample(len(real), seed=seed)], categorical) for seed in range(SAMPLES)]
        results[name] = {f.__name__: round(float(np.mean([f(*pair) for pair in pairs])), 2) for f in (shape, trend)}
    return results


def guide(model: rowloom.Model, unseen: pd.DataFrame, categorical: list[str]) -> dict[str, object]:
    """The best guess for hidden cells: the error of numbers in standard deviations, and the share of labels right."""
    truth, results = unseen[:IMPUTED_ROWS], {}
    gaps = (np.random.default_rng(0).random(truth.shape) < HIDDEN) & truth.notna()
    numbers = [name for name in truth if name not in categorical]
    for weight in 0, 0.6:
        filled = with_solver(model, guidance=weight).impute(truth.mask(gaps), seed=0)
        errors = ((filled[numbers] - truth[numbers]).abs() / unseen[numbers].std()).to_numpy(float)[gaps[numbers]]
        right = (filled[categorical] == truth[categorical]).to_numpy(bool)[gaps[categorical]]
        results[f"guidance {weight}"] = {"error": round(errors.mean(), 3), "right": round(right.mean(), 3)}
    return results


def measure(data: Path, table: str, schedules: str, guidance: bool) -> dict[str, object]:
    real, unseen = (pd.read_parquet(data / table / f"{side}.parquet") for side in ("train", "test"))
    categorical = json.loads((data / table / "about.json").read_text())["categorical"]
    began = time.process_time()
    model = rowloom.fit(real, "tabdiff", critic=False, settings={"schedules": schedules})
    fitted = time.process_time()
    made = model.sample(len(real), seed=0)
    result = {"fit": round(fitted - began), "sample": round(time.process_time() - fitted, 1)}
    result |= score(table, made, data) | ablate(model, real, categorical)
    return result | (guide(model, unseen, categorical) if guidance else {})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("tables", nargs="*", default=["loan", "telco", "shoppers"])
    parser.add_argument("--schedules", nargs="+", choices=["learnt", "fixed"], default=["learnt", "fixed"])
    args = parser.parse_args()
    with threadpool_limits(1):
        for schedules in args.schedules:
            for table in args.tables:
                result = measure(args.data, table, schedules, guidance=(table, schedules) == ("loan", "learnt"))
                print(json.dumps({"table": table, "schedules": schedules} | result), flush=True)
