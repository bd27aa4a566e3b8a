"""Installed programs in processes of their own, and Prefect's API as a user's script would call it."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil

PROGRAMS = Path(sys.executable).parent
PATIENCE = 600


def environment(**variables):
    """Without what the tests' shared services have set."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_", "MLFLOW_"))}
    quiet = {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "MLFLOW_DISABLE_TELEMETRY": "true", "no_proxy": "127.0.0.1"}
    brisk = {f"PREFECT_{name}": "1" for name in ("RUNNER_POLL_FREQUENCY", "WORKER_QUERY_SECONDS")}
    return kept | quiet | brisk | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}", **variables}


@contextmanager
def running(command, variables, folder):
    """The process, whose `log` is a file in `folder`. In the end it is killed, with all that it has started."""
    log = folder / f"{'-'.join(command.split()[:2])}.log"
    with log.open("w") as file:
        process = psutil.Popen(command.split(), env=variables, cwd=folder, stdout=file, stderr=subprocess.STDOUT)
    process.log = log
    try:
        yield process
    finally:
        for each in [*process.children(recursive=True), process] if process.poll() is None else []:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


def until(ask, process):
    """The first true answer. It is in vain to wait once `process` has ended."""
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if answer := ask():
                return answer
        time.sleep(0.5)
    raise AssertionError(process.log.read_text())


def have_ended(processes):
    """Waits for them. In a container nobody may reap an orphan."""
    deadline = time.monotonic() + PATIENCE
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.1)
    return True


def copy_database(source, folder):
    """A server that finds its SQLite database in `folder` need not build one."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(source)) as origin, closing(sqlite3.connect(folder / source.name)) as copy:
        origin.backup(copy)
        if source.name == "prefect.db":
            copy.executescript("delete from flow_run; delete from deployment; delete from deployment_schedule")


class Prefect:
    def __init__(self, url, runner, login=None):
        """`runner` is the process that does the runs."""
        self.url, self.runner, self.login = url, runner, login

    def __call__(self, path, body=None):
        options = {"json": body, "auth": self.login, "timeout": PATIENCE, "trust_env": False}
        for _ in range(10):
            answer = httpx.request("GET" if body is None else "POST", self.url + path, **options)
            if answer.status_code != 503:  # Its SQLite database is busy, and its own client would ask again too.
                break
            time.sleep(1)
        return answer.raise_for_status().json()

    def next_scheduled(self, name):
        query = {"deployments": {"name": {"any_": [name]}}, "flow_runs": {"state": {"type": {"any_": ["SCHEDULED"]}}}}
        return until(lambda: self("/flow_runs/filter", query | {"sort": "EXPECTED_START_TIME_ASC"}), self.runner)[0]

    def bring_forward(self, run):
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self(f"/flow_runs/{run['id']}/set_state", {"state": state, "force": True})
        return self._summary(run)

    def start(self, name, **parameters):
        deployment = self(f"/deployments/name/rowloom/{name}")["id"]
        return self._summary(self(f"/deployments/{deployment}/create_flow_run", {"parameters": parameters}))

    def _summary(self, run):
        """The artifact of a run, once that has completed."""
        until(lambda: self(f"/flow_runs/{run['id']}")["end_time"], self.runner)
        assert self(f"/flow_runs/{run['id']}")["state_type"] == "COMPLETED", self.runner.log.read_text()
        [artifact] = self("/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run["id"]]}}})
        return artifact["data"]
