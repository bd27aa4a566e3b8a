"""Runs a generator's independent fits in a loop, on threads or on Dask, with the same results each way."""

import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

GPU = "GPU"
"""The resource that a Dask worker declares, as in `dask worker --resources GPU=1`."""
POLL_SECONDS = 2
RESTART_SECONDS = 60
"""How long a fit waits for the last GPU worker to come back."""


@dataclass(frozen=True)
class Point:
    """A check during the training of the network `name`: the mean loss since the last one, and the held-out loss."""

    name: str
    step: int
    steps: int
    training: float
    validation: float
    device: str


@dataclass(frozen=True)
class Runner:
    """`progress` is told how many of the current batch of fits are done, and how many there are.

    Networks give `curve` their losses, and keep what they need to resume in the folder `checkpoints`.
    """

    threads: int = 1
    client: "Client | None" = None
    progress: Callable[[int, int], None] | None = None
    curve: Callable[[Point], None] | None = None
    checkpoints: Path | None = None

    def map(self, fit: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]) -> list[Result]:
        """`fit(shared, job)` for each job, in order. Earlier jobs start first."""
        if self.client is not None:
            return self._on_dask(self.client, fit, shared, jobs)
        pool = ThreadPoolExecutor(self.threads)
        try:
            with one_blas_thread():
                futures = [pool.submit(fit, shared, job) for job in jobs]
                self._follow(as_completed(futures), len(jobs))
                return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)

    def on_gpu(self, fit: Callable[[Shared, Job], Result], shared: Shared, job: Job) -> Result:
        """`fit(shared, job)` on a worker with a GPU. Dask would wait forever for one, so with none it runs here."""
        if self.client is not None and has_gpu(self.client):
            key = f"{fit.__name__}-{uuid.uuid4().hex}"
            with _large_tasks():
                future = self.client.submit(_on_worker, fit, _Sealed(shared), _Sealed(job), key=key, resources={GPU: 1})
            try:
                last_seen = time.monotonic()
                while time.monotonic() - last_seen <= RESTART_SECONDS:
                    try:
                        return future.result(timeout=POLL_SECONDS)
                    except TimeoutError:
                        if future.done():
                            return future.result()
                    last_seen = time.monotonic() if has_gpu(self.client) else last_seen
            finally:
                future.cancel()
        return fit(shared, job)

    def _on_dask(
        self, client: "Client", fit: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]
    ) -> list[Result]:
        import distributed

        name = f"{fit.__name__.strip('_')}-{uuid.uuid4().hex}"
        # The data is a task's result and not scattered, so the scheduler can supply it again when a worker dies.
        with _large_tasks():
            data = client.submit(_Sealed(shared), key=f"rows-{name}")
        futures = [
            client.submit(_on_worker, fit, data, _Sealed(job), key=f"{name}-{i}", priority=-i)
            for i, job in enumerate(jobs)
        ]
        try:
            self._follow(distributed.as_completed(futures, loop=client.loop), len(jobs))
            return list(client.gather(futures))
        finally:
            client.cancel([data, *futures])

    def _follow(self, finished: Iterable[Any], total: int) -> None:
        for done, future in enumerate(finished, 1):
            if error := future.exception():
                raise error
            if self.progress:
                self.progress(done, total)


def has_gpu(client: "Client") -> bool:
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return any(worker["resources"].get(GPU, 0) >= 1 for worker in workers)


def one_blas_thread() -> Any:
    """BLAS rounds differently on each number of threads, and its idle threads spin."""
    return threadpool_limits(1, "blas")


def _large_tasks() -> Any:
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})


class _Sealed:
    """Hides a value from Dask, which searches a task's arguments and quotes them in its logs when the task fails."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> "_Sealed":
        return self


def _on_worker(fit: Callable[[Any, Any], Result], shared: _Sealed, job: _Sealed) -> Result:
    with one_blas_thread():
        return fit(shared.value, job.value)
