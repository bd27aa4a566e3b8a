"""A whole default run on made-up tables of 15 columns: its time, and the peak memory of each of its processes.

    python benchmarks/scale.py FOLDER [--rows 1000000 10000000]

The tables are kept in FOLDER, and reused. Linux only.
"""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from stopwatch import PROGRAMS
from sweep_table import made_up

BATCH = 500_000


def write(path: Path, n_rows: int) -> None:
    """A key, an email and 13 columns that are learnt."""

    def batch(start: int) -> pa.Table:
        rows = pa.Table.from_pandas(made_up(min(BATCH, n_rows - start), 13, seed=start), preserve_index=False)
        ids = pa.array(np.arange(start, start + len(rows)) + 1)
        emails = pc.binary_join_element_wise("member", ids.cast(pa.string()), "@made-up.test", "")
        return rows.add_column(0, "email", emails).add_column(0, "member_id", ids).replace_schema_metadata()

    with pq.ParquetWriter(path, batch(n_rows - 1).schema) as writer:
        for start in range(0, n_rows, BATCH):
            writer.write_table(batch(start))


def measure(source: Path) -> tuple[float, float]:
    """Wall and CPU seconds. The kernel keeps each process's peak, and it is read each second."""
    peaks, seconds, began = {}, {}, time.perf_counter()
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        run = psutil.Popen([PROGRAMS / "rowloom", "run", source, "--to", "out"], cwd=folder, stdout=subprocess.PIPE)
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess, OSError, IndexError):
                for process in (run, *run.children(recursive=True)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[process.pid] = int(status.split("VmHWM:")[1].split()[0]) // 1024
                    seconds[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(1)
        wall = time.perf_counter() - began
        print(run.stdout.read().decode())
        if run.returncode:
            raise SystemExit(f"rowloom ended with {run.returncode}")
        (table,) = json.loads(Path(folder, "out/latest/manifest.json").read_text())["tables"].values()
    cpu, others = sum(seconds.values()), sorted((peaks[pid] for pid in peaks if pid != run.pid), reverse=True)
    print(
        f"{table['rows']:,} rows: {wall:.0f} s, {cpu:.0f} CPU s, peak MB {peaks[run.pid]}, others {others}", flush=True
    )
    return wall, cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    costs = []
    for n_rows in args.rows:
        if not (path := args.folder.absolute() / f"members-{n_rows}.parquet").exists():
            write(path, n_rows)
        costs.append(measure(path))
    print(
        "last to first: {:.1f} times the wall time, {:.1f} times the CPU time".format(*np.divide(costs[-1], costs[0]))
    )
