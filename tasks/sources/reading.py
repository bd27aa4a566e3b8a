"""From the name of a source to its typed tables."""

from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from types import MappingProxyType

from rowloom.errors import InputError
from rowloom.tasks.sources import delimited, excel, json_lines, parquet, sqlite
from rowloom.tasks.sources.locations import is_url, path_of
from rowloom.tasks.sources.tables import Entry, RawTable, Reader, Source, SourceTable
from rowloom.tasks.sources.typed import typed_rows

READERS: dict[str, Reader] = {
    **dict.fromkeys([".parquet", ".pq"], parquet.read),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], delimited.read),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], excel.read),
    **dict.fromkeys([".jsonl", ".ndjson"], json_lines.read),
    **dict.fromkeys([".sqlite", ".sqlite3", ".db"], sqlite.read),
}


def read(
    source: str, *, exclude: Collection[str] = (), formats: Mapping[str, Mapping[str, str]] = MappingProxyType({})
) -> Source:
    """Read every table but those that `exclude` names as "table"; it may also name a "table.column".

    `formats` gives, by table and column, a date pattern, a spelling of numbers such as "1.234,5", or "text".
    """
    path = path_of(source)
    tables: dict[str, SourceTable] = {}
    excluded, skipped = [], []
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        with closing(_entries(path, sqlite.read if is_url(source) else None)) as entries:
            for name, load in entries:
                if load is None:
                    skipped.append(name)
                elif name in exclude:
                    excluded.append(name)
                elif name.casefold() in map(str.casefold, tables):
                    raise InputError(f"{path} holds two tables named {name!r}. Rename or move one.")
                else:
                    raw = load()
                    dropped = [column for column in raw.rows.column_names if f"{name}.{column}" in exclude]
                    excluded += [f"{name}.{column}" for column in dropped]
                    tables[name] = _table(name, raw, dropped, formats.get(name, {}))
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror or 'it is damaged'}.") from None
    for name in [*exclude, *formats]:
        if name not in (*tables, *excluded) and not any(
            name.startswith(f"{table}.") and table in exclude for table in excluded
        ):
            raise InputError(f"{path} has no table or column {name!r}. Its tables are {sorted(tables)}.")
    if not tables:
        raise InputError(f"{path} has no table to read. rowloom reads {', '.join(READERS)} files.")
    return Source(dict(sorted(tables.items())), tuple(excluded), tuple(skipped))


def _entries(path: Path, reader: Reader | None) -> Generator[Entry, None, None]:
    if reader:
        yield from reader(path)
    elif not path.is_dir():
        if path.suffix.lower() not in READERS:
            raise InputError(f"{path} is no type of file that rowloom reads: {', '.join(READERS)}.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        yield from READERS[path.suffix.lower()](path)
    elif parquet.is_parts(path):
        yield from parquet.read(path)
    else:
        yield from _folder(path)


def _folder(folder: Path) -> Iterator[Entry]:
    for path in sorted(folder.iterdir()):
        # These are the marks of hidden files, of Spark's and Hadoop's notes, and of Excel's lock files.
        if path.name.startswith((".", "_", "~$")):
            continue
        suffix = path.suffix.lower()
        # Beside tables, a text file is far more often their description than one of them.
        if parquet.is_parts(path) if path.is_dir() else suffix in READERS and suffix != ".txt":
            yield from (parquet.read if path.is_dir() else READERS[suffix])(path)
        else:
            yield path.name, None


def _table(name: str, raw: RawTable, dropped: Collection[str], formats: Mapping[str, str]) -> SourceTable:
    for column in formats:
        if column not in raw.rows.column_names:
            raise InputError(f"Table {name!r} has no column {column!r}. Correct the name in its configuration.")
    if not raw.rows.num_rows:
        raise InputError(f"Table {name!r} has no rows. Fill it, or leave it out with --exclude {name}.")
    kept = [column for column in raw.rows.column_names if column not in dropped]
    if not kept:
        raise InputError(f"Every column of table {name!r} is excluded. Exclude the table instead.")
    key = raw.key if set(raw.key) <= set(kept) else ()
    references = tuple(reference for reference in raw.references if set(reference.columns) <= set(kept))
    return SourceTable(name, typed_rows(name, raw, kept, formats), key, references)
