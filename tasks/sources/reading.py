"""From the name of a source to its typed tables."""

import errno
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Any

import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tasks import locations, stores
from rowloom.tasks.locations import DatabaseFile, Location, Url
from rowloom.tasks.sources import delimited, excel, json_lines, parquet, remote
from rowloom.tasks.sources.catalog import Catalog, Choice, Exclusions, Stored
from rowloom.tasks.sources.settling import settled
from rowloom.tasks.sources.spool import Positions
from rowloom.tasks.sources.tables import Entry, RawTable, Reader, Source, SourceTable, Whole
from rowloom.tasks.sources.typed import typed_rows

READERS: dict[str, Reader] = {
    **dict.fromkeys(parquet.SUFFIXES, parquet.read),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], delimited.read),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.read),
    **dict.fromkeys([".jsonl", ".ndjson"], json_lines.read),
}
DATABASES = {"postgresql": "postgres", "sqlite": "sqlite", "duckdb": "duck"}
"""The modules that read these, each imported when it is needed. SQLAlchemy reads every other database."""

_SUFFIXES = [*READERS, *locations.ENGINES]

Typing = Callable[[str, RawTable], SourceTable]
Thinned = dict[str, tuple[str, Whole]]
"""By table, a query for some of its rows, and what is known of them all."""


def read(source: str, **options: Any) -> Source:
    """As `stream`, with all the rows in memory."""
    found = stream(source, **options)
    return replace(found, tables={name: replace(t, rows=t.rows.whole()) for name, t in found.tables.items()})


def stream(
    source: str,
    *,
    choice: Choice = Choice(),  # noqa: B008 (it is frozen)
    exclude: Collection[str] = (),
    hidden: Callable[[str, str], bool] = lambda table, column: False,
    formats: Mapping[str, Mapping[str, str]] = MappingProxyType({}),
    thin: Callable[[Mapping[str, Stored], Typing], Thinned] = lambda stored, typed: {},
) -> Source:
    """Read the chosen tables but those that `exclude` names as "table"; it may also name a "table.column".

    Each table's rows are a `Spool`. A `hidden` column is read though it counts among the excluded.
    `formats` gives, by table and column, a date pattern, a spelling of numbers such as "1.234,5", or "text".
    `thin` is shown the tables before they are read, if their database can be asked for only some of their rows.
    """
    place, exclusions = locations.parse(source), Exclusions(exclude, hidden)
    loads: dict[str, Callable[[], RawTable]] = {}
    excluded, skipped = [], []

    def named(name: str, raw: RawTable) -> list[str]:
        return [column for column in raw.definition.columns or raw.parts.column_names if f"{name}.{column}" in exclude]

    def typed(name: str, raw: RawTable) -> SourceTable:
        dropped = [column for column in named(name, raw) if not hidden(name, column)]
        return settled(name, raw.parts, partial(_table, name, raw, dropped, formats.get(name, {})))

    try:
        with ExitStack() as stack:
            for name, load in _entries(place, choice, exclusions, stack):
                if load is None:
                    skipped.append(name)
                elif name in exclude:
                    excluded.append(name)
                elif name.casefold() in map(str.casefold, loads):
                    raise InputError(f"{place} holds two tables named {name!r}. Rename or move one.")
                else:
                    loads[name] = load
            stored = {name: each for name, each in loads.items() if isinstance(each, Stored) and each.can_be_thinned}
            # A key may join any two tables, but a query only those of one database.
            is_one = len(stored) == len(loads) and len({id(each.catalog) for each in stored.values()}) == 1
            thinned = thin(stored, typed) if is_one else {}
            loaded = {name: stored[name](thinned[name][0]) if name in thinned else loads[name]() for name in loads}
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # It is the staging folder that is full.
        raise InputError(f"{error.filename or place} cannot be read: {error.strerror or 'it is damaged'}.") from None
    # Typing waits until the source's transaction has ended.
    tables = {}
    for name in sorted(loaded):
        excluded += [f"{name}.{column}" for column in named(name, loaded[name])]
        tables[name] = replace(typed(name, loaded.pop(name)), whole=thinned[name][1] if name in thinned else None)
    for name in [*exclude, *formats]:
        if name not in (*tables, *excluded) and not any(name.startswith(f"{each}.") for each in excluded):
            raise InputError(f"{place} has no table or column {name!r}. Its tables are {sorted(tables)}.")
    if not tables:
        raise InputError(f"{place} has no table to read. rowloom reads {', '.join(_SUFFIXES)} files.")
    if not any(len(table.rows) for table in tables.values()):
        raise InputError(f"Table {min(tables)!r} has no rows, so there is nothing to learn.")
    return Source(tables, tuple(excluded), tuple(skipped))


