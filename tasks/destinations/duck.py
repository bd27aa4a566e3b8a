"""A DuckDB file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.tasks.databases import duck
from rowloom.tasks.databases.cells import as_text
from rowloom.tasks.databases.definitions import RECORD, Reference, listed, literal, parents_first, quoted
from rowloom.tasks.destinations.database import MARK
from rowloom.tasks.destinations.single_file import SingleFile, staged
from rowloom.tasks.destinations.snapshot import Snapshot
from rowloom.tasks.destinations.tables import BROKEN, Table

MAX_DEPTH = 100
"""The levels of a table that refers to itself, beyond which it is loaded without that key."""
INDEX_BYTES = 24
"""A first guess at what a row takes in an index."""

_REFUSED = (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException, duckdb.NotImplementedException)


@dataclass(frozen=True)
class DuckFile(SingleFile):
    """`memory` is in MiB."""

    memory: int = duck.MEMORY
    dialect = "duckdb"

    def publish(self, snapshot: Snapshot) -> list[str]:
        """DuckDB can spill neither the indexes of keys, nor the blocks that it is filling for each column."""
        shapes = [(table, pq.read_metadata(table.path)) for table in snapshot.tables]
        n_indexed = sum(shape.num_rows * (bool(t.key) + len(t.unique) + len(t.references)) for t, shape in shapes)
        more = (INDEX_BYTES * n_indexed >> 20) + 2 * max((shape.num_columns for _, shape in shapes), default=0)
        return duck.with_room(lambda memory: SingleFile.publish(replace(self, memory=memory), snapshot), more)

    @contextmanager
    def _opened(self, path: Path, *, read_only: bool) -> Iterator[duck.Connection]:
        with duck.opened(path, f"Cannot publish to {self.path}", read_only=read_only) as connection:
            duck.limit(connection, self.memory)
            yield connection

    def _objects(self, connection: duck.Connection) -> dict[str, bool]:
        here = "database_name = current_database()"
        found = connection.execute(
            "SELECT if(schema_name = 'main', '', schema_name || '.') || name, schema_name = 'main' AND is_marked FROM ("
            f"SELECT schema_name, table_name AS name, comment IS NOT DISTINCT FROM ? AS is_marked FROM duckdb_tables "
            f"WHERE {here} UNION ALL SELECT schema_name, view_name, false FROM duckdb_views WHERE {here})",
            [MARK],
        )
        objects = dict(found.fetchall())
        links = connection.execute(f"SELECT table_name, referenced_table FROM duckdb_constraints WHERE {here}")
        pairs = links.fetchall()
        parents = {name: [parent for child, parent in pairs if child == name] for name in objects}
        return {name: objects[name] for name in reversed(parents_first(parents))}

    def _stage(self, connection: duck.Connection, table: Table) -> list[str]:
        connection.register(RECORD, table.layout.empty_table())
        natural = [str(type_).replace('"NULL"', "VARCHAR") for type_ in connection.view(RECORD).types]
        typed = {
            name: f"{quoted(name)} {column.type or _enum(column.labels, type_)}"
            for (name, column), type_ in zip(table.columns.items(), natural, strict=True)
        }
        connection.execute(f"CREATE TEMP TABLE {staged(table.name)} ({', '.join(typed.values())})")
        for batch in table.batches():
            for name, cells in batch.items():
                if pa.types.is_duration(cells.type) or table.columns[name].has_infinity:
                    batch[name] = as_text(cells, table.columns[name])
            connection.register(RECORD, pa.table(batch))
            connection.execute(f"INSERT INTO {staged(table.name)} FROM {quoted(RECORD)}")
        connection.unregister(RECORD)
        return [typed[name] + " NOT NULL" * column.required for name, column in table.columns.items()]

    def _create(self, connection: duck.Connection, name: str, parts: str) -> None:
        connection.execute(f"CREATE TABLE {quoted(name)} ({parts})")
        connection.execute(f"COMMENT ON TABLE {quoted(name)} IS {literal(MARK)}")

    def _fill(
        self, connection: duck.Connection, table: Table, parts: str, references: Sequence[Reference]
    ) -> str | None:
        target, own = quoted(table.name), [each for each in references if each.table == table.name]
        try:
            self._create(connection, table.name, parts)
            if not own:
                connection.execute(f"INSERT INTO {target} FROM {staged(table.name)}")
                return None
            return _fill_by_level(connection, table, own)
        except (duckdb.ConstraintException, duckdb.ConversionException):
            return BROKEN
        except _REFUSED:
            return "DuckDB does not take it"

    def _finish(self, connection: duck.Connection) -> None:
        # Closing would do it too, but would keep quiet about a full disk.
        connection.execute("CHECKPOINT")


def _fill_by_level(connection: duck.Connection, table: Table, own: Sequence[Reference]) -> str | None:
    """DuckDB lets a row refer only to rows that an earlier statement inserted."""
    target, rows = quoted(table.name), staged(table.name)
    ready = " AND ".join(
        f"({' OR '.join(f'{quoted(name)} ISNULL' for name in each.columns)} "
        f"OR ({listed(each.columns)}) IN (SELECT ({listed(each.to)}) FROM {target}))"
        for each in own
    )
    next_level = f"INSERT INTO {target} FROM {rows} WHERE {ready} EXCEPT ALL FROM {target}"
    for _ in range(MAX_DEPTH):
        if connection.execute(next_level).fetchall() == [(0,)]:
            break
    is_whole = connection.execute(f"SELECT (SELECT count(*) FROM {rows}) = (SELECT count(*) FROM {target})").fetchall()
    return None if is_whole == [(True,)] else "DuckDB cannot load the rows in any order with it"


def _enum(labels: Sequence[str] | None, otherwise: str) -> str:
    return f"ENUM({', '.join(map(literal, labels))})" if labels and otherwise == "VARCHAR" else otherwise
