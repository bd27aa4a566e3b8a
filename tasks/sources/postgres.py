"""PostgreSQL, read with COPY in one read-only transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.csv

from rowloom.tasks.databases import postgres
from rowloom.tasks.databases.definitions import Definition, Reference, listed
from rowloom.tasks.locations import SOURCE_PASSWORD, Url
from rowloom.tasks.sources.catalog import HASHES, Catalog, Keep, Relation, Summing
from rowloom.tasks.sources.postgres_columns import Column
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import Joined, RawTable

PART_BYTES = 8 * 2**20
_SKIPPED = b"\n"
"""Each batch opens with it, or Arrow would take a byte order mark in the first cell for that of a file."""

_SCHEMAS = """
    SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
    ORDER BY nspname IS DISTINCT FROM current_schema(), nspname
"""
_RELATIONS = """
    SELECT relname, relkind NOT IN ('r', 'p') FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = %s AND relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'e')
"""
# `e` is the type of an array's elements, or else the type itself. Only built-in types and those of extensions are
# named, since a snapshot must not come to depend on the source's own.
_TYPES = """
    SELECT e.typname, e.oid <> t.oid, format_type(t.oid, modifier),
        e.typnamespace = 'pg_catalog'::regnamespace
            OR EXISTS (SELECT FROM pg_depend WHERE classid = e.tableoid AND objid = e.oid AND deptype = 'e'),
        CASE e.typtype WHEN 'e' THEN ARRAY(
            SELECT enumlabel::text FROM pg_enum WHERE enumtypid = e.oid ORDER BY enumsortorder
        ) END
    FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS given (type, modifier, position)
    JOIN pg_type AS t ON t.oid = type
    JOIN pg_type AS e ON e.oid = CASE t.typcategory WHEN 'A' THEN t.typelem ELSE t.oid END
    ORDER BY position
"""
_ATTRIBUTES = f"""
    SELECT attname, attnotnull OR (SELECT typnotnull FROM pg_type WHERE oid = atttypid), {postgres.COLLATION}
    FROM pg_attribute AS a WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY AS given (number, position)
    JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY position
)"""
_UNIQUE = f"""
    SELECT indisprimary, {_NAMES.format("indkey[:indnkeyatts - 1]", "indrelid")} FROM pg_index
    WHERE indrelid = %s::regclass AND indisunique AND indisvalid AND indpred ISNULL AND indexprs ISNULL
    ORDER BY indexrelid
"""
_REFERENCES = f"""
    SELECT {_NAMES.format("conkey", "conrelid")}, nspname || '.' || relname, {_NAMES.format("confkey", "confrelid")}
    FROM pg_constraint JOIN pg_class AS c ON c.oid = confrelid JOIN pg_namespace AS n ON n.oid = relnamespace
    WHERE conrelid = %s::regclass AND contype = 'f' AND conparentid = 0 ORDER BY conname
"""
_CHECKS = """
    SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint
    WHERE conrelid = %s::regclass AND contype = 'c' AND convalidated ORDER BY conname
