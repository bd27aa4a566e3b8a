"""Where the neural generators train, and whether they join the contest unasked."""

import contextvars
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass

from rowloom.errors import InputError
from rowloom.generators.registry import GENERATORS, INSTALL_NEURAL, find, has_neural_extra, is_neural
from rowloom.generators.runner import has_gpu, one_blas_thread
from rowloom.tasks.run import Run


@dataclass(frozen=True)
class Placement:
    """`joining` enter every contest that the user did not set. `note` says why they do not, despite a GPU.

    `judges` says whether SAINT scores each table's output.
    """

    has_gpu: bool = False
    joining: tuple[str, ...] = ()
    note: str = ""
    judges: bool = False


def place(run: Run) -> Placement:
    named = [name for name in run.config.generators if is_neural(name)]
    asked = f"The generator {named[0]!r}" if named else "The second judge" if run.config.judge else ""
    may_join, may_judge = not run.config.generators, run.config.judge is not False
    if not (asked or may_join or may_judge):
        return Placement()
    is_gpu = has_gpu(run.client) if run.config.cluster else _has_own_gpu()
    if not (is_gpu or asked):
        return Placement()
    # Any worker may be asked to sample for the critic.
    installed = {"This machine": has_neural_extra()}
    if run.config.cluster:
        installed |= {f"The Dask worker at {worker}": has for worker, has in run.client.run(has_neural_extra).items()}
    if lacking := [where for where, has in installed.items() if not has]:
        remedy = f"{lacking[0]} lacks the `neural` extra: {INSTALL_NEURAL} there."
        if asked:
            raise InputError(f"{asked} cannot run. {remedy}")
        return Placement(note=f"The cluster has a GPU, but no network competed or judged. {remedy}")
    joining = tuple(filter(is_neural, GENERATORS)) if is_gpu and may_join else ()
    # Imported now, since SciPy looks into torch once it is in sys.modules, and a thread may have it half loaded.
    for name in (*named, *joining):
        find(name)
    return Placement(is_gpu, joining, judges=bool(run.config.judge) or (is_gpu and may_judge))


@contextmanager
def beside(run: Run, fits: Sequence[Callable[[], object]]) -> Iterator[None]:
    """Do `fits` on threads, in the flow's context, during the block. After an error they stop at their next check."""
    # Each fit sets and restores this limit too, which is safe in any order only inside a block that holds it.
    with one_blas_thread(), ThreadPoolExecutor(max(len(fits), 1)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, fit) for fit in fits]
        try:
            yield
            for future in as_completed(futures):
                future.result()
        except BaseException:
            run.is_stopping = True
            raise


def _has_own_gpu() -> bool:
    """The driver's tool is looked for first, since importing torch takes seconds."""
    if not (shutil.which("nvidia-smi") and has_neural_extra()):
        return False
    from rowloom.generators.neural import device

    return device.best() != device.CPU
