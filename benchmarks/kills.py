"""Kill runs with SIGKILL at random moments, and see that no reader ever finds a broken snapshot.

Publishing is a small part of a run's time, so the step is drawn first and then the moment within it. The run after a
kill is the same command, with no cleaning in between. It is left to finish or, to save time, is itself killed.
"""

import argparse
import hashlib
import io
import json
import multiprocessing
import os
import random
import signal
import sqlite3
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path

import pyarrow.parquet as pq
import servers
from growing import GROUPS, Warehouse, configure, services

TABLES = GROUPS["shop"]
WEIGHTS = {"publish": 10, "register": 4, "store": 4, "update_registry": 3}
"""How much likelier than the others these steps are to be drawn. They are the ones that change what lasts."""
BETWEEN = "between steps"


class BrokenError(Exception):
    pass


def check(holds: object, problem: str) -> None:
    if not holds:
        raise BrokenError(problem)


def _checksum(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def read_folder(destination: Path) -> dict:
    """The latest manifest, once each file that it lists has been found to have its checksum."""
    folder = (destination / "latest").resolve(strict=True)
    manifest = json.loads((folder / "manifest.json").read_text())
    check(manifest["snapshot"] == folder.name and (folder / "report.html").stat().st_size, "a stray manifest or report")
    for name in TABLES:
        content = (folder / f"{name}.parquet").read_bytes()
        check(_checksum(content) == manifest["tables"][name]["checksum"], f"{name} is not the manifest's file")
    return manifest


def read_postgres(database: servers.Database, private: Path) -> dict:
    """The same in one transaction. Each table must have the rows of the gated file with the manifest's checksum."""
    with database.connect() as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        [(manifest,)] = connection.execute("SELECT manifest::json FROM synthetic._rowloom")
        for name in TABLES:
            entry = manifest["tables"][name]
            content = next(private.glob(f"editions/{entry['run']}-*/tables/{name}.parquet")).read_bytes()
            check(_checksum(content) == entry["checksum"], f"the archive lacks the manifest's {name}")
            gated = sorted(zip(*pq.read_table(io.BytesIO(content)).to_pydict().values(), strict=True))
            rows = sorted(connection.execute(f"SELECT * FROM synthetic.{name}"))
            check(rows == gated, f"the rows of {name} are not the manifest's")
    return manifest


def _host(line: Connection) -> None:
    """Load the libraries once, then fork a process for each command that comes down the line."""
    from rowloom.cli import terminal

    terminal.quiet_libraries()
    import great_expectations  # noqa: F401
    import matplotlib.backends.backend_svg  # noqa: F401
    import mlflow.store.model_registry.sqlalchemy_store
    import mlflow.store.tracking.sqlalchemy_store  # noqa: F401
    import numpy as np
    import pandas as pd

    import rowloom.flows.synthesis
    import rowloom.generators.related.fitting
    import rowloom.tasks.tracking

    rowloom.fit(pd.DataFrame(np.random.default_rng(0).random((300, 3)).cumsum(1)), effort="quick").sample(1)
    while job := line.recv():
        process = multiprocessing.get_context("fork").Process(target=_run, args=(line, *job))
        process.start()
        process.join()
        line.send(("exit", process.exitcode))


def _run(line: Connection, folder: Path, command: list[str]) -> None:
    """The command, in a process group of its own, which says when each step begins and ends."""
    from rowloom.cli.main import main
    from rowloom.tasks import step

    def told(do, key, as_task=step._as_task):
        def timed():
            line.send(("begin", key[0]))
            start = time.perf_counter()
            do()
            line.send(("end", time.perf_counter() - start))

        as_task(timed, key)

    os.setsid()
    line.send(("process", os.getpid()))
    step._as_task, tempfile.tempdir = told, str(folder / "tmp")
    sys.stdout = sys.stderr = (folder / "log").open("w", buffering=1)
    os.chdir(folder)
    os._exit(main(command))


@contextmanager
def host() -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_host, args=(theirs,))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        ours.send(None)
        process.join()


