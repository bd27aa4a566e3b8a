"""MySQL, MariaDB and any other database that SQLAlchemy can reach, read in one transaction that is never committed."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from rowloom.errors import InputError, RowloomError
from rowloom.tasks.databases import checks
from rowloom.tasks.databases.cells import ENUM, TEXT, as_json, from_text
from rowloom.tasks.databases.definitions import ColumnDefinition, Definition, Reference
from rowloom.tasks.databases.servers import PATIENCE, advice, parts_of
from rowloom.tasks.locations import SOURCE_PASSWORD, Url
from rowloom.tasks.sources.catalog import Catalog, Keep, Relation
from rowloom.tasks.sources.loose import column_of, table_of
from rowloom.tasks.sources.spool import Column, fetched
from rowloom.tasks.sources.tables import RawTable

_MYSQL = ("mysql", "mariadb")
_OPENING = dict.fromkeys(_MYSQL, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY") | {
    "oracle": "SET TRANSACTION READ ONLY"
}
_STEADY = ("SNAPSHOT", "REPEATABLE READ", "SERIALIZABLE")
"""The isolation levels at which all tables are of one moment, the least obstructive first."""
_ABOUT_NAMES = {1044, 1046, 1049, 1052, 1054, 1060, 1064, 1142, 1143, 1146, 1305, 1356, 1412, 1792}
"""MySQL's errors whose messages speak of statements, names and privileges, and not of values."""
_BITS = {"TINYINT": 8, "SMALLINT": 16, "YEAR": 16, "MEDIUMINT": 32, "INTEGER": 32}
_TYPES = {
    sa.Boolean: pa.bool_(),
    sa.Float: pa.float64(),
    sa.Numeric: pa.float64(),
    sa.Date: pa.date32(),
    sa.Time: pa.time64("us"),
    sa.Interval: pa.duration("us"),
    sa.Uuid: pa.uuid(),
    sa.JSON: pa.json_(),
    sa.Enum: ENUM,
    sa.String: TEXT,
    sa.LargeBinary: pa.large_binary(),
}


@contextmanager
def opened(url: Url) -> Iterator[Catalog]:
    with _connect(url) as connection, _explained(f"{url} cannot be read"):
        with suppress(NotImplementedError):
            levels = connection.dialect.get_isolation_level_values(connection.connection.dbapi_connection)  # type: ignore[arg-type]
            if steady := [level for level in _STEADY if level in levels]:
                connection.execution_options(isolation_level=steady[0])
        if opening := _OPENING.get(connection.dialect.name):
            connection.exec_driver_sql(opening)
        yield _Catalog(connection, sa.inspect(connection))


def _connect(url: Url) -> sa.Connection:
    is_usual = url.scheme in _MYSQL
    parts = parts_of(url, f"{url.scheme}+pymysql" if is_usual else url.scheme)
    try:
        engine = sa.create_engine(
            parts.update_query_dict({"connect_timeout": str(PATIENCE)} | url.options) if is_usual else parts,
            poolclass=sa.NullPool,
        )
        return engine.connect()
    except sa.exc.NoSuchModuleError:
        raise InputError(
            f"Nothing here reads {url.scheme}:// URLs. Check the spelling, or install the SQLAlchemy dialect or the "
            "fsspec file system for it."
        ) from None
    except ImportError as error:
        raise InputError(f"Cannot connect to {url}: its driver, {error.name}, is not installed.") from None
    except (sa.exc.SQLAlchemyError, OSError, TypeError, ValueError) as error:
        cause = getattr(error, "orig", error)
        words = str(cause.args[-1]) if cause.args else type(cause).__name__
        raise InputError(f"Cannot connect to {url}: {advice(words, url, SOURCE_PASSWORD)}") from None


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        if getattr(error, "connection_invalidated", False):
            raise RowloomError(f"{failure}: the connection was lost.") from None
        cause = getattr(error, "orig", error)
        code = cause.args[0] if cause.args and isinstance(cause.args[0], int) else None
        words = f"{type(cause).__name__} {code or ''}".strip() + ". Its text is withheld, as it may quote real data"
        raise InputError(f"{failure}: {cause.args[1] if code in _ABOUT_NAMES else words}.") from None


