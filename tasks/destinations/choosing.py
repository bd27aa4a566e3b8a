"""From a location to its destination. A driver is imported only when it is needed."""

from pathlib import Path, PurePosixPath

from rowloom.errors import InputError
from rowloom.tasks.destinations.folder import Folder
from rowloom.tasks.destinations.snapshot import Destination
from rowloom.tasks.home import Pipeline
from rowloom.tasks.locations import DatabaseFile, Location, Url, as_database, path_of

DEFAULT_SCHEMA = "synthetic"


def destination_at(place: Location, owner: Pipeline) -> Destination:
    if isinstance(place, Path):
        database = as_database(place)
        return destination_at(database, owner) if database else Folder(owner, place)
    if isinstance(place, DatabaseFile) and place.engine == "sqlite":
        from rowloom.tasks.destinations.sqlite import SqliteFile

        return SqliteFile(owner, place.path)
    if isinstance(place, DatabaseFile):
        from rowloom.tasks.destinations.duck import DuckFile

        return DuckFile(owner, place.path)
    if place.system == "postgresql":
        from rowloom.tasks.destinations.postgres import Schema

        return Schema(owner, place, (*place.schemas, DEFAULT_SCHEMA)[0])
    if place.system == "s3":
        from rowloom.tasks.destinations.bucket import Bucket

        return Bucket(owner, place)
    raise InputError(
        f"rowloom cannot publish to {place.scheme}:// URLs. "
        "Give a folder, a .duckdb or .sqlite file, s3://BUCKET/FOLDER or postgresql://HOST/DATABASE?schema=NAME."
    )


def check_apart(destination: Location, source: Location, schemas: tuple[str, ...], home: Path) -> None:
    """Analysts read the destination, so neither real data nor private state may lie in it.

    A database that is the source under another name is refused too, since it has tables that rowloom did not create.
    """
    target, origin = _path(destination, (DEFAULT_SCHEMA,))[0], _path(source, schemas)
    if any(_overlap(target, path) for path in origin):
        raise InputError(f"The destination {destination} overlaps the source {source}. Choose a separate place.")
    if _overlap(target, PurePosixPath(home)):
        raise InputError(
            f"The destination {destination} overlaps the private state in {home}. "
            "Choose a separate folder, or set ROWLOOM_HOME."
        )


def overlap(one: Location, other: Location) -> bool:
    return any(_overlap(a, b) for a in _path(one, ()) for b in _path(other, ()))


def _path(place: Location, schemas: tuple[str, ...]) -> list[PurePosixPath]:
    """Any place as paths, so that one test tells whether two overlap. Those of servers are relative."""
    if not isinstance(place, Url):
        return [PurePosixPath(path_of(place))]
    root = PurePosixPath(place.system, place.options.get("host", "").lstrip("/") + place.place.lstrip("/"))
    return [root] if place.system == "s3" else [root / schema for schema in (*place.schemas, *schemas)]


def _overlap(one: PurePosixPath, other: PurePosixPath) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)
