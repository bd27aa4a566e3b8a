"""Times each feature through each interface, on made-up tables of the given sizes, and prints a Markdown table.

    python benchmarks/sweep.py 1000x5 100000x5 10000x50 --features fit sample run

Python's calls are timed with the library loaded. Commands and the MLflow model are timed from the start of a process.
Each feature makes as many rows as the table has. Conditions pick a label and a range, and imputing fills 1% of the
cells. A run has a new home, and a deployment a standing server, whose own time is not counted.
"""

import argparse
import socket
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import yaml
from stopwatch import PROGRAMS, Times, call, timed
from sweep_table import made_up

import rowloom

DEPLOYMENTS = Path(__file__).parent.parent / "prefect.yaml"
PREDICT = """
import sys, mlflow, pandas
mlflow.set_tracking_uri("sqlite:///.rowloom/mlflow.db")
mlflow.pyfunc.load_model("models:/sweep.table@champion").predict(pandas.DataFrame({"rows": [int(sys.argv[1])]}))
"""


@dataclass
class Sweep:
    """Each public method times one feature, after making what that needs, if no earlier one has."""

    table: pd.DataFrame
    effort: str
    folder: Path
    times: Times = field(default_factory=dict)

    def fit(self) -> None:
        with timed(self.times, "fit"):
            self._fitted = rowloom.fit(self.table, effort=self.effort)

    def sample(self) -> None:
        model = self._model()
        with timed(self.times, "sample"):
            model.sample(len(self.table), seed=1)

    def conditions(self) -> None:
        model = self._model()
        with timed(self.times, "conditions"):
            model.sample(len(self.table), seed=1, where={"plan_0": "basic", "spend_1": (20, 200)})

    def impute(self) -> None:
        model, is_gap = self._model(), np.random.default_rng(0).random(self.table.shape) < 0.01
        gappy = self.table.convert_dtypes().mask(is_gap)
        with timed(self.times, "impute"):
            model.impute(gappy, seed=1)

    def save_load(self) -> None:
        model = self._model()
        with timed(self.times, "save_load"):
            model.save(self.folder / "model")
            rowloom.load(self.folder / "model")

    def run(self) -> None:
        self._configure(self.folder)
        with timed(self.times, "run"):
            call("rowloom", "run", "rowloom.yaml", folder=self.folder)

    def sample_command(self) -> None:
        self._after_run("sample_command", "rowloom", "sample", "table", "--rows", len(self.table), "-o", "more.parquet")

    def check(self) -> None:
        control, made = (
            made_up(len(self.table) // 4, self.table.shape[1], seed=1),
            self._model().sample(len(self.table), 1),
        )
        for name, rows in {"train": self.table, "control": control, "made": made}.items():
            rows.to_parquet(self.folder / f"{name}.parquet")
        files = "made.parquet", "--train", "train.parquet", "--control", "control.parquet"
        with timed(self.times, "check"):
            call("rowloom", "check", *files, folder=self.folder)

    def mlflow(self) -> None:
        self._after_run("mlflow", "python", "-c", PREDICT, len(self.table))

    def deployment(self) -> None:
        (folder := self.folder / "deployed").mkdir()
        self._configure(folder)
        (folder / DEPLOYMENTS.name).symlink_to(DEPLOYMENTS)
        with prefect_server(folder) as variables:
            prefect = partial(call, "prefect", folder=folder, ROWLOOM_CONFIG=str(folder / "rowloom.yaml"), **variables)
            prefect("work-pool", "create", "rowloom", "--type", "process")
            prefect("--no-prompt", "deploy", "--name", "on-demand")
            prefect("deployment", "run", "rowloom/on-demand")
            with timed(self.times, "deployment"):
                printed = prefect("worker", "start", "--pool", "rowloom", "--run-once")
        if not (folder / "out" / "latest").exists():
            raise SystemExit(f"The deployment published nothing:\n{printed}")

    def _model(self) -> rowloom.Model:
        if "fit" not in self.times:
            self.fit()
        return self._fitted

    def _after_run(self, feature: str, program: str, *arguments: object) -> None:
        if "run" not in self.times:
            self.run()
        with timed(self.times, feature):
            call(program, *arguments, folder=self.folder)

    def _configure(self, folder: Path) -> None:
        self.table.to_parquet(folder / "table.parquet")
        settings = {"name": "sweep", "source": "table.parquet", "destination": "out", "effort": self.effort}
        (folder / "rowloom.yaml").write_text(yaml.safe_dump(settings))


FEATURES = [name for name, value in vars(Sweep).items() if callable(value) and not name.startswith("_")]


@contextmanager
def prefect_server(folder: Path) -> Iterator[dict[str, str]]:
    """A server on loopback, and the variables that lead to it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    variables = {"PREFECT_HOME": str(folder / "prefect"), "PREFECT_API_URL": url, "DO_NOT_TRACK": "1"}
    start = [
        PROGRAMS / "prefect",
        "server",
        "start",
        "--host=127.0.0.1",
        f"--port={port}",
        "--no-ui",
        "--analytics-off",
    ]
    with subprocess.Popen(start, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            httpx.Client(transport=httpx.HTTPTransport(retries=9)).get(f"{url}/health", timeout=60).raise_for_status()
            yield variables
        finally:
            server.terminate()


def start_up(folder: Path) -> None:
    """The median of seven tries at each command that should answer at once."""
    (folder / "wrong.yaml").write_text("source: table.parquet\ndestination: out\nefort: quick\n")
    for *words, status in [
        ("python", "-c", "import pandas", 0),
        ("rowloom", "--help", 0),
        ("rowloom", "run", "wrong.yaml", 2),
    ]:
        times: Times = {}
        for turn in range(7):
            with timed(times, str(turn)):
                call(*words, folder=folder, status=status)
        print(f"{' '.join(words)}: {statistics.median(wall for wall, _ in times.values()):.2f} s of wall time")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", metavar="ROWSxCOLUMNS", help="with none, the start of commands is timed")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--effort", default="normal")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not args.sizes:
            start_up(Path(scratch))
            raise SystemExit
        Sweep(made_up(2500, 5), "normal", Path(scratch)).impute()  # loads the libraries and the kernels
    print("| Rows | Columns | Feature | Wall s | CPU s |\n|---|---|---|---|---|")
    for size in args.sizes:
        n_rows, n_columns = map(int, size.split("x"))
        with tempfile.TemporaryDirectory() as scratch:
            sweep = Sweep(made_up(n_rows, n_columns), args.effort, Path(scratch))
            for feature in args.features:
                getattr(sweep, feature)()
                wall, cpu = sweep.times[feature]
                print(f"| {n_rows:,} | {n_columns} | {feature} | {wall:.2f} | {cpu:.2f} |", flush=True)