@dataclass(frozen=True)
class _Catalog(Catalog):
    connection: sa.Connection
    inspector: sa.Inspector
    explained = staticmethod(_explained)

    def schemas(self) -> list[str]:
        default = self.inspector.default_schema_name
        if default is None and self.connection.dialect.name in _MYSQL:
            raise InputError("The source's URL names no database. End it with /DATABASE.")
        return list(dict.fromkeys([default or "", *_if_known(self.inspector.get_schema_names)]))

    def relations(self, schema: str) -> dict[str, bool]:
        ask, place = self.inspector, schema or None
        views = [*_if_known(ask.get_view_names, place), *_if_known(ask.get_materialized_view_names, place)]
        return dict.fromkeys(ask.get_table_names(place), False) | dict.fromkeys(views, True)

    def load(self, relation: Relation, keep: Keep) -> RawTable:
        ask, table = self.inspector, (relation.name, relation.schema or None)
        reflected = {} if relation.query else {column["name"]: column for column in ask.get_columns(*table)}
        with self._run(f"SELECT * FROM {relation.sql(self._quoted)} WHERE 1 = 0") as result:
            names = list(result.keys())
        found: dict[str, Any] = {name: reflected.get(name, {}) for name in names}
        types = {name: column.get("type") for name, column in found.items()}
        declared = {name: _definition(types[name], column.get("nullable", True)) for name, column in found.items()}
        names = keep(names)
        with self._run(f"SELECT {', '.join(map(self._quoted, names))} FROM {relation.sql(self._quoted)}") as result:
            columns = fetched(result.fetchmany, names, lambda name, cells: _array(cells, types[name]))
        raw = table_of({name: _typed(column, types[name], declared[name]) for name, column in columns.items()})
        raw = replace(raw, definition=Definition(self.connection.dialect.name, declared))
        return raw if relation.query or relation.is_view else self._with_constraints(raw, relation)

    def _with_constraints(self, raw: RawTable, relation: Relation) -> RawTable:
        ask, table = self.inspector, (relation.name, relation.schema or None)
        references = [
            Reference(
                tuple(found["constrained_columns"]),
                f"{found['referred_schema'] or relation.schema}.{found['referred_table']}",
                tuple(found["referred_columns"]),
            )
            for found in _if_known(ask.get_foreign_keys, *table)
        ]
        unique = [tuple(found["column_names"]) for found in _if_known(ask.get_unique_constraints, *table)]
        return replace(
            raw,
            key=tuple((_if_known(ask.get_pk_constraint, *table) or {}).get("constrained_columns", ())),
            references=tuple(references),
            unique=tuple(unique),
            definition=replace(raw.definition, checks=tuple(self._checks(relation))),
        )

    def _checks(self, relation: Relation) -> Iterable[str]:
        # SQLAlchemy misses the checks that MariaDB keeps on a column.
        if (dialect := self.connection.dialect.name) in _MYSQL:
            return checks.declared_in(self._run(f"SHOW CREATE TABLE {relation.sql(self._quoted)}").one()[1], dialect)
        found = _if_known(self.inspector.get_check_constraints, relation.name, relation.schema or None)
        return [check["sqltext"] for check in found]

    def _run(self, sql: str) -> sa.CursorResult[Any]:
        return self.connection.exec_driver_sql(sql, execution_options={"stream_results": True, "no_parameters": True})

    def _quoted(self, name: str) -> str:
        preparer = self.connection.dialect.identifier_preparer
        # SQLAlchemy doubles a % for drivers that would take it for a parameter, and here there are none.
        return preparer.quote(name).replace("%%", "%") if "%%" in preparer.quote("%") else preparer.quote(name)


def _if_known(ask: Callable[..., Any], *arguments: str | None) -> Any:
    try:
        return ask(*arguments)
    except NotImplementedError:
        return []


def _definition(type_: Any, nullable: bool) -> ColumnDefinition:
    if isinstance(type_, sa.Enum):
        return ColumnDefinition(required=not nullable, labels=tuple(type_.enums))
    is_bounded = isinstance(type_, sa.CHAR | sa.VARCHAR | sa.NCHAR | sa.NVARCHAR)
    return ColumnDefinition(required=not nullable, width=type_.length if is_bounded else None)


def _array(cells: Sequence[Any], type_: Any) -> tuple[pa.Array, bool]:
    """A batch of a column, in the type that the driver's values have."""
    kinds = set(map(type, cells)) - {type(None)}
    if str in kinds and not isinstance(type_, sa.String):
        # MySQL's drivers give as text a date that is none, such as 0000-00-00.
        cells = [None if type(cell) is str and re.match(r"\d{4}-(00|\d\d-00)", cell) else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) == 1 and kinds < {Decimal, dt.date, dt.datetime, dt.time, dt.timedelta}:
        with suppress(pa.ArrowException):
            return pa.array(cells, from_pandas=True), False
    if kinds == {int} and getattr(type_, "unsigned", False):
        return pa.array(cells, pa.uint64()), False
    if kinds & {dict, list} or (isinstance(type_, sa.JSON) and kinds - {str}):
        cells = [None if cell is None else as_json(cell) for cell in cells]
    elif not kinds <= {bool, int, float, str, bytes}:
        cells = [None if cell is None else bytes(cell) if type(cell) is memoryview else str(cell) for cell in cells]
    return column_of(cells)


def _typed(column: Column, type_: Any, definition: ColumnDefinition) -> Column:
    """The column in its declared type, if its cells fit that: MySQL's TIME also holds durations, for one."""
    cells, is_ = column[0], pa.types
    for held in _arrow_types(type_, cells.type):
        with suppress(pa.ArrowException, InputError):
            if is_.is_boolean(held) and cells.type == pa.large_binary():
                return pc.not_equal(cells, b"\0"), False
            if is_.is_boolean(held) and not set(pc.unique(cells).to_pylist()) <= {0, 1, None}:
                continue
            if is_.is_time(held) and is_.is_duration(cells.type):
                clock = cells.cast(pa.int64()).cast(held)
                clock.validate(full=True)
                return clock, False
            if cells.type == TEXT or held == ENUM:
                return from_text(cells.cast(TEXT), held, definition, "")[0], False
            return cells.cast(held), False
    return column


def _arrow_types(type_: Any, found: pa.DataType) -> Iterator[pa.DataType]:
    """What the column may be, the best first."""
    name = type(type_).__name__
    if (name == "TINYINT" and getattr(type_, "display_width", 0) == 1) or (name == "BIT" and type_.length == 1):
        yield pa.bool_()
    if isinstance(type_, sa.Integer) or name == "YEAR":
        yield pa.type_for_alias(f"{'u' if getattr(type_, 'unsigned', False) else ''}int{_BITS.get(name, 64)}")
    elif isinstance(type_, sa.DateTime):
        yield pa.timestamp("us", "UTC" if type_.timezone else None)
    elif isinstance(type_, sa.Numeric) and type_.scale is not None and 0 < (type_.precision or 0) <= 38:
        yield pa.decimal128(type_.precision, type_.scale)
    elif type_ is None and pa.types.is_decimal128(found):
        # A query declares nothing, and the precision of today's values would be another tomorrow.
        yield pa.decimal128(38, found.scale)
    else:
        yield from (held for declared, held in _TYPES.items() if isinstance(type_, declared))
