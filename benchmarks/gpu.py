"""The neural generators at `best` effort on a GPU, without the critic, beside the TabDiff paper's Shape and Trend.

Each call does one part, of under ten minutes, and exits with status 75 while work is left. Training resumes from its
checkpoint in --work, which holds weights learnt from the tables. It needs no XGBoost, Dask or pydantic.

    until python benchmarks/gpu.py DATA; do [ $? = 75 ] || break; done
"""

import argparse
import json
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from scorer import align, shape, trend

from rowloom.generators.registry import EFFORTS, GENERATORS, is_neural
from rowloom.generators.runner import Point, Runner
from rowloom.generators.training import train
from rowloom.tables.inference import infer_schema

PAPER = {
    "adult": (0.63, 1.49),
    "default": (1.24, 2.55),
    "shoppers": (1.28, 1.74),
    "magic": (0.78, 0.76),
    "beijing": (1.03, 2.59),
}
"""TabDiff's Shape and Trend errors in %, as others quote them from the paper."""
TARGET_SECONDS = 300
MORE_TO_DO = 75


class OutOfTimeError(Exception):
    pass


def fit_and_score(data: Path, table: str, generator: str, effort: str, runner: Runner) -> dict[str, object]:
    real = pd.read_parquet(data / table / "train.parquet")
    categorical = json.loads((data / table / "about.json").read_text())["categorical"]
    model = train(real, infer_schema(real), generator=generator, effort=effort, runner=runner, critic=False)
    fitted = time.monotonic()
    made = model.sample(len(real), seed=0, threads=runner.threads)
    sampled = time.monotonic()
    pair = align(real, [made], categorical)
    return {"fitted": fitted, "sample": sampled - fitted, "shape": shape(*pair), "trend": trend(*pair)}


def do_part(args: argparse.Namespace, results: dict[str, dict]) -> bool:
    """Returns whether all is done. A fit's time is summed over the parts that it took."""
    end = time.monotonic() + args.seconds

    def stop_in_time(point: Point) -> None:
        # Points are reported once their checkpoint is saved, or after training has ended and deleted it.
        if time.monotonic() > end and any(args.work.glob("*.safetensors")):
            raise OutOfTimeError

    runner = Runner(args.threads, curve=stop_in_time, checkpoints=args.work)
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    for generator in args.generators:
        for table in args.tables:
            row = results.setdefault(f"{generator} {args.effort} {table}", {"fit": 0.0, "device": device})
            if "shape" in row:
                continue
            began = time.monotonic()
            try:
                row |= fit_and_score(args.data, table, generator, args.effort, runner)
            except OutOfTimeError:
                return False
            finally:
                row["fit"] += row.pop("fitted", time.monotonic()) - began
            row["paper"] = PAPER.get(table)
            if time.monotonic() > end:
                return (generator, table) == (args.generators[-1], args.tables[-1])
    return True


def show(results: dict[str, dict]) -> None:
    print("| Fit | Device | Fit s | Sample s | Shape | Trend | Paper's | Target |\n" + "|---" * 8 + "|")
    for name, row in results.items():
        if "shape" in row:
            paper, verdict = row["paper"], ""
            if paper and name.startswith("tabdiff best"):
                is_met = row["shape"] <= paper[0] and row["trend"] <= paper[1] and row["fit"] <= TARGET_SECONDS
                verdict = "met" if is_met else "missed"
            figures = f"{row['fit']:.0f} | {row['sample']:.0f} | {row['shape']:.2f} | {row['trend']:.2f}"
            print(f"| {name} | {row['device']} | {figures} | {', '.join(map(str, paper or ()))} | {verdict} |")


if __name__ == "__main__":
    neural = list(filter(is_neural, GENERATORS))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("--tables", nargs="+", default=list(PAPER))
    parser.add_argument("--generators", nargs="+", choices=neural, default=neural)
    parser.add_argument("--effort", choices=EFFORTS, default="best")
    parser.add_argument("--threads", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=420, help="when a part stops at the next chance")
    parser.add_argument("--work", type=Path, default=Path("build/gpu"))
    arguments = parser.parse_args()
    arguments.work.mkdir(mode=0o700, parents=True, exist_ok=True)
    record = arguments.work / "results.json"
    found = json.loads(record.read_text()) if record.exists() else {}
    try:
        is_done = do_part(arguments, found)
    finally:
        record.write_text(json.dumps(found, indent=1))
    show(found)
    sys.exit(0 if is_done else MORE_TO_DO)
