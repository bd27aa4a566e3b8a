"""Wall and CPU seconds, for the benchmarks that time whole commands."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Times = dict[str, tuple[float, float]]
"""Wall and CPU seconds, by name."""

PROGRAMS = Path(sys.executable).parent


@contextmanager
def timed(times: Times, name: str) -> Iterator[None]:
    """CPU time counts this process and those of its children that end meanwhile."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    times[name] = time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def call(program: str | Path, *arguments: object, folder: Path, status: int = 0, **variables: str) -> str:
    """The output of a program of this environment, run in `folder`, which must end with `status`."""
    command, environment = [PROGRAMS / program, *map(str, arguments)], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(f"{program} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout
