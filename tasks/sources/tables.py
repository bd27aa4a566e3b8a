"""What a reader gives, what `read` makes of it, and the limits on both."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from rowloom.errors import InputError

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Reference:
    """A declared foreign key: `columns` point to the columns `to` of `table`."""

    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...]


@dataclass(frozen=True)
class RawTable:
    """A table as its format holds it. The text in `untyped` columns may stand for numbers, dates or booleans."""

    rows: pa.Table
    untyped: frozenset[str] = frozenset()
    key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    delimiter: str | None = None


Entry = tuple[str, Callable[[], RawTable] | None]
"""A table's name and how to load it while its reader is open, or the name of something that is passed over."""

Reader = Callable[[Path], Iterator[Entry]]


@dataclass(frozen=True)
class SourceTable:
    """The metadata of `rows.schema` says how to write the table back, and holds no cell. `key` is as declared."""

    name: str
    rows: pa.Table
    key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()


@dataclass(frozen=True)
class Source:
    """`excluded` is what the user left out, and `skipped` the files, sheets and views that are not tables."""

    tables: dict[str, SourceTable]
    excluded: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()


def check_width(place: object, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{place} has more than {MAX_COLUMNS:,} columns, which is rowloom's limit.")


def check_names(place: object, names: Sequence[str]) -> None:
    check_width(place, len(names))
    first: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if first.setdefault(name, position) != position:
            raise InputError(f"{place}: columns {first[name]} and {position} are both named {name!r}. Rename one.")
