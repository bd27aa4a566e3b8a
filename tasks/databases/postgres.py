"""Connecting to PostgreSQL, and its errors in words that quote no cell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from rowloom.errors import InputError, PassingError, RowloomError
from rowloom.tasks.databases.servers import parts_of, refusal
from rowloom.tasks.locations import PATIENCE, Url

Connection = psycopg.Connection[tuple[Any, ...]]

COLLATION = """coalesce((
    SELECT format(' COLLATE %%s', a.attcollation::regcollation) FROM pg_type
    WHERE oid = a.atttypid AND typcollation <> a.attcollation
), '')"""
"""How the pg_attribute `a` is collated, if not in the usual way."""

_KEEPALIVES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
"""A server that vanishes without a word is then missed after two minutes, and not after the usual two hours."""
_SPELLINGS = {
    "standard_conforming_strings": "on",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}
_ABOUT_NAMES = ("42", "2B", "3D", "3F", "25", "0A", "53", "54", "55")
"""The classes of SQLSTATE whose messages speak of statements, names and the server, and not of values."""
_PASSING = ("40001", "40P01", "55P03", "55006")
"""A serialization failure or a conflict with a standby's recovery, a deadlock, a lock timeout, an object in use."""


@contextmanager
def transaction(
    url: Url, password_variable: str, failure: str, settings: dict[str, str], *, read_only: bool
) -> Iterator[Connection]:
    """One transaction, committed if nothing is raised. `failure` opens the message of any error.

    If it only reads, it sees the database as of one moment.
    """
    parts = parts_of(url, "postgresql")
    given = {"host": parts.host, "port": parts.port, "dbname": parts.database, "user": parts.username}
    usual = {"connect_timeout": PATIENCE, "application_name": "rowloom", "client_encoding": "UTF8"}
    options: dict[str, Any] = usual | _KEEPALIVES | given | {"password": parts.password} | url.options
    try:
        # Poolers hand out another session for each transaction, so nothing is prepared.
        connection = psycopg.connect(psycopg.conninfo.make_conninfo(**options), prepare_threshold=None)
    except psycopg.Error as error:
        cause = re.sub(r"^.*failed: (FATAL: +|fe_sendauth: )?", "", str(error))
        raise refusal(cause, url, password_variable) from None
    with explained(failure), connection:
        connection.read_only = read_only
        levels = psycopg.IsolationLevel
        connection.isolation_level = levels.REPEATABLE_READ if read_only else levels.READ_COMMITTED
        chosen = _SPELLINGS | settings
        connection.execute(
            "SELECT set_config(name, value, true) FROM unnest(%s::text[], %s::text[]) AS given (name, value)",
            [list(chosen), list(chosen.values())],
        )
        yield connection


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        state = error.sqlstate or "08"
        if state.startswith(("08", "57P")):
            raise PassingError(f"{failure}: the connection was lost.") from None
        if state.startswith(_ABOUT_NAMES):
            is_about_dependents = state.startswith(("2B", "0A")) and error.diag.message_detail
            detail = f" ({'; '.join(str(error.diag.message_detail).splitlines())})" if is_about_dependents else ""
            cause = f"{error.diag.message_primary}{detail}"
        else:
            cause = " ".join(re.findall("[A-Z][a-z]*", type(error).__name__)).lower() + f" (SQLSTATE {state})"
        lasting = RowloomError if isinstance(error, psycopg.OperationalError) else InputError
        raise (PassingError if state in _PASSING else lasting)(f"{failure}: {cause}.") from None
