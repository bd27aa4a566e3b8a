"""The order in which related tables are drawn, and the part that each foreign key plays in that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rowloom.tables.identifiers import headings
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import Kind, Name, TableSchema
from rowloom.tables.storage import stored

MAX_PATH = 3


@stored("edge")
@dataclass(frozen=True)
class Edge:
    """From a table to one that is drawn before it. A one-to-one key may be followed against its direction."""

    key: ForeignKey
    is_flipped: bool = False

    def __str__(self) -> str:
        return str(self.key)

    @property
    def child(self) -> str:
        return self.key.parent if self.is_flipped else self.key.table

    @property
    def parent(self) -> str:
        return self.key.table if self.is_flipped else self.key.parent

    @property
    def columns(self) -> tuple[Name, ...]:
        """The child's columns that hold the key."""
        return () if self.is_flipped else self.key.columns


Path = tuple[Edge, ...]


@stored("graph")
@dataclass(frozen=True)
class Graph:
    """`schemas` are in the order of drawing, and `unique` pairs a table with columns that never repeat in it.

    A table's rows belong to the parent of its edge in `owners`, and so to that row's person. They merely point along
    `links`. The `late` edges close a cycle or stay within one table, and are drawn when all rows exist.
    """

    schemas: tuple[TableSchema, ...]
    public: tuple[str, ...]
    owners: tuple[Edge, ...]
    links: tuple[Edge, ...]
    late: tuple[Edge, ...]
    unique: tuple[tuple[str, tuple[Name, ...]], ...]

    @property
    def edges(self) -> tuple[Edge, ...]:
        return (*self.owners, *self.links, *self.late)

    @property
    def private(self) -> list[str]:
        return [schema.name for schema in self.schemas if schema.name not in self.public]

    def schema(self, table: str) -> TableSchema:
        return next(schema for schema in self.schemas if schema.name == table)

    def owner(self, table: str) -> Edge | None:
        return next((edge for edge in self.owners if edge.child == table), None)

    def lineage(self, table: str) -> Path:
        """The owners from `table` up to the table whose rows are people."""
        return (owner, *self.lineage(owner.parent)) if (owner := self.owner(table)) else ()

    def root(self, table: str) -> str:
        return end(table, self.lineage(table))

    def parents(self, table: str) -> list[Edge]:
        """The owner first, and then the links in the order of drawing."""
        return [edge for edge in (*self.owners, *self.links) if edge.child == table]

    def paths(self, table: str, first: Sequence[Edge] | None = None) -> Iterator[Path]:
        """The ways up from `table` that start with one of `first`, or with any edge. Short ones come first."""
        paths: list[Path] = [(edge,) for edge in (self.parents(table) if first is None else first)]
        for path in paths:
            yield path
            paths += [(*path, edge) for edge in self.parents(path[-1].parent) if len(path) < MAX_PATH]

    def key_columns(self, table: str) -> list[Name]:
        """The table's columns that hold a foreign key."""
        return [name for edge in self.edges if edge.key.table == table for name in edge.key.columns]

    def uniques(self, table: str) -> list[tuple[Name, ...]]:
        return [columns for name, columns in self.unique if name == table]


def end(table: str, path: Path) -> str:
    return path[-1].parent if path else table


def is_people(schema: TableSchema) -> bool:
    """Whether each row is a person, going by the table's name or by a column that reaches one."""
    has_contact = any(column.kind in (Kind.EMAIL, Kind.PHONE) for column in schema.columns)
    is_own_person = bool(schema.person) and schema.person == schema.key
    return bool(headings.PERSON.search(headings.singular(schema.name))) or (has_contact and is_own_person)
