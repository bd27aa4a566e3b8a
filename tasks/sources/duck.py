"""DuckDB, opened read-only. That keeps every writer out, so all tables are of one moment."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from rowloom.tasks.databases import duck
from rowloom.tasks.databases.cells import ENUM, TEXT, from_text
from rowloom.tasks.databases.definitions import ColumnDefinition, Definition, Reference, quoted
from rowloom.tasks.sources.catalog import Catalog, Keep, Relation, Summing
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import PART_CELLS, Joined, RawTable

_ZONED = "timestamp with time zone"
_SENT_AS_TEXT = {
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "interval": pa.duration("us"),
    "uuid": pa.uuid(),
    "enum": ENUM,
    **dict.fromkeys(["varchar", "bit", "bignum", "time with time zone", "geometry"], TEXT),
}
"""The types whose Arrow form from DuckDB loses something, or is one that Parquet cannot hold."""
_HERE = "database_name = current_database()"


@contextmanager
def opened(path: Path) -> Iterator[Catalog]:
    with duck.opened(path, f"{path} cannot be read", read_only=True) as connection:
        yield _Catalog(connection)


@dataclass(frozen=True)
class _Catalog(Summing):
    connection: duck.Connection
    explained = staticmethod(duck.explained)
    # The inner hash takes in its last argument by a bare exclusive or.
    HASH = "(hash(hash({cells}, {seed})) >> 1)"

    def schemas(self) -> list[str]:
        found = self.ask(f"SELECT schema_name FROM duckdb_schemas() WHERE {_HERE} ORDER BY schema_name != 'main', 1")
        return [name for (name,) in found]

    def relations(self, schema: str) -> dict[str, bool]:
        return dict(
            self.ask(
                "SELECT table_name, table_type = 'VIEW' FROM information_schema.tables "
                "WHERE table_catalog = current_database() AND table_schema = ?",
                schema,
            )
        )

    def columns(self, relation: Relation) -> list[str]:
        return self.connection.sql(f"SELECT * FROM {relation.sql()}").columns

    def load(self, relation: Relation, keep: Keep) -> RawTable:
        described = self.connection.sql(f"SELECT * FROM {relation.sql()}")
        types = dict(zip(described.columns, described.types, strict=True))
        constraints = self.ask(
            "SELECT constraint_type, constraint_column_names, expression, referenced_table, referenced_column_names "
            f"FROM duckdb_constraints() WHERE {_HERE} AND schema_name = ? AND table_name = ?",
            *(relation.schema, relation.name),
        )
        # DuckDB gives a key's names as they were typed in the constraint, in whatever letter case.
        spelt = {name.casefold(): name for name in types}

        def columns_of(kind: str) -> tuple[tuple[str, ...], ...]:
            return tuple(tuple(spelt[name.casefold()] for name in each[1]) for each in constraints if each[0] == kind)

        declared = {name: _definition(type_, (name,) in columns_of("NOT NULL")) for name, type_ in types.items()}
        names = keep(described.columns)
        wanted = {name: self._arrow_type(types[name]) for name in names}
        selected = ", ".join(f"{_selected(name, types[name], held)} AS {quoted(name)}" for name, held in wanted.items())

        def spooled(memory: int) -> Spool:
            duck.limit(self.connection, memory)
            query = self.connection.sql(f"SELECT {selected} FROM {relation.rows}")
            reader = query.to_arrow_reader(PART_CELLS // len(names))
            return Spool(chain([reader.schema.empty_table()], map(pa.table, reader)))

        def join(pieces: list[pa.Table]) -> Joined:
            cells, shown = dict(zip(names, pa.concat_tables(pieces).columns, strict=True)), {}
            for name, held in wanted.items():
                if held is not None:
                    place = f"Table {relation.name!r}, column {name!r}"
                    cells[name], shown[name] = from_text(cells[name], held, declared[name], place)
            return Joined(pa.table(cells), shown=shown)

        parents = [each[3:] for each in constraints if each[0] == "FOREIGN KEY"]
        return RawTable(
            duck.with_room(spooled),
            join,
            key=next(iter(columns_of("PRIMARY KEY")), ()),
            references=tuple(
                self._reference(columns, relation.schema, *parent)
                for columns, parent in zip(columns_of("FOREIGN KEY"), parents, strict=True)
            ),
            unique=columns_of("UNIQUE"),
            definition=Definition("duckdb", declared, tuple(each[2] for each in constraints if each[0] == "CHECK")),
        )

    def _arrow_type(self, type_: DuckDBPyType) -> pa.DataType | None:
        """What a column that is sent as text becomes, or None if it is sent as it is."""
        if type_.id == _ZONED:
            return pa.timestamp("us", self.ask("SELECT current_setting('TimeZone')")[0][0].replace("Etc/UTC", "UTC"))
        is_beyond_parquet = any(word in str(type_) for word in ("INTERVAL", "UNION(", "VARIANT"))
        if str(type_) == "JSON" or (is_beyond_parquet and type_.id not in _SENT_AS_TEXT):
            return pa.json_()
        return _SENT_AS_TEXT.get(type_.id)

    def _reference(self, columns: tuple[str, ...], schema: str, parent: str, to: list[str]) -> Reference:
        found = self.ask(
            f"SELECT table_name, column_name FROM duckdb_columns WHERE {_HERE} AND schema_name = ? "
            "AND lower(table_name) = lower(?)",
            *(schema, parent),
        )
        spelt = {name.casefold(): name for _, name in found}
        return Reference(columns, f"{schema}.{found[0][0]}", tuple(spelt[name.casefold()] for name in to))

    def ask(self, sql: str, *parameters: str) -> list[Any]:
        return self.connection.execute(sql, parameters).fetchall()


def _definition(type_: DuckDBPyType, required: bool) -> ColumnDefinition:
    labels: Any = dict(type_.children)["values"] if type_.id == "enum" else None
    return ColumnDefinition(str(type_), required, labels=labels and tuple(labels))


def _selected(name: str, type_: DuckDBPyType, held: pa.DataType | None) -> str:
    if held is None:
        return quoted(name)
    form = "timezone('UTC', {})" if type_.id == _ZONED else "to_json({})" if held == pa.json_() else "{}"
    return f"{form.format(quoted(name))}::VARCHAR"
