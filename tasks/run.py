"""One run of a pipeline: its configuration, its private state, and the services that it starts when it needs them."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from rowloom import config as configuration
from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.tasks import home, stores
from rowloom.tasks.destinations import Destination, check_apart, destination_at, overlap
from rowloom.tasks.locations import DESTINATION_PASSWORD, DatabaseFile, Location, Url, locate, parse

if TYPE_CHECKING:
    from distributed import Client

    from rowloom.tasks.tracking import Tracker

R = TypeVar("R")
Progress = Callable[[str, int, int], None]
"""Hears what the run is doing, how many fits are done, and of how many. Other work has a total of 0."""
OPERATOR_SETTINGS = frozenset({"destination", "keep", "promotion", "exclude", "tables"})
"""All that an operator's command reads of the configuration, so the source's variables need not be set for it."""


@dataclass(frozen=True)
class Request:
    """How a run was asked for: the flags of `rowloom run` that no configuration has, and whether it `queues`."""

    accept_changes: bool = False
    is_scheduled: bool = False
    is_contest: bool = False
    refit: bool = False
    queues: bool = False

    @property
    def is_insistent(self) -> bool:
        """Whether it has work to do even on a source that has not changed."""
        return self.accept_changes or self.is_contest or self.refit


@dataclass(eq=False, repr=False)
class Run:
    """`done` holds the results of the steps that are done once, and `seconds` the wall time of every step.

    Relative paths start at `folder`. `flow_run` is Prefect's id, from when the steps are its tasks.
    """

    config: Config
    request: Request
    folder: Path
    pipeline: home.Pipeline
    source: str
    destination: Destination
    staging: Path | Url | None
    services: ExitStack
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    progress: Progress = lambda doing, done, total: None
    flow_run: str | None = None
    is_stopping: bool = False
    notes: list[str] = field(default_factory=list)
    done: dict[str, Any] = field(default_factory=dict)
    seconds: dict[tuple[str, ...], float] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return f"{self.started_at:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"

    @property
    def operator_report(self) -> Path:
        return self.pipeline.folder / "reports" / f"{self.id}.html"

    @property
    def checkpoints(self) -> Path:
        """Unlike the staged data, they outlive a run that is killed, and the next one resumes from them."""
        return self.pipeline.folder / "checkpoints"

    def result(self, step: Callable[..., R]) -> R:
        """What a step that is done once returned."""
        return cast(R, self.done[step.__name__])

    def note(self, line: str) -> None:
        """Add a line to the summary."""
        self.notes += [line] * (line not in self.notes)

    def fingerprint(self, digest: str) -> str:
        """A table's digest in a form that may be shown, as nobody can test a guess at the rows against it."""
        return self.pipeline.keyed("fingerprint", digest)

    def settings(self, table: str) -> str:
        """A hash of the configuration that decides how `table` is learnt. Defaults and order play no part in it."""
        settings = self.config.model_dump(include={"effort"}, exclude_defaults=True) | {
            "generators": sorted(set(self.config.generators)),
            "excluded": [name for name in self.config.exclusions if name.startswith(f"{table}.")],
            "table": self.config.table(table).model_dump(exclude={"suites"}, exclude_defaults=True),
        }
        if table in self.config.queries:
            settings["query"] = self.config.queries[table]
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


@contextmanager
def open_run(config: Config, folder: Path, request: Request | None = None) -> Iterator[Run]:
    """Relative paths start at `folder`, which also holds the private state unless ROWLOOM_HOME is set.

    An operator's command gives no source.
    """
    (private, name), (_, target), request = identify(config, folder), _places(config, folder), request or Request()
    staging = _staging(config.staging, folder, target) if config.staging else None
    with home.open_pipeline(private, name, queues=request.queues) as pipeline, ExitStack() as services:
        # Whatever a library writes to a temporary file is then private, and is deleted with the staged data.
        services.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        tempfile.tempdir = str(pipeline.staging)
        places = locate(config.source, folder), destination_at(target, pipeline), staging
        run = Run(config, request, folder, pipeline, *places, services)
        if config.source:
            services.callback(shutil.rmtree, run.checkpoints, ignore_errors=True)
        yield run


def identify(config: Config, folder: Path) -> tuple[Path, str]:
    """The pipeline's private state, which must lie apart from its destination, and its name."""
    private, (origin, target) = home.locate(folder), _places(config, folder)
    if config.source:
        check_apart(target, origin, config.schemas, private)
    return private, config.name or home.default_name(origin, target, private)


def find(file: Path | None, name: str | None = None) -> home.Pipeline:
    """A pipeline that has run, to be read without its lock: the named one, that of the `file`, or the only one."""
    folder = file.absolute().parent if file else Path.cwd()
    private = home.locate(folder)
    if file and not name:
        name = configuration.read(file, only={"name"}).get("name")
    if file and not name:
        # The source's variable need not be set here.
        with suppress(InputError):
            config = configuration.parse(configuration.read(file, only={"source", "destination"}))
            name = home.default_name(*_places(config, folder), private)
    return home.view(private, name)


def _places(config: Config, folder: Path) -> tuple[Location, Location]:
    destination = locate(config.destination, folder, DESTINATION_PASSWORD)
    return parse(locate(config.source, folder)), parse(destination, DESTINATION_PASSWORD)


def _staging(text: str, folder: Path, destination: Location) -> Path | Url:
    place = parse(locate(text, folder))
    if isinstance(place, DatabaseFile) or (isinstance(place, Url) and not stores.is_store(place)):
        raise InputError("`staging` takes a folder that every worker has, or a URL such as s3://BUCKET/FOLDER.")
    if overlap(place, destination):
        raise InputError(f"The staging place {place} overlaps the destination, and holds rows that are not yet gated.")
    return place
