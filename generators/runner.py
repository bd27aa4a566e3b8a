"""Runs a generator's independent fits in a loop, on threads or on Dask, with the same results each way."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import threadpool_limits

if TYPE_CHECKING:
    from distributed import Client

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Runner:
    """`progress` is told how many of the current batch of fits are done, and how many there are."""

    threads: int = 1
    client: "Client | None" = None
    progress: Callable[[int, int], None] | None = None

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

    def _on_dask(
        self, client: "Client", fit: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job]
    ) -> list[Result]:
        import dask
        import distributed

        name = f"{fit.__name__.strip('_')}-{uuid.uuid4().hex}"
        # The data is a task's result and not scattered, so the scheduler can supply it again when a worker dies.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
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


def one_blas_thread() -> Any:
    """BLAS rounds differently on each number of threads, and its idle threads spin."""
    return threadpool_limits(1, "blas")


class _Sealed:
    """Hides a value from Dask, which searches a task's arguments and quotes them in its logs when the task fails."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> "_Sealed":
        return self


def _on_worker(fit: Callable[[Any, Any], Result], shared: _Sealed, job: _Sealed) -> Result:
    with one_blas_thread():
        return fit(shared.value, job.value)
