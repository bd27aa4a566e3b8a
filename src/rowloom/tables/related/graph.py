"""The order in which related tables are drawn, and the part that each foreign key plays in that."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables.arrays import Ints
from rowloom.tables.identifiers import headings
from rowloom.tables.related.keys import NULL, ForeignKey
from rowloom.tables.schema import Kind, Name, TableSchema
from rowloom.tables.storage import stored

HOUSEHOLD = 10
"""People who share a parent row count as one person, if they are never more than this."""
MIN_OWNERS = 100
"""A shorter table of things, such as depots, is pointed to but owns no rows."""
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


def arrange(
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    targets: Mapping[ForeignKey, Ints],
    public: Collection[str],
    unique: Sequence[tuple[str, tuple[Name, ...]]],
) -> Graph:
    """`targets` are the parents that each foreign key's rows point to."""
    keys = sorted(targets, key=lambda key: len(key.columns))
    late = [key for key in keys if key.table == key.parent]
    while cycle := _cycle([key for key in keys if key not in late]):
        late.append(_weakest(cycle, schemas, targets, public))
    private = [key for key in keys if key not in late and key.parent not in public]
    edges = [Edge(key, key in private and _flips(key, private, frames, schemas, targets)) for key in keys]
    edges = [edge for edge in edges if edge.key not in late]
    sorter = TopologicalSorter({name: [edge.parent for edge in edges if edge.child == name] for name in schemas})
    order = list(sorter.static_order())
    graph = Graph(
        schemas=tuple(schemas[name] for name in order),
        public=tuple(name for name in order if name in public),
        owners=(),
        links=tuple(edges),
        late=tuple(map(Edge, late)),
        unique=tuple(dict.fromkeys(unique)),
    )

    def claim(edge: Edge) -> tuple[int, ...]:
        lineage, parent = [edge, *graph.lineage(edge.parent)], schemas[edge.parent]
        return (
            edge.is_flipped,
            set(edge.columns) == set(schemas[edge.child].person)
            and bool(parent.person)
            and parent.person != parent.key,
            any(is_people(schemas[each.parent]) for each in lineage),
            bool(np.mean(targets[edge.key] >= 0) >= 0.5),
            set(edge.columns) <= set(schemas[edge.child].key),
            not any(column.kind is Kind.DATE and column.name in edge.key.to for column in parent.columns),
            not headings.THIRD_PARTY.search(headings.words(edge.key.columns[0])),
            len(frames[edge.parent]),
        )

    for name in order:
        able = [e for e in edges if e.child == name and e.key in private and _may_own(e, frames, schemas, targets)]
        # An order and its customer both own a line. The line is drawn from the nearer one.
        above = {each.parent for edge in able for each in graph.lineage(edge.parent)}
        if able := [edge for edge in able if edge.parent not in above]:
            owner = max(able, key=claim)
            graph = replace(graph, owners=(*graph.owners, owner), links=tuple(e for e in graph.links if e != owner))
    return graph


def _cycle(keys: Sequence[ForeignKey]) -> list[ForeignKey]:
    try:
        TopologicalSorter({key.table: [k.parent for k in keys if k.table == key.table] for key in keys}).prepare()
    except CycleError as error:
        return [key for step in pairwise(error.args[1]) for key in keys if (key.parent, key.table) == step]
    return []


def _weakest(
    cycle: Sequence[ForeignKey],
    schemas: Mapping[str, TableSchema],
    targets: Mapping[ForeignKey, Ints],
    public: Collection[str],
) -> ForeignKey:
    """The key to draw last: one that may be null, and is so most often, in the shortest table."""

    def may_wait(key: ForeignKey) -> bool:
        schema = schemas[key.table]
        columns = [column for column in schema.columns if column.name in key.columns]
        return key.table in public or not any(c.limits.required or c.name in schema.key for c in columns)

    if not (able := list(filter(may_wait, cycle))):
        raise InputError(
            f"The keys {', '.join(map(str, cycle))} form a cycle, and none of them may be null. "
            "Make one of them nullable, or exclude its column."
        )
    return max(able, key=lambda key: (NULL in targets[key], -len(targets[key])))


def _fan_out(targets: Ints) -> int:
    return int(np.bincount(targets[targets >= 0]).max(initial=0))


def _flips(
    key: ForeignKey,
    private: Sequence[ForeignKey],
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    targets: Mapping[ForeignKey, Ints],
) -> bool:
    """Whether the parent is better drawn from the child, as a client is from their one share in an account.

    The account, its shares and their clients then form one tree, which is one household.
    """
    tables = {each.table for each in private}
    is_paired = (
        len(frames[key.parent]) == len(targets[key]) and (targets[key] >= 0).all() and _fan_out(targets[key]) == 1
    )
    others = [each for each in private if each.table == key.table and each.parent not in (key.parent, *tables)]
    is_shared = any(1 < _fan_out(targets[each]) <= HOUSEHOLD for each in others)
    is_only = not any(each.parent == key.parent and each != key for each in private if each.table == key.table)
    is_free = set(key.columns).isdisjoint(schemas[key.table].key) and key.parent not in tables
    return bool(is_paired and is_shared and is_only and is_free and len(key.columns) == 1)


def _may_own(
    edge: Edge,
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    targets: Mapping[ForeignKey, Ints],
) -> bool:
    child, parent, fan_out = schemas[edge.child], schemas[edge.parent], _fan_out(targets[edge.key])
    if edge.is_flipped or (set(edge.columns) == set(child.person) and (is_people(parent) or parent.person)):
        return fan_out > 0
    if is_people(child):
        return 0 < fan_out <= HOUSEHOLD
    is_part = set(edge.columns) <= set(child.key) and fan_out <= len(frames[edge.parent])
    return fan_out > 0 and (
        is_people(parent) or is_part or len(frames[edge.parent]) >= MIN_OWNERS or fan_out <= HOUSEHOLD
    )
