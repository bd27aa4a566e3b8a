"""What makes a function a step of a run: it is a timed Prefect task, outlasts passing faults, and quotes no cell."""

import functools
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar, cast

from rowloom.errors import PassingError, RowloomError
from rowloom.tasks.run import Run

P = ParamSpec("P")
R = TypeVar("R")

PAUSES, UNATTENDED_PAUSES = (1, 3), (2, 10, 60, 300)
"""Seconds before each further try after a passing fault: with somebody waiting, and in a scheduled run."""


def step(
    doing: str, *, once: bool = False
) -> Callable[[Callable[Concatenate[Run, P], R]], Callable[Concatenate[Run, P], R]]:
    """`doing` is shown as progress, with the names of the positional arguments (a table, a generator) filled in.

    Prefect is handed those names and nothing else. A step that is done `once` keeps its result in the run: a caller
    may do it before any service starts, and the flow's task then finds it done.
    """

    def decorate(function: Callable[Concatenate[Run, P], R]) -> Callable[Concatenate[Run, P], R]:
        @functools.wraps(function)
        def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
            key = (function.__name__, *(str(getattr(subject, "name", subject)) for subject in args))
            results = run.done if once else {}

            def do() -> None:
                if key[0] not in results:
                    start = time.perf_counter()
                    results[key[0]] = _patiently(run, doing.format(*key[1:]), lambda: function(run, *args, **kwargs))
                    run.seconds[key] = time.perf_counter() - start

            if run.flow_run:
                _as_task(do, key)
            else:
                do()
            # Prefect keeps hold of a task's function, which must not keep a table's rows in memory.
            return cast(R, results[key[0]] if once else results.pop(key[0]))

        return call

    return decorate


def _patiently(run: Run, doing: str, work: Callable[[], R]) -> R:
    """Prefect's own retries would not cover the steps that are done before it starts."""
    pauses = list(UNATTENDED_PAUSES if run.request.is_scheduled else PAUSES)
    while True:
        run.progress(doing, 0, 0)
        try:
            with without_cells(doing):
                return work()
        except PassingError:
            if not pauses:
                raise
        run.progress(f"{doing} failed for now. Trying again in {pauses[0]:g} s", 0, 0)
        time.sleep(pauses.pop(0))


@contextmanager
def without_cells(doing: str) -> Iterator[None]:
    """Libraries quote values. No warning gets out, and of a foreign error only its type and its place in the code."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda *_, **__: None
            yield
    except RowloomError as error:
        raise error from None
    except Exception as error:  # noqa: BLE001 (any of them may quote a cell)
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[2:] if frame.filename != __file__]
        cause = f"{type(error).__name__} at {' > '.join(places[:3] + places[3:][-1:])}"
        if isinstance(error, OSError) and error.errno:
            cause = f"{os.strerror(error.errno)} ({cause})"
        raise RowloomError(f"{doing} failed: {cause}. Its text is withheld, as it may quote real data.") from None


def _as_task(do: Callable[[], None], key: tuple[str, ...]) -> None:
    from prefect import task
    from prefect.cache_policies import NO_CACHE

    task(
        name=key[0],
        # Prefect would take plain text for a template, and a table's name may hold braces.
        task_run_name=lambda: " ".join(key),
        cache_policy=NO_CACHE,
        persist_result=False,
        log_prints=False,
        retries=0,
    )(do)()
