"""An SQLite file."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.arrow_types import is_binary
from rowloom.tasks.databases import sqlite
from rowloom.tasks.databases.cells import as_text
from rowloom.tasks.databases.definitions import ColumnDefinition, Reference, listed, quoted
from rowloom.tasks.destinations.database import MARK
from rowloom.tasks.destinations.single_file import SingleFile, staged
from rowloom.tasks.destinations.tables import BROKEN, Table
from rowloom.tasks.sources.typed import spelt_as

_TYPES = {
    pa.types.is_boolean: "BOOLEAN",
    pa.types.is_integer: "INTEGER",
    pa.types.is_floating: "REAL",
    pa.types.is_duration: "REAL",
    pa.types.is_date: "DATE",
    pa.types.is_time: "TIME",
    pa.types.is_timestamp: "DATETIME",
    is_binary: "BLOB",
}
_TYPE_NAME = re.compile(r"\w+( \w+)* ?(\( *[-+]?\d+ *(, *[-+]?\d+ *)?\))?")


class SqliteFile(SingleFile):
    dialect = "sqlite"

    @contextmanager
    def _opened(self, path: Path, *, read_only: bool) -> Iterator[sqlite3.Connection]:
        with sqlite.opened(path, f"Cannot publish to {self.path}", read_only=read_only) as connection:
            if not read_only:
                connection.executescript("PRAGMA journal_mode = DELETE; PRAGMA synchronous = OFF; BEGIN")
            yield connection

    def _objects(self, connection: sqlite3.Connection) -> dict[str, bool]:
        return dict(
            connection.execute(
                "SELECT name, type = 'table' AND instr(sql, ?) FROM sqlite_master "
                "WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'",
                [MARK],
            )
        )

    def _stage(self, connection: sqlite3.Connection, table: Table) -> list[str]:
        typed = {field.name: f"{quoted(field.name)} {_type(table, field)}" for field in table.layout}
        connection.execute(f"CREATE TABLE {staged(table.name)} ({', '.join(typed.values())})")
        insert = f"INSERT INTO {staged(table.name)} VALUES ({', '.join('?' * len(typed))})"
        for batch in table.batches():
            columns = (_cells(batch[field.name], table, field).to_pylist() for field in table.layout)
            connection.executemany(insert, zip(*columns, strict=True))
        return [typed[name] + " NOT NULL" * column.required for name, column in table.columns.items()]

    def _create(self, connection: sqlite3.Connection, name: str, parts: str) -> None:
        connection.execute(f"CREATE TABLE main.{quoted(name)} (/* {MARK} */ {parts})")

    def _fill(
        self, connection: sqlite3.Connection, table: Table, parts: str, references: Sequence[Reference]
    ) -> str | None:
        try:
            self._create(connection, table.name, parts)
            connection.execute(f"INSERT INTO main.{quoted(table.name)} SELECT * FROM {staged(table.name)}")
        except sqlite3.IntegrityError:
            return BROKEN
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_ERROR":
                raise
            return "SQLite does not take it"
        # SQLite enforces foreign keys only on the connections that ask it to.
        for each in references:
            parents = f"SELECT {listed(each.to)} FROM {staged(each.table)} WHERE {_present(each.to)}"
            children = f"SELECT {listed(each.columns)} FROM {staged(table.name)} WHERE {_present(each.columns)}"
            if connection.execute(f"{children} AND ({listed(each.columns)}) NOT IN ({parents}) LIMIT 1").fetchone():
                return BROKEN
        return None

    def _finish(self, connection: sqlite3.Connection) -> None:
        connection.commit()
        connection.execute("VACUUM")


def _present(names: Sequence[str]) -> str:
    return " AND ".join(f"{quoted(name)} NOTNULL" for name in names)


def _type(table: Table, field: pa.Field) -> str:
    column, held = table.columns[field.name], field.type
    if _TYPE_NAME.fullmatch(column.type):
        return column.type
    if pa.types.is_decimal(held):
        return f"DECIMAL({held.precision},{held.scale})"
    text = f"VARCHAR({column.width})" if column.width else "TEXT"
    return next((name for test, name in _TYPES.items() if test(held)), text)


def _cells(cells: pa.Array, table: Table, field: pa.Field) -> pa.Array:
    """Times are ISO text, in UTC if they have a zone, and durations are seconds: what SQLite's functions take."""
    held, is_ = cells.type, pa.types
    if table.file.definition.dialect == "sqlite" and is_.is_temporal(held) and (spelling := spelt_as(field)):
        return spelling.write(cells)
    if is_.is_duration(held):
        return pc.divide(cells.cast(pa.duration("us"), safe=False).view(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    if is_.is_boolean(held) or is_.is_floating(held) or is_binary(held) or is_.is_signed_integer(held):
        return cells
    texts = as_text(cells, ColumnDefinition())
    if not is_.is_temporal(held):
        return texts
    zone = "+00:00" if getattr(held, "tz", None) else ""
    # Whole seconds lose their fraction, so that they equal the text in a query.
    return pc.replace_substring_regex(texts, r"(:\d\d)(\.0+|(\.\d+))?$", rf"\1\3{zone}")
