"""MySQL, MariaDB and any other database that SQLAlchemy can reach, read in one transaction that is never committed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from rowloom.errors import InputError, PassingError
from rowloom.tasks.databases import checks
from rowloom.tasks.databases.definitions import Definition, Reference
from rowloom.tasks.databases.servers import parts_of, refusal
from rowloom.tasks.locations import PATIENCE, SOURCE_PASSWORD, Url
from rowloom.tasks.sources.alchemy_columns import array_of, definition_of, typed
from rowloom.tasks.sources.catalog import Catalog, Keep, Relation
from rowloom.tasks.sources.loose import fetched, table_of
from rowloom.tasks.sources.tables import RawTable

_MYSQL = ("mysql", "mariadb")
_OPENING = dict.fromkeys(_MYSQL, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY") | {
    "oracle": "SET TRANSACTION READ ONLY"
}
_STEADY = ("SNAPSHOT", "REPEATABLE READ", "SERIALIZABLE")
"""The isolation levels at which all tables are of one moment, the least obstructive first."""
_ABOUT_NAMES = {1044, 1046, 1049, 1052, 1054, 1060, 1064, 1142, 1143, 1146, 1205, 1213, 1305, 1356, 1412, 1792}
"""MySQL's errors whose messages speak of statements, names and privileges, and not of values."""
_PASSING = {1205, 1213, 1412}
"""A lock timeout, a deadlock, and a table that was altered after the snapshot began."""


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
        raise refusal(words, url, SOURCE_PASSWORD) from None


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except sa.exc.SQLAlchemyError as error:
        if getattr(error, "connection_invalidated", False):
            raise PassingError(f"{failure}: the connection was lost.") from None
        cause = getattr(error, "orig", error)
        code = cause.args[0] if cause.args and isinstance(cause.args[0], int) else None
        words = f"{type(cause).__name__} {code or ''}".strip() + ". Its text is withheld, as it may quote real data"
        kind = PassingError if code in _PASSING else InputError
        raise kind(f"{failure}: {cause.args[1] if code in _ABOUT_NAMES else words}.") from None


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
        declared = {name: definition_of(types[name], column.get("nullable", True)) for name, column in found.items()}
        names = keep(names)
        with self._run(f"SELECT {', '.join(map(self._quoted, names))} FROM {relation.sql(self._quoted)}") as result:
            raw = table_of(
                fetched(result.fetchmany, names),
                lambda name, cells: array_of(cells, types[name]),
                lambda name, column: typed(column, types[name], declared[name]),
            )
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
            made = self._run(f"SHOW CREATE TABLE {relation.sql(self._quoted)}").scalars(1).one()
            return checks.declared_in(made, dialect)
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
