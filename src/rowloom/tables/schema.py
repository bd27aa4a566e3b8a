"""The description of a table that every layer shares."""

from dataclasses import dataclass
from enum import StrEnum

from rowloom.tables.rules.language import Rule
from rowloom.tables.storage import stored

Name = str | int

CROWD = 10
"""The number of people who must share a value before it may be stored or published."""
NEARBY = 500
"""Columns further apart than this are not searched for ties, so that the cost grows in step with the width."""


@stored("kind")
class Kind(StrEnum):
    """What a column holds. The first three are learnt; the rest are made anew and never reach a generator."""

    LABEL = "label"
    NUMBER = "number"
    DATE = "date"
    KEY = "key"
    NAME = "name"
    EMAIL = "email"
    PHONE = "phone"
    ADDRESS = "address"
    IP = "ip"
    UUID = "uuid"
    CODE = "code"
    TEXT = "text"
    OPAQUE = "opaque"

    @property
    def is_learnt(self) -> bool:
        return self in (Kind.LABEL, Kind.NUMBER, Kind.DATE)


@stored("limits")
@dataclass(frozen=True)
class Limits:
    """What a column's definition allows: no null, text of at most `width` characters, only the labels that it has."""

    required: bool = False
    width: int | None = None
    closed: bool = False


@stored("column")
@dataclass(frozen=True)
class Column:
    name: Name
    kind: Kind
    sensitive: bool = False
    limits: Limits = Limits()


@stored("schema")
@dataclass(frozen=True)
class TableSchema:
    """`key` is unique in each row. `person` names whom to protect; where it is empty, a row is a person.

    `rules` were declared, and more are looked for if `finds_rules`. `outer_rules` were declared too, but reach into
    other tables or compare keys, so the table's own codec does not apply them.
    """

    name: str
    columns: tuple[Column, ...]
    key: tuple[Name, ...] = ()
    person: tuple[Name, ...] = ()
    rules: tuple[Rule, ...] = ()
    outer_rules: tuple[Rule, ...] = ()
    finds_rules: bool = True

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]
