"""The privacy gate's CPU time: beside Anonymeter on real tables, or by size on a made-up one.

python benchmarks/privacy_cost.py peer DATA PYTHON    # PYTHON has anonymeter and pyarrow installed
python benchmarks/privacy_cost.py scale 100000 1000000
"""

import argparse
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import privacy_tables
from privacy_calibration import TABLES, real_trial
from privacy_stand_ins import Trial, fresh_rows, sequential_trees

from rowloom.expectations.privacy.gate import gate
from rowloom.tables import storage
from rowloom.tables.inference import infer_schema

PARTS = ("training", "control", "synthetic")


def stage(trial, stand_in, folder):
    storage.write(trial.codec, folder)
    for name, frame in zip(PARTS, (*trial.sides, trial.output(stand_in)), strict=True):
        frame.to_parquet(folder / f"{name}.parquet")


def stage_made_up(people, folder):
    rows = privacy_tables.customers(people * 9 // 5)
    stage(Trial(rows[:people], infer_schema(rows), spare=rows[people:]), fresh_rows, folder)


def time_gate(folder):
    codec, frames = storage.read(folder), [pd.read_parquet(folder / f"{name}.parquet") for name in PARTS]
    gate(codec, *(frame[:200] for frame in frames), secret=b"")  # loads the compiled kernel
    start = time.process_time()
    verdict = gate(codec, *frames, secret=b"")
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"gate {verdict.status} in {seconds:.1f} s, process peak {peak / 2**20:.2f} GB"


def apart(function, *args):
    """Run in a process of its own, so that the peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    peer = modes.add_parser("peer")
    peer.add_argument("data", type=Path)
    peer.add_argument("python")
    peer.add_argument("--tables", nargs="+", default=TABLES)
    modes.add_parser("scale").add_argument("people", type=int, nargs="+")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.mode == "scale":
            for people in args.people:
                apart(stage_made_up, people, folder)
                print(f"{people:,} people: {apart(time_gate, folder)}", flush=True)
        else:
            for table in args.tables:
                stage(real_trial(args.data, table, 12_500, seed=0), sequential_trees, folder)
                command = [args.python, Path(__file__).with_name("privacy_anonymeter.py"), folder]
                theirs = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
                print(f"{table}: {apart(time_gate, folder)}; Anonymeter {theirs}", flush=True)


if __name__ == "__main__":
    main()
