"""A cheap fingerprint of the source. It may change when the data did not, but never stays when the data changed."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from rowloom.errors import RowloomError
from rowloom.tasks import locations, stores
from rowloom.tasks.databases import journals
from rowloom.tasks.locations import Url
from rowloom.tasks.run import Run

TICK, COARSE_TICK = 0.02, 2.0
"""Seconds within which two writes may get one time: on most file systems, and on those that keep whole seconds."""
SETTLED = 60.0
"""Seconds after a write to a database's journal by which its commit has come into view."""


def glance(run: Run) -> str | None:
    """None where the source offers no such fingerprint, or fails to. Reading it will then say why."""
    place = locations.parse(run.source)
    try:
        if not isinstance(place, Url):
            facts = _of_files(run, locations.path_of(place))
        elif place.system == "s3":
            facts = _of_objects(run, place)
        else:
            facts = _of_rows(run, place) if place.system == "postgresql" else None
    except (RowloomError, OSError):
        return None
    return run.pipeline.keyed("glance", repr(facts)) if facts else None


def _may_read_beyond(run: Run, path: str) -> bool:
    """A view or a query in a database file may ask for the time, or read other files."""
    is_database = Path(path).suffix.lower() in locations.ENGINES or run.source.startswith(("sqlite", "duckdb"))
    return is_database and bool(run.config.include or run.config.queries)


def _of_files(run: Run, source: Path) -> list[object] | None:
    """No program can set a file's time of change, so not even a copy that keeps its other times passes for it."""
    if _may_read_beyond(run, str(source)):
        return None
    found = {path: path.stat() for path in sorted(_files(source))}
    beside = (journal for path in found for journal in journals.beside(path.resolve()) if journal.exists())
    written = {path: status for path in beside if (status := path.stat()).st_size}
    if any(time.time() - status.st_ctime < SETTLED for status in written.values()):
        return None
    # Once this tick has passed, any write gets a later time. Those before it are read by the run that follows.
    times = [status.st_ctime for status in found.values() if time.time() - status.st_ctime < SETTLED]
    time.sleep(max((COARSE_TICK if each.is_integer() else TICK for each in times), default=TICK))
    return [(str(path), s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for path, s in (found | written).items()]


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in os.scandir(path):
        # Readers write to SQLite's shared memory, and make empty journals.
        if not entry.name.startswith((".", "_")) and not entry.name.endswith(("-shm", *journals.SUFFIXES)):
            yield from _files(Path(entry.path))


def _of_objects(run: Run, url: Url) -> list[object] | None:
    if _may_read_beyond(run, url.place):
        return None
    with stores.opened(url, "") as (system, root):
        found = system.find(root, detail=True)
    objects = [(name, each["size"], each.get("ETag")) for name, each in sorted(found.items()) if each["type"] == "file"]
    return [*objects] if all(tag for *_, tag in objects) else None


def _of_rows(run: Run, url: Url) -> list[object]:
    """PostgreSQL's counters of changes are not transactional, so the server hashes the rows themselves."""
    from rowloom.tasks import intake
    from rowloom.tasks.sources import Choice, reading

    return reading.summed_up(url, Choice.of(run.config), intake.exclusions(run.config))
