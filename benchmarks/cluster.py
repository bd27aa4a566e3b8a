"""Fits on one Dask worker, on two, and on two of which one is killed: wall seconds, memory, and whether rows agree.

The workers are separately started `dask worker` processes on loopback. Run it on an idle machine.
"""

import argparse
import tempfile
import time
from pathlib import Path
from threading import Timer

import pandas as pd
import servers
from distributed import Client

import rowloom


def peak_mb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def trial(frame: pd.DataFrame, generator: str, n_workers: int, kill_after: float | None) -> tuple[float, pd.DataFrame]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.dask_cluster(n_workers=0) as cluster,
        Client(cluster) as client,
    ):
        workers = [servers.dask_worker(cluster, scratch) for _ in range(n_workers)]
        try:
            client.wait_for_workers(n_workers, timeout=60)
            rowloom.fit(frame[:500], generator, effort="quick", client=client)  # the workers' imports
            if kill_after:
                Timer(kill_after, workers[0].kill).start()
            began = time.perf_counter()
            model = rowloom.fit(frame, generator, client=client)
            seconds = time.perf_counter() - began
            alive = [worker.pid for worker in workers if worker.poll() is None]
            print(
                f"{len(alive)} of {n_workers} workers left: {seconds:.1f} s, peak MB {[peak_mb(pid) for pid in alive]}"
            )
            return seconds, model.sample(len(frame), seed=1)
        finally:
            for worker in workers:
                worker.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file")
    parser.add_argument("--generator", default="forest")
    args = parser.parse_args()
    real = pd.read_parquet(args.table)
    one, rows = trial(real, args.generator, 1, None)
    two, same = trial(real, args.generator, 2, None)
    _, survived = trial(real, args.generator, 2, kill_after=two / 2)
    print(f"two workers are {one / two:.2f} times as fast; same rows: {rows.equals(same)}, {rows.equals(survived)}")