def summed_up(url: Url, choice: Choice, exclusions: Exclusions) -> list[object]:
    """All that reading the database would depend on, with a sum of hashes in place of each table's rows."""
    found: list[object] = []
    with ExitStack() as stack:
        for name, load in _entries(url, choice, exclusions, stack):
            found.append(name)
            if isinstance(load, Stored) and name not in exclusions.names:
                raw = load(f"SELECT * FROM {load.sql} AS nothing LIMIT 0")
                types = [str(held) for held in raw.join(list(raw.parts)).rows.schema.types]
                found += [types, raw.key, raw.unique, raw.references, raw.definition, load.tally(load.columns)]
    return found


def _entries(place: Location, choice: Choice, exclusions: Exclusions, stack: ExitStack) -> Iterator[Entry]:
    """What is opened stays open on the `stack`, whose errors then pass through it."""
    if isinstance(place, Url) and stores.is_store(place):
        place = stack.enter_context(remote.fetched(place, lambda inner: _is_worth_fetching(inner, exclusions)))
    if isinstance(place, Url):
        choice = replace(choice, schemas=(*choice.schemas, *place.schemas))
    else:
        path = locations.path_of(place)
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.is_file() and not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        place = (isinstance(place, Path) and locations.as_database(path)) or place
    if not isinstance(place, Path):
        yield from stack.enter_context(_opened(place)).entries(place, choice, exclusions)
        return
    if choice.schemas or choice.queries:
        raise InputError(f"{place} is no database, so it has no schemas and takes no query.")
    entries = list(_files(place, exclusions, stack))
    names = [name for name, load in entries if load]
    if unknown := [name for name in choice.include if name not in names]:
        raise InputError(f"{place} has no table {unknown[0]!r}. Its tables are {sorted(names)}.")
    yield from (entry for entry in entries if entry[0] in choice.include or not choice.include)


def _opened(database: DatabaseFile | Url) -> AbstractContextManager[Catalog]:
    system, address = (database.system, database) if isinstance(database, Url) else (database.engine, database.path)
    return import_module(f"{__package__}.{DATABASES.get(system, 'alchemy')}").opened(address)


def _is_worth_fetching(inner: PurePosixPath, exclusions: Exclusions) -> bool:
    suffix = inner.suffix.lower()
    # Only once it is open do we know the tables of a workbook or a database.
    is_one_table = READERS.get(suffix) not in (None, excel.read)
    is_excluded = is_one_table and inner.parts[0].removesuffix(inner.suffix) in exclusions.names
    return suffix in (parquet.SUFFIXES if inner.parent.name else _SUFFIXES) and not is_excluded


def _files(path: Path, exclusions: Exclusions, stack: ExitStack) -> Iterator[Entry]:
    if not path.is_dir():
        if path.suffix.lower() not in READERS:
            raise InputError(f"{path} is no type of file that rowloom reads: {', '.join(_SUFFIXES)}.")
        yield from READERS[path.suffix.lower()](path)
    elif parquet.is_parts(path):
        yield from parquet.read(path)
    else:
        # These are the marks of hidden files, of Spark's and Hadoop's notes, and of Excel's lock files.
        for child in sorted(child for child in path.iterdir() if not child.name.startswith((".", "_", "~$"))):
            suffix = child.suffix.lower()
            if database := locations.as_database(child):
                yield from stack.enter_context(_opened(database)).entries(child, Choice(), exclusions)
            # Beside tables, a text file is far more often their description than one of them.
            elif parquet.is_parts(child) if child.is_dir() else suffix in READERS and suffix != ".txt":
                yield from (parquet.read if child.is_dir() else READERS[suffix])(child)
            else:
                yield child.name, None


def _table(
    name: str,
    raw: RawTable,
    dropped: Collection[str],
    formats: Mapping[str, str],
    pieces: list[pa.Table],
    positions: Positions | None,
) -> SourceTable:
    for column in formats:
        if column not in (*raw.parts.column_names, *dropped):
            raise InputError(f"Table {name!r} has no column {column!r}. Correct the name in its configuration.")
    joined = raw.join(pieces)
    kept = [column for column in joined.rows.column_names if column not in dropped]
    if not kept:
        raise InputError(f"Every column of table {name!r} is excluded. Exclude the table instead.")
    rows = typed_rows(name, joined, kept, formats, raw.delimiter, positions)
    definition = replace(raw.definition, columns={**raw.definition.columns, **joined.shown})
    return SourceTable(name, rows, raw.key, raw.references, raw.unique, definition).without(dropped)
