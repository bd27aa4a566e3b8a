"""What makes a function a step of a run: it is a Prefect task, it is timed, and its errors quote no cell."""

import functools
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from rowloom.errors import RowloomError
from rowloom.tasks.run import Run, step_key

P = ParamSpec("P")
R = TypeVar("R")


def step(doing: str) -> Callable[[Callable[Concatenate[Run, P], R]], Callable[Concatenate[Run, P], R]]:
    """`doing` is shown as progress, with the names of the step's subjects (a table, a generator) filled in.

    Prefect is handed those names and nothing else. A step is done once in a run: a caller may do the opening steps
    before any service starts, and the flow's tasks then find their results.
    """

    def decorate(function: Callable[Concatenate[Run, P], R]) -> Callable[Concatenate[Run, P], R]:
        @functools.wraps(function)
        def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R:
            key = step_key(function, args)
            words = doing.format(*key[1:])

            def do() -> None:
                if key not in run.done:
                    run.progress(words, 0, 0)
                    start = time.perf_counter()
                    with without_cells(words):
                        run.done[key] = function(run, *args, **kwargs)
                    run.seconds[key] = time.perf_counter() - start

            if run.is_in_flow:
                _as_task(do, key)
            else:
                do()
            return run.result(function, *args)

        return call

    return decorate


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
        places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[2:]]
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
        # A second try at the gate would be a second chance to slip through it.
        retries=0,
    )(do)()
