"""One run of a pipeline: its configuration, its private state, and the services that it starts when it needs them."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from rowloom.config import Config
from rowloom.tasks import home
from rowloom.tasks.destinations import Destination, check_apart, destination_at
from rowloom.tasks.locations import DESTINATION_PASSWORD, locate, parse

if TYPE_CHECKING:
    from distributed import Client

    from rowloom.tasks.tracking import Tracker

R = TypeVar("R")
Progress = Callable[[str, int, int], None]
"""Hears what the run is doing, how many fits are done, and of how many. Other work has a total of 0."""


@dataclass(eq=False, repr=False)
class Run:
    """`done` holds the result of each finished step and `seconds` its wall time, by the step's name and subjects."""

    config: Config
    pipeline: home.Pipeline
    source: str
    destination: Destination
    services: ExitStack
    id: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}")
    accept_changes: bool = False
    progress: Progress = lambda doing, done, total: None
    is_in_flow: bool = False
    is_stopping: bool = False
    done: dict[tuple[str, ...], Any] = field(default_factory=dict)
    seconds: dict[tuple[str, ...], float] = field(default_factory=dict)

    @property
    def operator_report(self) -> Path:
        return self.pipeline.folder / "reports" / f"{self.id}.html"

    @property
    def checkpoints(self) -> Path:
        """Unlike the staged data, they outlive a run that is killed, and the next one resumes from them."""
        return self.pipeline.folder / "checkpoints"

    def result(self, step: Callable[..., R], *subjects: object) -> R:
        """What an earlier step returned."""
        return cast(R, self.done[step_key(step, subjects)])

    def settings(self, table: str) -> str:
        """A hash of the configuration that decides how `table` is learnt. Defaults and order play no part in it."""
        settings = self.config.model_dump(include={"effort"}, exclude_defaults=True) | {
            "generators": sorted(set(self.config.generators)),
            "excluded": [name for name in self.config.exclusions if name.startswith(f"{table}.")],
            "table": self.config.table(table).model_dump(exclude_defaults=True),
        }
        return self.pipeline.keyed("settings", json.dumps(settings, sort_keys=True))

    @cached_property
    def client(self) -> "Client":
        from rowloom.tasks import cluster

        address = self.config.cluster
        return self.services.enter_context(cluster.remote(address) if address else cluster.local(self.pipeline.staging))

    @cached_property
    def tracker(self) -> "Tracker":
        from rowloom.tasks.tracking import Tracker

        return Tracker.open(self.pipeline)


def step_key(step: Callable[..., object], subjects: Iterable[object]) -> tuple[str, ...]:
    return (step.__name__, *(str(getattr(subject, "name", subject)) for subject in subjects))


@contextmanager
def open_run(config: Config, folder: Path) -> Iterator[Run]:
    """Relative paths start at `folder`, which also holds the private state unless ROWLOOM_HOME is set."""
    source, private = locate(config.source, folder), home.locate(folder)
    origin, target = (
        parse(source),
        parse(locate(config.destination, folder, DESTINATION_PASSWORD), DESTINATION_PASSWORD),
    )
    check_apart(target, origin, config.schemas, private)
    name = config.name or home.default_name(origin, target, private)
    with home.open_pipeline(private, name) as pipeline, ExitStack() as services:
        destination = destination_at(target, pipeline)
        destination.check({})
        # Whatever a library writes to a temporary file is then private, and is deleted with the staged data.
        services.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = str(pipeline.staging)
        run = Run(config, pipeline, source, destination, services)
        services.callback(shutil.rmtree, run.checkpoints, ignore_errors=True)
        yield run
