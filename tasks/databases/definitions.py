"""A table as its database declares it, and names and text as SQL."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

RECORD = "_rowloom"
"""The table in which a destination records whose it is and which snapshot it holds."""


@dataclass(frozen=True)
class Reference:
    """A foreign key: `columns` point to the columns `to` of `table`."""

    columns: tuple[str, ...]
    table: str
    to: tuple[str, ...]


@dataclass(frozen=True)
class ColumnDefinition:
    """`type` is in the source's dialect, or empty. `labels` are an enum's, and `enum` is its name if it has one.

    Arrow has neither months nor infinite dates, so the last two say whether the source spelt any value with them.
    """

    type: str = ""
    required: bool = False
    width: int | None = None
    labels: tuple[str, ...] | None = None
    enum: str = ""
    has_months: bool = False
    has_infinity: bool = False


@dataclass(frozen=True)
class Definition:
    """`dialect` is SQLAlchemy's name for the database, and `checks` are conditions in its SQL. A file has neither."""

    dialect: str = ""
    columns: Mapping[str, ColumnDefinition] = field(default_factory=dict)
    checks: tuple[str, ...] = ()

    def column(self, name: str) -> ColumnDefinition:
        return self.columns.get(name, ColumnDefinition())


def parents_first(parents: Mapping[str, Iterable[str]]) -> list[str]:
    """The tables, each after its parents as far as cycles allow."""
    ordered, unseen = [], dict(parents)

    def visit(name: str) -> None:
        if name in unseen:
            for parent in unseen.pop(name):
                visit(parent)
            ordered.append(name)

    for name in parents:
        visit(name)
    return ordered


def quoted(*names: str) -> str:
    """A name in standard SQL, qualified by those before it."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in names)


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
