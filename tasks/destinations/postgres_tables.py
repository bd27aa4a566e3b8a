"""Bringing a schema's tables to a snapshot's definitions and rows, altering only what differs."""

import hashlib
from collections.abc import Collection, Sequence

import psycopg
import pyarrow as pa
import pyarrow.csv

from rowloom.tasks.databases.definitions import listed, literal, quoted
from rowloom.tasks.databases.postgres import COLLATION, Connection
from rowloom.tasks.destinations import postgres_types as types
from rowloom.tasks.destinations.database import MARK
from rowloom.tasks.destinations.postgres_types import shortened
from rowloom.tasks.destinations.tables import BROKEN, Constraint, Table

_NO_HEADER = pyarrow.csv.WriteOptions(include_header=False)
_COLUMNS = f"""
    SELECT attname, format_type(atttypid, atttypmod) || {COLLATION}, attnotnull FROM pg_attribute AS a
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
"""
_CONSTRAINTS = """
    SELECT conname, relname FROM pg_constraint JOIN pg_class AS c ON c.oid = conrelid
    WHERE connamespace = %s::regnamespace AND relname = ANY(%s) AND conname ~ '_rowloom_[0-9a-f]{12}$'
    ORDER BY contype <> 'f'
"""


def replace_all(connection: Connection, schema: str, ours: Collection[str], tables: Sequence[Table]) -> None:
    """`ours` are the tables that earlier snapshots made. `tables` come parents first."""
    run = connection.execute
    wanted = {_name(table, constraint) for table in tables for constraint in table.constraints}
    present: dict[str, str] = dict(run(_CONSTRAINTS, [quoted(schema), list(ours)]).fetchall())

    def drop(name: str) -> None:
        run(f"ALTER TABLE {quoted(schema, present.pop(name))} DROP CONSTRAINT {quoted(name)}")
        run(f"DROP INDEX IF EXISTS {quoted(schema, name)}")

    for name in [name for name in present if name not in wanted]:
        drop(name)
    if gone := set(ours) - {shortened(table.name) for table in tables}:
        run(f"DROP TABLE {', '.join(quoted(schema, name) for name in gone)}")
    if kept := set(ours) - gone:
        # In one statement, since foreign keys are checked as it ends.
        run(f"WITH {', '.join(f'd{n} AS (DELETE FROM {quoted(schema, name)})' for n, name in enumerate(kept))} SELECT")
    types.make_enums(connection, schema, tables)
    for table in tables:
        _define(connection, schema, table, is_new=shortened(table.name) not in kept)
    types.drop_unused_enums(connection, schema, tables)
    for table in tables:
        # The rows may break a constraint that yesterday's obeyed, or refer to a table in a cycle that is yet to come.
        while broken := _copy(connection, schema, table, present):
            drop(broken)
    for is_foreign in (False, True):
        for table in tables:
            for constraint in table.constraints:
                if bool(constraint.reference) == is_foreign and _name(table, constraint) not in present:
                    _add(connection, schema, table, constraint)
    run(f"ANALYZE {', '.join(quoted(schema, table.name) for table in tables)}")


def _define(connection: Connection, schema: str, table: Table, *, is_new: bool) -> None:
    target = quoted(schema, table.name)
    if is_new:
        connection.execute(f"CREATE TABLE {target} (); COMMENT ON TABLE {target} IS {literal(MARK)}")
    present = {name: (spelt, required) for name, spelt, required in connection.execute(_COLUMNS, [target])}
    changes = [f"DROP COLUMN {quoted(name)}" for name in present.keys() - set(map(shortened, table.columns))]
    for name, column in table.columns.items():
        spelt = types.type_of(connection, schema, table, name)
        old_type, was_required = present.get(shortened(name), (None, False))
        if old_type is None:
            changes.append(f"ADD COLUMN {quoted(name)} {spelt}")
        elif old_type != spelt:
            changes.append(f"ALTER COLUMN {quoted(name)} TYPE {spelt} USING NULL")
        if column.required != was_required:
            changes.append(f"ALTER COLUMN {quoted(name)} {'SET' if column.required else 'DROP'} NOT NULL")
    if changes:
        connection.execute(f"ALTER TABLE {target} {', '.join(changes)}")


def _copy(connection: Connection, schema: str, table: Table, droppable: Collection[str]) -> str | None:
    """Load the rows, or else name the constraint that is in their way."""
    statement = f"COPY {quoted(schema, table.name)} ({listed(table.columns)}) FROM STDIN CSV"
    try:
        with connection.transaction(), connection.cursor().copy(statement) as copy:
            for batch in table.batches():
                texts = pa.table({name: types.copy_text(batch[name], column) for name, column in table.columns.items()})
                pyarrow.csv.write_csv(texts, lines := pa.BufferOutputStream(), _NO_HEADER)
                copy.write(memoryview(lines.getvalue()).cast("B"))
    except psycopg.IntegrityError as error:
        if error.diag.constraint_name not in droppable:
            raise
        return error.diag.constraint_name
    return None


def _add(connection: Connection, schema: str, table: Table, constraint: Constraint) -> None:
    name, target = quoted(_name(table, constraint)), quoted(schema, table.name)
    try:
        with connection.transaction():
            connection.execute(f"ALTER TABLE {target} ADD CONSTRAINT {name} {constraint.clause}")
            # Without it, deleting the parents would scan their children once for each.
            if constraint.reference:
                connection.execute(f"CREATE INDEX {name} ON {target} ({listed(constraint.reference.columns)})")
    except (psycopg.IntegrityError, psycopg.DataError):
        table.leave_off(constraint.words, BROKEN)
    except (psycopg.ProgrammingError, psycopg.NotSupportedError):
        table.leave_off(constraint.words, "PostgreSQL does not take it here")


def _name(table: Table, constraint: Constraint) -> str:
    """It follows from the definition, so a constraint that is there already is known by its name."""
    digest = hashlib.sha256(f"{table.name}\0{constraint.clause}".encode()).hexdigest()
    return f"{shortened(table.name, 42)}_rowloom_{digest[:12]}"
