"""The PostgreSQL type of each column, and its cells as COPY takes them."""

from collections.abc import Sequence
from contextlib import suppress
from json import loads
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.arrow_types import is_binary
from rowloom.tasks.databases.cells import TEXT, as_text
from rowloom.tasks.databases.definitions import ColumnDefinition, literal, quoted
from rowloom.tasks.databases.postgres import Connection
from rowloom.tasks.destinations.database import MARK
from rowloom.tasks.destinations.tables import Table

_TYPES = {
    pa.bool_(): "boolean",
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], "smallint"),
    **dict.fromkeys([pa.uint16(), pa.int32()], "integer"),
    **dict.fromkeys([pa.uint32(), pa.int64()], "bigint"),
    pa.uint64(): "numeric(20,0)",
    **dict.fromkeys([pa.float16(), pa.float32()], "real"),
    pa.float64(): "double precision",
    **dict.fromkeys([pa.date32(), pa.date64()], "date"),
    pa.uuid(): "uuid",
    pa.json_(): "jsonb",
}
_ENUMS = """
    SELECT typname, ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid) FROM pg_type AS t
    WHERE typnamespace = to_regnamespace(%s) AND typtype = 'e' AND obj_description(oid, 'pg_type') = %s
"""


def shortened(name: str, room: int = 63) -> str:
    """PostgreSQL cuts every name like this, in queries too."""
    return name.encode()[:room].decode(errors="ignore")


def extend_enums(connection: Connection, schema: str, tables: Sequence[Table]) -> None:
    """Give the enums that are there already their new labels, in place, so that views on them go on working."""
    made = _made_enums(connection, schema)
    for name, labels in _enums(tables).items():
        for at, label in enumerate(labels if name in made else ()):
            if label not in made[name]:
                later = [each for each in labels[at:] if each in made[name]]
                place = f"BEFORE {literal(later[0])}" if later else ""
                connection.execute(f"ALTER TYPE {quoted(schema, name)} ADD VALUE {literal(label)} {place}")


def make_enums(connection: Connection, schema: str, tables: Sequence[Table]) -> None:
    made = _made_enums(connection, schema)
    for name, labels in _enums(tables).items():
        if name not in made:
            connection.execute(f"CREATE TYPE {quoted(schema, name)} AS ENUM ({', '.join(map(literal, labels))})")
            connection.execute(f"COMMENT ON TYPE {quoted(schema, name)} IS {literal(MARK)}")


def drop_unused_enums(connection: Connection, schema: str, tables: Sequence[Table]) -> None:
    for name in _made_enums(connection, schema).keys() - _enums(tables).keys():
        with suppress(psycopg.errors.DependentObjectsStillExist), connection.transaction():
            connection.execute(f"DROP TYPE {quoted(schema, name)}")


def type_of(connection: Connection, schema: str, table: Table, name: str) -> str:
    """The source's type if this server has it and it takes the cells, spelt as the catalog spells it."""
    column, held = table.columns[name], table.layout.field(name).type
    plain = f"character varying({column.width})" if column.width else _type_for(held)
    if column.labels:
        enum = quoted(schema, _enum_name(table, name)) + ("" if plain == "text" else "[]")
        ((spelt,),) = connection.execute("SELECT %s::regtype::text", [enum]).fetchall()
        return spelt
    if column.type in ("", plain):
        return plain
    # Arrow's type vouches for the cells, unless it is text that stands for something else, such as an address.
    is_text = plain.startswith("text") and not column.type.startswith(("text", "character"))
    try:
        with connection.transaction():
            connection.execute(f"SELECT NULL::{column.type}")
            for batch in table.batches([name]) if is_text else ():
                texts = pc.unique(copy_text(batch[name], column)).to_pylist()
                connection.execute(f"SELECT count(v::{column.type}) FROM unnest(%s::text[]) AS v", [texts])
    except (psycopg.DataError, psycopg.ProgrammingError) as error:
        is_missing = error.sqlstate in ("42704", "3F000")
        table.leave_off(f"the type of {name!r}", "this server lacks it" if is_missing else "the rows do not fit it")
        return plain
    return column.type


def copy_text(cells: pa.Array, column: ColumnDefinition) -> pa.Array:
    """The cells in a type whose CSV, as Arrow writes it, PostgreSQL reads."""
    held, is_ = cells.type, pa.types
    if _type_for(held).endswith("[]"):
        return pa.array([None if cell is None else _array(cell) for cell in cells.to_pylist()], TEXT)
    # Arrays of several dimensions are held as JSON.
    if held == pa.json_() and ("[]" in column.type or column.labels):
        return pa.array([cell and _array(loads(cell) or []) for cell in cells.to_pylist()], TEXT)
    if is_.is_integer(held) or is_.is_boolean(held) or held in (pa.float32(), pa.float64()):
        return cells
    return as_text(cells, column)


def _type_for(held: pa.DataType) -> str:
    is_ = pa.types
    if is_.is_decimal(held):
        return f"numeric({held.precision},{held.scale})"
    if is_.is_timestamp(held):
        return f"timestamp {'with' if held.tz else 'without'} time zone"
    if is_.is_list(held) or is_.is_large_list(held) or is_.is_fixed_size_list(held):
        element = held.value_type
        return "jsonb" if is_.is_nested(element) or is_binary(element) else f"{_type_for(element)}[]"
    others = {is_.is_time: "time without time zone", is_.is_duration: "interval", is_binary: "bytea"}
    found = (spelt for test, spelt in (others | {is_.is_nested: "jsonb"}).items() if test(held))
    return next(found, None) or _TYPES.get(held, "text")


def _array(cell: Any) -> str:
    if isinstance(cell, list):
        return "{" + ",".join(map(_array, cell)) + "}"
    return "NULL" if cell is None else '"' + str(cell).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _enums(tables: Sequence[Table]) -> dict[str, list[str]]:
    enums: dict[str, dict[str, None]] = {}
    for table in tables:
        for name, column in table.columns.items():
            if column.labels:
                enums.setdefault(_enum_name(table, name), {}).update(dict.fromkeys(column.labels))
    return {name: list(labels) for name, labels in enums.items()}


def _enum_name(table: Table, column: str) -> str:
    return shortened(table.columns[column].enum or f"{table.name}_{column}_enum")


def _made_enums(connection: Connection, schema: str) -> dict[str, list[str]]:
    return dict(connection.execute(_ENUMS, [quoted(schema), MARK]).fetchall())
