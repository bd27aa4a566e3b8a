"""SQLite, opened read-only and read in one transaction, so that all tables are of one moment."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tasks.sources.loose import column_of, table_of
from rowloom.tasks.sources.tables import Entry, RawTable, Reference

_EMPTY_TYPES = {
    "BOOL": pa.bool_(),
    "DATETIME|TIMESTAMP": pa.timestamp("us"),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "INT": pa.int64(),
    "REAL|FLOA|DOUB|NUM|DEC": pa.float64(),
    "BLOB": pa.large_binary(),
    "": pa.large_string(),
}
"""The type of a column that holds only nulls, by the first pattern that its declared type matches."""


def read(path: Path) -> Iterator[Entry]:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with _explained(path), closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database:
        database.execute("BEGIN")
        listed = (
            "SELECT name, type FROM pragma_table_list WHERE schema = 'main' AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"
        )
        for name, sort in sorted(database.execute(listed)):
            yield (name, partial(_load, database, path, name)) if sort == "table" else (f"{sort} {name}", None)


@contextmanager
def _explained(place: object) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        # The driver's own message may quote a cell.
        causes = {
            "SQLITE_NOTADB": "it is not an SQLite database",
            "SQLITE_CORRUPT": "it is damaged or truncated",
            "SQLITE_BUSY": "another program has locked it",
            "SQLITE_CANTOPEN": "it cannot be opened",
        }
        code = getattr(error, "sqlite_errorname", "it holds text that is not valid UTF-8")
        raise InputError(f"{place} cannot be read: {causes.get(code, code)}.") from None


def _load(database: sqlite3.Connection, path: Path, table: str) -> RawTable:
    with _explained(f"{path}, table {table!r}"):
        declared = dict(database.execute("SELECT name, upper(type) FROM pragma_table_xinfo(?)", [table]))
        cursor = database.execute(f"SELECT {', '.join(map(_quoted, declared))} FROM {_quoted(table)}")
        cells: dict[str, list[Any]] = {name: [] for name in declared}
        while batch := cursor.fetchmany(500):
            for column, more in zip(cells.values(), zip(*batch, strict=True), strict=True):
                column.extend(more)
        raw = table_of({name: _column(cells.pop(name), declared[name]) for name in declared})
        return replace(raw, key=_key(database, table), references=_references(database, table))


def _column(cells: list[Any], declared: str) -> tuple[pa.Array, bool]:
    """SQLite enforces no declared type, so a column takes it only where its cells fit."""
    column, is_mixed = column_of(cells)
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    precision = re.match(r"(?:DECIMAL|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", declared)
    if precision and (is_number or pa.types.is_null(column.type)):
        try:
            # Fifteen digits, as SQLite prints them, leave out the noise of its floating-point arithmetic.
            texts = pa.array(
                [f"{cell:.15g}" if type(cell) is float else None if cell is None else str(cell) for cell in cells]
            )
            return texts.cast(pa.decimal128(int(precision[1]), int(precision[2] or 0))), False
        except (ValueError, pa.ArrowException):
            return column, False
    if pa.types.is_null(column.type):
        return column.cast(next(held for pattern, held in _EMPTY_TYPES.items() if re.search(pattern, declared))), False
    if "BOOL" in declared and is_number and set(pc.unique(column).to_pylist()) <= {0, 1, None}:
        return column.cast(pa.bool_()), False
    return column, is_mixed or (pa.types.is_large_string(column.type) and bool(re.search("BOOL|DATE|TIME", declared)))


def _key(database: sqlite3.Connection, table: str) -> tuple[str, ...]:
    return tuple(
        name for (name,) in database.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
    )


def _references(database: sqlite3.Connection, table: str) -> tuple[Reference, ...]:
    # The join gives the parent's name in its own letter case.
    pairs = database.execute(
        'SELECT id, t.name, "from", "to" FROM pragma_foreign_key_list(?) '
        "JOIN sqlite_master AS t ON t.name = \"table\" COLLATE NOCASE AND t.type = 'table' ORDER BY id, seq",
        [table],
    ).fetchall()
    references = []
    for (_, parent), group in groupby(pairs, key=lambda pair: pair[:2]):
        _, _, columns, to = zip(*group, strict=True)
        references.append(Reference(columns, parent, to if all(to) else _key(database, parent)))
    return tuple(references)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
