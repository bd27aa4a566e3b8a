"""Opening an SQLite file, and its errors in words that quote no cell."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from rowloom.errors import InputError, PassingError

LOCK_PATIENCE = 5.0
"""Seconds to wait for a program that is writing."""
_CAUSES = {
    "SQLITE_NOTADB": "it is not an SQLite database",
    "SQLITE_CORRUPT": "it is damaged or truncated",
    "SQLITE_CANTOPEN": "it cannot be opened",
    "SQLITE_FULL": "the disk is full",
}
_ABOUT_NAMES = ("no such ", "near ", "ambiguous ", "incomplete input", "You can only execute one")


@contextmanager
def opened(path: Path, failure: str, *, read_only: bool) -> Iterator[sqlite3.Connection]:
    """`failure` opens the message of any error."""
    uri = f"{path.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
    with (
        explained(failure),
        closing(sqlite3.connect(uri, timeout=LOCK_PATIENCE, uri=True, isolation_level=None)) as connection,
    ):
        yield connection


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "it holds text that is not valid UTF-8")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise PassingError(f"{failure}: another program has locked it.") from None
        cause = str(error).rstrip(".") if str(error).startswith(_ABOUT_NAMES) else _CAUSES.get(code, code)
        raise InputError(f"{failure}: {cause}.") from None
