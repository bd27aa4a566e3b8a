"""A PostgreSQL schema, whose rows are all replaced in one transaction.

The tables themselves stay, so grants, views and indexes on them do too. Rows are deleted and not truncated: readers
then never wait, and one whose transaction began earlier goes on seeing the old snapshot instead of empty tables.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from rowloom.errors import InputError
from rowloom.tasks.databases import postgres
from rowloom.tasks.databases.definitions import RECORD, literal, quoted
from rowloom.tasks.destinations import postgres_tables, postgres_types
from rowloom.tasks.destinations.database import MARK, RECORD_COLUMNS, Contents, Database, names_of
from rowloom.tasks.destinations.snapshot import Snapshot
from rowloom.tasks.destinations.tables import Table
from rowloom.tasks.locations import DESTINATION_PASSWORD, Url

LOCK_PATIENCE = "60s"
"""How long a change of definitions waits for the analysts' queries, which then queue behind it."""

_MAY_CREATE = """
    SELECT NOT current_setting('default_transaction_read_only')::bool AND NOT pg_is_in_recovery() AND coalesce(
        (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = %s),
        has_database_privilege(current_database(), 'CREATE')
    )
"""
_OBJECTS = """
    SELECT relname, relkind = 'r' AND obj_description(oid, 'pg_class') IS NOT DISTINCT FROM %s FROM pg_class
    WHERE relnamespace = to_regnamespace(%s) AND relkind IN ('r', 'p', 'v', 'm', 'f')
"""
_FOREIGN_CHILDREN = """
    SELECT conrelid::regclass::text FROM pg_constraint JOIN pg_class AS parent ON parent.oid = confrelid
    WHERE contype = 'f' AND parent.relnamespace = to_regnamespace(%(schema)s)
    AND obj_description(confrelid, 'pg_class') = %(mark)s
    AND obj_description(conrelid, 'pg_class') IS DISTINCT FROM %(mark)s
"""


@dataclass(frozen=True)
class Schema(Database):
    url: Url
    name: str
    dialect = "postgresql"

    @property
    def latest(self) -> str:
        return str(self.url) if self.url.schemas else f"{self.url}, schema {self.name}"

    def _replace(self, snapshot: Snapshot, tables: Sequence[Table]) -> None:
        # A label cannot be used in the transaction that adds it. To readers, one more label changes nothing.
        with self._transaction(read_only=False) as connection:
            self._admit(self._inspect(connection), names_of(tables))
            postgres_types.extend_enums(connection, self.name, tables)
        with self._transaction(read_only=False) as connection:
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('rowloom'), hashtext(%s))", [self.name])
            self._admit(contents := self._inspect(connection), names_of(tables))
            if connection.execute("SELECT current_schema()").fetchone() == (None,):
                connection.execute(f"CREATE SCHEMA {quoted(self.name)}")
            if contents.record is None:
                connection.execute(f"CREATE TABLE {quoted(RECORD)} ({RECORD_COLUMNS})")
                connection.execute(f"COMMENT ON TABLE {quoted(RECORD)} IS {literal(MARK)}")
            postgres_tables.replace_all(connection, self.name, contents.ours, tables)
            record = self._record(snapshot, tables)
            connection.execute(f"DELETE FROM {quoted(RECORD)}")
            connection.execute(f"INSERT INTO {quoted(RECORD)} VALUES ({', '.join(['%s'] * len(record))})", record)

    def _contents(self) -> Contents:
        with self._transaction(read_only=True) as connection:
            return self._inspect(connection)

    def _folded(self, name: str) -> str:
        return postgres_types.shortened(name)

    def _transaction(self, *, read_only: bool) -> AbstractContextManager[postgres.Connection]:
        settings = {"search_path": quoted(self.name), "TimeZone": "UTC", "lock_timeout": LOCK_PATIENCE}
        failure = f"Cannot publish to {self.latest}"
        return postgres.transaction(self.url, DESTINATION_PASSWORD, failure, settings, read_only=read_only)

    def _inspect(self, connection: postgres.Connection) -> Contents:
        if connection.execute(_MAY_CREATE, [self.name]).fetchone() != (True,):
            raise InputError(
                f"Cannot publish to {self.latest}: the role {connection.info.user!r} may not write there. "
                "It needs CREATE on the schema, or on the database if the schema is yet to be made."
            )
        # Deleting our rows could cascade into such a table.
        if child := connection.execute(_FOREIGN_CHILDREN, {"schema": quoted(self.name), "mark": MARK}).fetchone():
            raise InputError(
                f"Table {child[0]} has a foreign key into {self.latest}, whose keys change with each snapshot. Drop it."
            )
        return Contents.of(dict(connection.execute(_OBJECTS, [MARK, quoted(self.name)]).fetchall()), connection)
