"""What a reader gives, what `read` makes of it, and the limits on both."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tasks.databases.definitions import ColumnDefinition, Definition, Reference
from rowloom.tasks.sources.spool import Spool

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 16 * 2**20
PART_CELLS = 200_000
"""How many cells a reader takes at once where they pass through Python's own values."""


@dataclass(frozen=True)
class Joined:
    """Parts as one table. The text in `untyped` columns may stand for numbers, dates or booleans.

    `shown` has the definitions of those columns whose cells add to them.
    """

    rows: pa.Table
    untyped: frozenset[str] = frozenset()
    shown: Mapping[str, ColumnDefinition] = field(default_factory=dict)


@dataclass(frozen=True)
class RawTable:
    """A table as its format holds it. `join` is given any pieces of the `parts`, after the reader has been closed."""

    parts: Spool
    join: Callable[[list[pa.Table]], Joined]
    key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    delimiter: str | None = None
    unique: tuple[tuple[str, ...], ...] = ()
    definition: Definition = field(default_factory=Definition)


Entry = tuple[str, Callable[[], RawTable] | None]
"""A table's name and how to load it while its reader is open, or the name of something that is passed over."""

Reader = Callable[[Path], Iterator[Entry]]


@dataclass(frozen=True)
class Whole:
    """What is known of all of a table's rows, of which a `share` was read. `digest` ignores their order."""

    rows: int
    nulls: dict[str, int]
    digest: int
    share: float = 1.0


@dataclass(frozen=True)
class SourceTable:
    """The metadata of `rows.schema` says how to write the table back, and holds no cell. Keys are as declared.

    `whole` is there if the database has sent only some of the rows.
    """

    name: str
    rows: pa.Table | Spool
    key: tuple[str, ...] = ()
    references: tuple[Reference, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    definition: Definition = field(default_factory=Definition)
    whole: Whole | None = None

    def without(self, columns: Collection[str]) -> Self:
        """The table less these columns and the keys that use them."""
        is_whole = set(columns).isdisjoint
        return replace(
            self,
            rows=self.rows.drop_columns([name for name in self.rows.column_names if name in columns]),
            key=self.key if is_whole(self.key) else (),
            references=tuple(reference for reference in self.references if is_whole(reference.columns)),
            unique=tuple(filter(is_whole, self.unique)),
        )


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
