"""SQLite, opened read-only and read in one transaction, so that all tables are of one moment."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tasks.databases import checks, sqlite
from rowloom.tasks.databases.definitions import ColumnDefinition, Definition, Reference, listed
from rowloom.tasks.sources.catalog import Catalog, Keep, Relation
from rowloom.tasks.sources.loose import Column, fetched, table_of
from rowloom.tasks.sources.tables import RawTable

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


@contextmanager
def opened(path: Path) -> Iterator[Catalog]:
    with sqlite.opened(path, f"{path} cannot be read", read_only=True) as database:
        database.execute("BEGIN")
        yield _Catalog(database)


@dataclass(frozen=True)
class _Catalog(Catalog):
    database: sqlite3.Connection
    explained = staticmethod(sqlite.explained)

    def schemas(self) -> list[str]:
        return ["main"]

    def relations(self, schema: str) -> dict[str, bool]:
        found = self.database.execute(
            "SELECT name, type != 'table' FROM pragma_table_list "
            "WHERE schema = ? AND type != 'shadow' AND name NOT LIKE 'sqlite!_%' ESCAPE '!'",
            [schema],
        )
        return dict(found)

    def load(self, relation: Relation, keep: Keep) -> RawTable:
        run, table = self.database.execute, "" if relation.query else relation.name
        names = [column[0] for column in run(f"SELECT * FROM {relation.sql()} LIMIT 0").description]
        declared = dict.fromkeys(names, ColumnDefinition()) | {
            name: ColumnDefinition(type_, bool(required))
            for name, type_, required in run('SELECT name, type, "notnull" FROM pragma_table_xinfo(?)', [table])
            if name in names
        }
        names = keep(names)
        cursor = run(f"SELECT {listed(names)} FROM {relation.sql()}")
        raw = table_of(fetched(cursor.fetchmany, names), typed=lambda name, column: _typed(*column, declared[name]))
        made = run("SELECT sql FROM sqlite_master WHERE name = ? AND type = 'table'", [table]).fetchone()
        return replace(
            raw,
            key=self._key(table),
            references=self._references(table),
            unique=self._unique(table),
            definition=Definition("sqlite", declared, tuple(checks.declared_in(made[0], "sqlite")) if made else ()),
        )

    def _key(self, table: str) -> tuple[str, ...]:
        found = self.database.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
        return tuple(name for (name,) in found)

    def _unique(self, table: str) -> tuple[tuple[str, ...], ...]:
        parts = self.database.execute(
            "SELECT i.name, c.name FROM pragma_index_list(?) AS i, pragma_index_info(i.name) AS c "
            "WHERE i.\"unique\" AND NOT i.partial AND i.origin != 'pk' ORDER BY i.seq DESC, c.seqno",
            [table],
        )
        indexes = (tuple(name for _, name in group) for _, group in groupby(parts, key=lambda part: part[0]))
        return tuple(columns for columns in indexes if None not in columns)

    def _references(self, table: str) -> tuple[Reference, ...]:
        # The joins give the parent's names in their own letter case.
        pairs = self.database.execute(
            'SELECT id, t.name, "from", c.name FROM pragma_foreign_key_list(?) '
            "JOIN sqlite_master AS t ON t.name = \"table\" COLLATE NOCASE AND t.type = 'table' "
            'LEFT JOIN pragma_table_info(t.name) AS c ON c.name = "to" COLLATE NOCASE ORDER BY id, seq',
            [table],
        ).fetchall()
        references = []
        for (_, parent), group in groupby(pairs, key=lambda pair: pair[:2]):
            _, _, columns, to = zip(*group, strict=True)
            references.append(Reference(columns, f"main.{parent}", to if all(to) else self._key(parent)))
        return tuple(reference for reference in references if len(reference.to) == len(reference.columns))


def _typed(column: pa.ChunkedArray, is_mixed: bool, definition: ColumnDefinition) -> Column:
    """SQLite enforces no declared type, so a column takes it only where its cells fit."""
    declared = definition.type.upper()
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    precision = re.match(r"(?:DECIMAL|NUMERIC)\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", declared)
    if precision and (is_number or pa.types.is_null(column.type)):
        try:
            held = pa.decimal128(int(precision[1]), int(precision[2] or 0))
            return pa.chunked_array([_printed(chunk).cast(held) for chunk in column.chunks], held), False
        except (ValueError, pa.ArrowException):
            return column, False
    if pa.types.is_null(column.type):
        return column.cast(next(held for pattern, held in _EMPTY_TYPES.items() if re.search(pattern, declared))), False
    if "BOOL" in declared and is_number and set(pc.unique(column).to_pylist()) <= {0, 1, None}:
        return column.cast(pa.bool_()), False
    return column, is_mixed or (pa.types.is_large_string(column.type) and bool(re.search("BOOL|DATE|TIME", declared)))


def _printed(numbers: pa.Array) -> pa.Array:
    """Fifteen digits, as SQLite prints them, leave out the noise of its floating-point arithmetic."""
    if not pa.types.is_floating(numbers.type):
        return numbers.cast(pa.string())
    return pa.array([None if cell is None else f"{cell:.15g}" for cell in numbers.to_pylist()], pa.string())
