"""Runs rowloom and its peers side by side, one thread each, and rewrites their tables in docs/benchmarks.md.

Results are appended to --results as they come, so a run that is stopped goes on where it was.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from contestant import PEERS
from scorer import score
from threadpoolctl import threadpool_limits

HERE = Path(__file__).parent
TUNED = ["adult", "default", "shoppers", "magic", "beijing", "diabetes"]
UNTUNED = ["bank", "telco", "king", "loan", "concrete", "flights"]
RUNS = [
    *(("TabularARGN", table, 0) for table in TUNED),
    ("ForestDiffusion-small", "magic", 0),
    *(("forest", table, 0) for table in ("adult", "shoppers", "magic")),
    *(("cascade", table, seed) for seed in range(3) for table in TUNED),
    *(("cascade", table, 0) for table in UNTUNED),
    *((name, "magic", 0) for name in ("forest-vp", "cascade-quick", "cascade-best")),
]
QUIET = {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def split_flights(data: Path, folder: Path) -> None:
    """nycflights13's flights, laid out like the other tables."""
    flights = pd.read_parquet(data / "warehouses" / "nycflights13" / "flights.parquet").sample(frac=1, random_state=7)
    folder.mkdir()
    flights[: len(flights) * 4 // 5].to_parquet(folder / "train.parquet", index=False)
    flights[len(flights) * 4 // 5 :].to_parquet(folder / "test.parquet", index=False)
    about = {"target": "arr_delay", "categorical": ["carrier", "tailnum", "origin", "dest"]}
    (folder / "about.json").write_text(json.dumps(about))


def run(python: str, contestant: str, table: str, seed: int, data: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        if table == "flights":
            split_flights(data, Path(scratch) / table)
            data = Path(scratch)
        output = Path(scratch) / "synthetic.parquet"
        command = [python, HERE / "contestant.py", contestant, data / table, str(seed), output]
        environment = os.environ | QUIET | ONE_THREAD | {"TMPDIR": scratch}
        printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        with threadpool_limits(1):
            scores = score(table, pd.read_parquet(output), data, *map(pd.read_parquet, Path(scratch).glob("again.*")))
    return {"contestant": contestant, "table": table, "seed": seed} | json.loads(printed.splitlines()[-1]) | scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("--peer-python", required=True, help="the Python of the peers' environment")
    parser.add_argument("--results", type=Path, default=Path("build/results.jsonl"))
    args = parser.parse_args()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()
    for name, table, seed in RUNS:
        done = [json.loads(line) for line in args.results.read_text().splitlines()]
        if not any((row["contestant"], row["table"], row["seed"]) == (name, table, seed) for row in done):
            python = args.peer_python if name in PEERS else sys.executable
            result = json.dumps(run(python, name, table, seed, args.data))
            print(result, flush=True)
            with args.results.open("a") as results:
                print(result, file=results)
    subprocess.run([sys.executable, HERE / "write_tables.py", args.results], check=True)