@dataclass
class Trial:
    """One pipeline and its destination. `kills` counts those that hit a live process, by the step that it was in."""

    folder: Path
    line: Connection
    cluster: str
    seed: int
    database: servers.Database | None = None
    kills: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)

    def __post_init__(self) -> None:
        (self.folder / "tmp").mkdir(parents=True)
        settings = {"destination": self.database.url} if self.database else {}
        self.private = configure(self.folder, self.seed, cluster=self.cluster, include=TABLES, **settings)
        self.warehouse = Warehouse(self.folder / "warehouse.sqlite", self.seed, customers=700, orders=1_000)
        self.rng, self.seconds = random.Random(self.seed), defaultdict(list)
        self.step, self.changed_at = BETWEEN, datetime.now(UTC)

    def read(self) -> dict:
        return read_postgres(self.database, self.private) if self.database else read_folder(self.folder / "out")

    def suffer(self, n_kills: int, spared: float, targets: Sequence[str] = ()) -> None:
        """A share `spared` of the runs after a kill are left to finish. Without `targets`, steps are drawn."""
        # Whole runs tell how long each step takes, and only the second has a champion to compare with.
        for _ in range(1 if targets else 2):
            self._finish(self._run())
        pool = [name for name in self.seconds for _ in range(WEIGHTS.get(name, 1))]
        targets = targets or [name for _ in range(0, n_kills, len(pool)) for name in self.rng.sample(pool, len(pool))]
        with self._polled():
            while (done := self.kills.total()) < n_kills:
                before = self.read()
                if (status := self._run(targets[done])) == -signal.SIGKILL:
                    after = self.read()
                    check(after == before or self._is_new(after), "the reader sees neither the old nor the new one")
                    self.counts["old snapshot" if after == before else "new snapshot"] += 1
                    if self.rng.random() >= spared and done + 1 < n_kills:
                        continue
                    status = self._run()
                self._finish(status)

    def _run(self, target: str | None = None, command: str = "run rowloom.yaml") -> int:
        """Returns the exit status. A recovery may have no `target` step left to do, and then finishes."""
        staged, timer = self._staged(), None
        self.line.send((self.folder, command.split()))
        _, process = self.line.recv()
        while (news := self.line.recv())[0] != "exit":
            if news[0] == "end":
                self.seconds[self.step].append(news[1])
            self.step = news[1] if news[0] == "begin" else BETWEEN
            if self.step == target and not timer:
                timer = threading.Timer(self.rng.random() * statistics.median(self.seconds[target]), _kill, [process])
                timer.start()
        if timer:
            timer.cancel()
            self.counts["aimed"] += 1
        if news[1] == -signal.SIGKILL:
            self.kills[self.step] += 1
        self.step = BETWEEN
        check(not staged & self._staged(), "staged data has outlived the next run")
        self.counts["left staged data"] += bool(self._staged())
        return news[1]

    def _finish(self, status: int) -> None:
        """Check a run that was not killed, and give the next one something to do."""
        printed = (self.folder / "log").read_text()
        if status == 4 or printed.startswith("Waiting"):
            # The gate and the comparison with the champion are statistical, and now and then say no.
            self.counts["refused" if status else "worse than the champion"] += 1
            if status:
                self._run(command=printed.rpartition("  rowloom ")[2])
            self._grow()
            status, printed = self._run(), (self.folder / "log").read_text()
        check(status == 0 and self._is_new(manifest := self.read()), f"a run did not publish: {printed}")
        check(not self._staged(), "a finished run has left staged data")
        with closing(sqlite3.connect(self.folder / ".rowloom" / "mlflow.db")) as store:
            aliases = set(store.execute("select name, alias, version from registered_model_aliases"))
        champions = {(entry["model"], "champion", entry["model_version"]) for entry in manifest["tables"].values()}
        check(aliases == champions, "MLflow's aliases are not the manifest's")
        self.counts["finished"] += 1
        self._grow()

    def _grow(self) -> None:
        self.warehouse.pass_day(customers=3, orders=5)
        self.changed_at = datetime.now(UTC)

    def _is_new(self, manifest: dict) -> bool:
        return datetime.fromisoformat(manifest["source_read_at"]) >= self.changed_at.replace(microsecond=0)

    def _staged(self) -> set[tuple[Path, int]]:
        paths = [*self.private.glob("staging/**/*"), *self.folder.glob("tmp/**/*")]
        return {(path, path.stat().st_mtime_ns) for path in paths if path.is_file()}

    @contextmanager
    def _polled(self) -> Iterator[None]:
        """An analyst reads every two seconds, and without a pause while a snapshot is being published."""
        stop, problems = threading.Event(), []

        def poll() -> None:
            due = 0.0
            while not stop.wait(0.01):
                if self.step == "publish" or time.monotonic() > due:
                    try:
                        self.read()
                    except Exception as error:  # noqa: BLE001 (whatever stops a reader is a broken snapshot)
                        problems.append(error)
                    self.counts["polls"] += 1
                    due = time.monotonic() + 2

        reader = threading.Thread(target=poll)
        reader.start()
        try:
            yield
        finally:
            stop.set()
            reader.join()
        check(not problems, f"the polling reader met {problems[:3]}")


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--spared", type=float, default=0.8, help="the share of runs after a kill that finish")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, services(Path(name)) as cluster, servers.postgres() as database:
        with host() as line:
            trials = [
                Trial(Path(name, "folder"), line, cluster, args.seed),
                Trial(Path(name, "postgres"), line, cluster, args.seed + 1, database),
            ]
            for trial in trials:
                trial.suffer(args.kills // 2, args.spared)
                print(f"{trial.folder.name}: nothing broke. {trial.kills} {trial.counts}", file=sys.stderr)
        print("| | Folder | PostgreSQL |\n|---|---|---|")
        for tally in ([trial.kills for trial in trials], [trial.counts for trial in trials]):
            for what, _ in sum(tally, Counter()).most_common():
                print(f"| {what} | {tally[0][what]} | {tally[1][what]} |")
