"""Opening a DuckDB file, and its errors in words that quote no cell."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import duckdb

from rowloom.errors import InputError, PassingError, RowloomError
from rowloom.tasks.databases.definitions import literal, quoted

Connection = duckdb.DuckDBPyConnection
R = TypeVar("R")

MEMORY = 512
"""Beyond these MiB DuckDB spills to the staging folder. By itself it would take most of the machine's memory."""
MAX_DOUBLINGS = 8
_ABOUT_NAMES = (duckdb.CatalogException, duckdb.BinderException, duckdb.ParserException, duckdb.DependencyException)


@contextmanager
def connected(failure: str) -> Iterator[Connection]:
    """An empty database that downloads no extension. `failure` opens the message of any error."""
    with tempfile.TemporaryDirectory() as spill, explained(failure):
        settings = {
            "memory_limit": f"{MEMORY}MiB",
            "temp_directory": spill,
            "threads": str(min(os.cpu_count() or 1, 4)),
        }
        with duckdb.connect(config={"autoinstall_known_extensions": False, **settings}) as connection:
            yield connection


@contextmanager
def opened(path: Path, failure: str, *, read_only: bool) -> Iterator[Connection]:
    # A database of our own, because DuckDB would share the file's with whoever else in this process has it open.
    with connected(failure) as connection:
        connection.execute(f"ATTACH {literal(str(path))} (TYPE duckdb, READ_ONLY {read_only})")
        ((name,),) = connection.execute("SELECT database_name FROM duckdb_databases WHERE path NOTNULL").fetchall()
        connection.execute(f"USE {quoted(name)}")
        yield connection


def with_room(work: Callable[[int], R], more: int = 0) -> R:
    """Do the work within so many MiB, and again within twice as many for as long as that is too few."""
    for memory in ((MEMORY + more) << doubling for doubling in range(MAX_DOUBLINGS)):
        try:
            return work(memory)
        except (duckdb.Error, OSError, InputError) as error:
            # Its class depends on when it strikes, as in a commit or in a stream, but its words do not.
            if not re.search(r"B/[\d.]+ \w+ used\)", f"{error} {error.__context__}"):
                raise
    raise RowloomError(f"DuckDB needs more than {memory >> 10} GiB of memory.")


def limit(connection: Connection, memory: int) -> None:
    connection.execute(f"SET memory_limit = '{memory}MiB'")


@contextmanager
def explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        # Arrow passes on an error in a stream of DuckDB's as an OSError that has no number.
        if getattr(error, "errno", None):
            raise
        kind, _, words = str(error).partition("\n")[0].partition(": ")
        if "set lock" in words and kind == "IO Error":
            cause = "another program has it open for writing. Close that, or have it open the file read-only"
            raise PassingError(f"{failure}: {cause}.") from None
        if "not a valid DuckDB" in words:
            cause = "it is not a DuckDB database"
        else:
            cause = words.rstrip(".!") if isinstance(error, (*_ABOUT_NAMES, duckdb.IOException)) else kind.lower()
        raise InputError(f"{failure}: {cause}.") from None
