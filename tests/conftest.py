"""Services that the tests of whole runs share, each started once and only when a test asks for it.

Prefect reads its settings as it is imported, so no test module imports it at the top.
"""

import json
import os
import secrets
import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
import servers

import rowloom.tasks  # noqa: F401 (turns every library's telemetry off)

for name in [name for name in os.environ if name.startswith(("PREFECT_API_", "MLFLOW_TRACKING_", "ROWLOOM_"))]:
    del os.environ[name]
# The workers have a core each, and idle threads of OpenMP and BLAS would spin on the others'.
os.environ.update(dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"))

SLOWEST = ("test_packaging.py", "flows", "generators", "expectations")


def pytest_collection_modifyitems(items):
    """The slow files go first, so that no worker is left to finish one alone."""
    items.sort(key=lambda item: [name in item.path.parts[-3:] for name in SLOWEST], reverse=True)


@pytest.fixture(scope="session")
def prefect_home(tmp_path_factory):
    """The folder of a real Prefect server on loopback, which PREFECT_API_URL names."""
    from rowloom.tasks import prefect_server

    home = tmp_path_factory.mktemp("server")
    with prefect_server.embedded(home) as wait:
        wait()
        yield home / "prefect"


@pytest.fixture(scope="session")
def empty_mlflow_store(tmp_path_factory):
    from rowloom.tasks.tracking import local_store

    return Path(local_store(tmp_path_factory.mktemp("mlflow")).removeprefix("sqlite:///"))


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a Dask scheduler whose worker runs in this process, and so knows the tests' generators."""
    scratch = str(tmp_path_factory.mktemp("dask"))
    with servers.dask_cluster(
        n_workers=1, threads_per_worker=2, processes=False, protocol="tcp://", local_directory=scratch
    ) as cluster:
        yield cluster.scheduler_address


def _server(start):
    """The fixture of a server that `start` runs. Without its program, the tests that ask for it are skipped."""

    @pytest.fixture(scope="session")
    def server():
        with ExitStack() as stack:
            try:
                running = stack.enter_context(start())
            except servers.NotInstalledError as missing:
                pytest.skip(str(missing))
            yield running

    return server


postgres_server = _server(lambda: servers.postgres("-c", "fsync=off", "-c", "TimeZone=Europe/Lisbon"))
mariadb_server = _server(servers.mariadb)
s3_server = _server(servers.seaweedfs)


@pytest.fixture
def postgres(postgres_server):
    """An empty database: its `url`, and `run(sql, parameters)` for the rows of a statement."""
    yield (database := postgres_server.another())
    postgres_server.run(f"DROP DATABASE {database.name} WITH (FORCE)")


@pytest.fixture
def mariadb(mariadb_server):
    return mariadb_server.another()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """An empty bucket: its `url`, its `name`, and the fsspec file `system` that it is in."""
    import fsspec

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    system, name = fsspec.filesystem("s3", use_listings_cache=False), f"bucket-{secrets.token_hex(4)}"
    system.mkdir(name)
    return SimpleNamespace(url=f"s3://{name}", name=name, system=system)


@dataclass
class Project:
    """A working folder in which the command line runs, in this process."""

    folder: Path
    capture: pytest.CaptureFixture
    options: tuple[str, ...] = ()
    secret = "5ec2e7" * 8

    def __call__(self, *arguments):
        from rowloom.cli.main import main

        status = main([str(argument) for argument in arguments])
        return SimpleNamespace(status=status, **self.capture.readouterr()._asdict())

    def run(self, source, *arguments):
        return self("run", source, "--to", "out", "--name", "shop", *self.options, *arguments)

    @property
    def latest(self):
        return self.folder / "out" / "latest"

    @property
    def manifest(self):
        return json.loads((self.latest / "manifest.json").read_text())

    @property
    def private(self):
        return self.folder / ".rowloom" / "pipelines" / "shop"

    @property
    def mlflow_uri(self):
        return f"sqlite:///{self.folder / '.rowloom' / 'mlflow.db'}"


@pytest.fixture
def offline(tmp_path, monkeypatch, capfd):
    """A project for runs that must end before they need a service. Its secret is fixed, so its splits repeat."""
    from rowloom.tasks import home, prefect_server, step

    monkeypatch.setattr(step, "PAUSES", (0, 0))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setattr(prefect_server, "embedded", lambda home: pytest.fail("a service was started"))
    monkeypatch.setattr(home, "secrets", SimpleNamespace(token_hex=lambda n: Project.secret))
    return Project(tmp_path, capfd)


@pytest.fixture
def project(prefect_home, monkeypatch, request):
    """A project whose runs are quick, and use the shared services."""
    url = os.environ["PREFECT_API_URL"]
    project = request.getfixturevalue("quick")
    monkeypatch.setenv("PREFECT_API_URL", url)
    return project


@pytest.fixture
def quick(offline, empty_mlflow_store, scheduler):
    """The same without Prefect."""
    project = offline
    (project.folder / ".rowloom").mkdir(mode=0o700)
    shutil.copy(empty_mlflow_store, project.folder / ".rowloom")
    project.options = ("--effort", "quick", "--cluster", scheduler)
    return project
