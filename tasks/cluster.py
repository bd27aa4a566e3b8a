"""The Dask cluster that fits fan out over."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Client, LocalCluster
from distributed.deploy.utils import nprocesses_nthreads

from rowloom.errors import InputError, UnreachableError

PATIENCE = 10
"""Seconds to wait for a named scheduler, and again for its first worker."""

_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    # Dask's default makes glibc map every large array afresh, and the page faults take a fifth of a fit's time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}

_PRELOAD = """
import signal
from rowloom.tasks.loading import lasting_objects

signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the run stops its workers itself.
with lasting_objects():
    import rowloom.generators.training, rowloom.generators.forest.fitting, xgboost
"""


@contextmanager
def local(scratch: Path) -> Iterator[Client]:
    """A worker for each core, on loopback. They start in the background."""
    n_workers, threads = nprocesses_nthreads()
    with (
        dask.config.set({"temporary-directory": str(scratch), **_SETTINGS}),
        LocalCluster(
            n_workers=0,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            # One-off TLS keys keep the machine's other users away from workers that hold real rows.
            security=True,
            # An even share of the memory would kill the worker that has the largest fit.
            memory_limit=0,
            # A task's error or warning may quote its data.
            silence_logs=100,
            env={"PYTHONWARNINGS": "ignore"},
            preload=[_PRELOAD],
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        cluster.scale(n_workers)
        yield client


@contextmanager
def remote(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, TypeError, ValueError):
        raise UnreachableError(
            f"No Dask scheduler answers at {address}. Check the address, which looks like tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise UnreachableError(
                f"The Dask scheduler at {address} has no workers: run `dask worker {address}`."
            ) from None
        installed = client.run(lambda: importlib.util.find_spec("rowloom") is not None)
        if lacking := [worker for worker, is_installed in installed.items() if not is_installed]:
            raise InputError(f"The Dask worker at {lacking[0]} does not have rowloom installed.")
        yield client
