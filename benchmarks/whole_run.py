"""Wall time of a whole default `rowloom run` in a new home, beside TabularARGN's bare fit and sample.

Both get all the cores, so the machine should be idle. The run's time includes starting Python and the services; the
peer's begins once it has read the table.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path

from compare import HERE, ONE_THREAD, QUIET
from stopwatch import call, timed

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("tables", nargs="*", default=["adult", "king"])
    parser.add_argument("--peer-python", required=True, type=Path, help="the Python of the peers' environment")
    args = parser.parse_args()
    for name in ONE_THREAD:
        os.environ.pop(name, None)
    print("| Table | rowloom, wall s | CPU s | TabularARGN, wall s | CPU s | Share of its wall time |")
    print("|---|---|---|---|---|---|")
    for table in args.tables:
        source, times = args.data.absolute() / table, {}
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            shutil.copy(source / "train.parquet", folder / f"{table}.parquet")
            with timed(times, "run"):
                call("rowloom", "run", f"{table}.parquet", "--to", "out", folder=folder)
            arguments = HERE.absolute() / "contestant.py", "TabularARGN", source, 0, "peer.parquet"
            printed = call(args.peer_python.absolute(), *arguments, folder=folder, TMPDIR=scratch, **QUIET)
        (wall, cpu), peer = times["run"], json.loads(printed.splitlines()[-1])
        theirs = f"{peer['wall']:.0f} | {peer['fit'] + peer['sample']:.0f} | {wall / peer['wall']:.2f}"
        print(f"| {table.title()} | {wall:.0f} | {cpu:.0f} | {theirs} |", flush=True)