"""


@contextmanager
def opened(url: Url) -> Iterator[Catalog]:
    # Otherwise a scan of a large table starts wherever another has got to, and the same rows give another model.
    settings = {"synchronize_seqscans": "off"}
    with postgres.transaction(url, SOURCE_PASSWORD, f"{url} cannot be read", settings, read_only=True) as connection:
        yield _Catalog(connection)


@dataclass(frozen=True)
class _Catalog(Summing):
    connection: postgres.Connection
    explained = staticmethod(postgres.explained)
    # Every type can be spelt as text, and not every type can be hashed.
    HASH = f"(hashtextextended(ROW({{cells}})::text, {{seed}}) & {HASHES - 1})"

    def schemas(self) -> list[str]:
        return [name for (name,) in self.connection.execute(_SCHEMAS)]

    def relations(self, schema: str) -> dict[str, bool]:
        return dict(self.connection.execute(_RELATIONS, [schema]).fetchall())

    def hold(self, relation: Relation) -> None:
        # The lock lasts until the transaction ends. Asked for binary results, the server takes only one statement.
        self.connection.execute(f"SELECT FROM {relation.sql()} LIMIT 0", binary=True)

    def columns(self, relation: Relation) -> list[str]:
        return [column.name for column in self._columns(relation)]

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def load(self, relation: Relation, keep: Keep) -> RawTable:
        columns, table = self._columns(relation), None if relation.query else relation.sql()
        read = {column.name: column for column in columns}
        read = {name: read[name] for name in keep([column.name for column in columns])}
        parts = Spool(self._copy(relation, list(read.values())))

        def join(pieces: list[pa.Table]) -> Joined:
            sent, cells, shown = pa.concat_tables(pieces), {}, {}
            for name, column in read.items():
                cells[name], shown[name] = column.typed(sent[name], relation.name)
            return Joined(pa.table(cells), shown=shown)

        declared = {column.name: column.definition for column in columns}
        unique = self._ask(_UNIQUE, [table])
        # With every schema on the path, an enum in a check has the bare name that the snapshot gives it.
        checks = self._ask(_CHECKS, [table], self.schemas())
        return RawTable(
            parts,
            join,
            key=next((tuple(names) for is_primary, names in unique if is_primary), ()),
            references=tuple(Reference(tuple(a), parent, tuple(b)) for a, parent, b in self._ask(_REFERENCES, [table])),
            unique=tuple(tuple(names) for is_primary, names in unique if not is_primary),
            definition=Definition("postgresql", declared, tuple(check for (check,) in checks)),
        )

    def _columns(self, relation: Relation) -> list[Column]:
        # Unlike *, a row of nulls of the table's type needs no privilege on the columns that are excluded.
        selected = f"* FROM {relation.sql()}" if relation.query else f"(NULL::{relation.sql()}).*"
        result = self.connection.execute(f"SELECT {selected} LIMIT 0").pgresult
        assert result is not None
        positions = range(result.nfields)
        types = self._ask(_TYPES, [[result.ftype(at) for at in positions], [result.fmod(at) for at in positions]])
        table = None if relation.query else relation.sql()
        attributes = {name: more for name, *more in self._ask(_ATTRIBUTES, [table])}
        zone, columns = getattr(self.connection.info.timezone, "key", "UTC"), []
        for at, facts in zip(positions, types, strict=True):
            column = Column.of((result.fname(at) or b"").decode(), *facts, zone=zone)
            required, collation = attributes.get(column.name, (False, ""))
            spelt = column.definition.type and column.definition.type + collation
            columns.append(replace(column, definition=replace(column.definition, type=spelt, required=required)))
        return columns

    def _ask(self, sql: str, parameters: list[Any], path: Sequence[str] = ()) -> list[tuple[Any, ...]]:
        """Ask the catalog, which qualifies every name in its answer whose schema is not on the `path`."""
        with self.connection.transaction(force_rollback=True):
            self.connection.execute("SELECT set_config('search_path', %s, true)", [listed(path)])
            return self.connection.execute(sql, parameters).fetchall()

    def _copy(self, relation: Relation, columns: list[Column]) -> Iterator[pa.Table]:
        schema = pa.schema({column.name: column.sent_as for column in columns})
        selected = ", ".join(column.sql for column in columns)
        for lines in _copied(self.connection, f"COPY (SELECT {selected} FROM {relation.rows}) TO STDOUT CSV"):
            yield _parsed(lines, schema) if len(lines) > len(_SKIPPED) else schema.empty_table()


def _copied(connection: postgres.Connection, statement: str) -> Iterator[bytearray]:
    """Batches of whole rows. Rows that have arrived are taken from libpq, at a third of the cost of psycopg's loop."""
    arrived, lines = connection.pgconn.get_copy_data, bytearray(_SKIPPED)
    with connection.cursor().copy(statement) as copy:
        while True:
            size, row = arrived(1)
            if size < 0 or not (line := row or copy.read()):
                break
            lines += line
            if len(lines) > PART_BYTES:
                yield lines
                lines = bytearray(_SKIPPED)
        # If it was not psycopg that met the end, the outcome is still to be collected.
        for result in list(iter(connection.pgconn.get_result, None)):
            if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
                raise psycopg.errors.error_from_result(result)
    yield lines


def _parsed(rows: bytearray, schema: pa.Schema) -> pa.Table:
    """Null is an empty cell, and empty text a quoted one."""
    return pyarrow.csv.read_csv(
        pa.py_buffer(rows),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(rows) + 1, skip_rows=1, column_names=schema.names),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
