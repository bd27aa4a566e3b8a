"""Whose each row of a source is, from a pilot of each table. The same rules find that in tables which are whole."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import pandas as pd

from rowloom.config import Config
from rowloom.tables.related.assembly import assemble
from rowloom.tables.related.graph import Edge, Graph, is_people
from rowloom.tables.related.keys import ORPHAN, ForeignKey
from rowloom.tables.schema import Kind, Name, TableSchema
from rowloom.tasks import relations
from rowloom.tasks.capping.caps import Size
from rowloom.tasks.databases.definitions import parents_first
from rowloom.tasks.sources import SourceTable

PILOT_ROWS, PILOT_CELLS = 100_000, 2_000_000


class Probed(Protocol):
    """A table that is not in memory. Of `table`, only the columns and the keys are used."""

    @property
    def table(self) -> SourceTable: ...
    @property
    def size(self) -> Size: ...
    @property
    def pilot(self) -> pd.DataFrame: ...

    def pointed(self, key: ForeignKey, rows: pd.DataFrame) -> pd.DataFrame:
        """Its rows that `rows` point to."""


@dataclass(frozen=True)
class Member:
    """A row is its `owner`'s. Without one, it is known by the first of `names` that it has, or else by its content."""

    table: str
    owner: Edge | None
    names: tuple[tuple[Name, ...], ...]


@dataclass(frozen=True)
class Tree:
    """Tables about the same people, owners first. If it `is_list`, it is one table of things that own nothing."""

    members: tuple[Member, ...]
    is_list: bool

    @property
    def heads(self) -> list[Member]:
        return [member for member in self.members if not member.owner]


def pilot_rows(n_columns: int) -> int:
    """Half are neighbours, which show the ids that repeat nearby. The rest are random, and show the others."""
    return min(PILOT_ROWS, PILOT_CELLS // n_columns)


def trace(config: Config, tables: Mapping[str, Probed]) -> tuple[list[Tree], list[ForeignKey]]:
    """The trees, and all the foreign keys. Those of a table come before those of its parents."""
    frames = {name: each.pilot for name, each in tables.items()}

    def pointed(key: ForeignKey, rows: pd.DataFrame) -> pd.DataFrame:
        parent = tables[key.parent]
        return parent.pilot if len(parent.pilot) == parent.size.rows else parent.pointed(key, rows)

    declared = {name: with_counter(each.table, each.pilot, each.size.rows) for name, each in tables.items()}
    keys = relations.foreign_keys(config, frames, declared, pointed)
    schemas = {name: _schema(config, declared[name], frame, keys) for name, frame in frames.items()}
    order = parents_first({name: [key.parent for key in keys if key.table == name] for name in tables})
    keys.sort(key=lambda key: -order.index(key.table))
    for key in (key for key in keys if key.table != key.parent):
        rows, parents = frames[key.table], frames[key.parent]
        if len(parents) < (n_parents := tables[key.parent].size.rows):
            # Tables that may be one to one have to look it, so the parent keeps none of its own pilot.
            is_paired = n_parents == tables[key.table].size.rows and parents is tables[key.parent].pilot
            wanted = rows if is_paired else rows[key.resolve(rows, parents) == ORPHAN]
            if len(more := pointed(key, wanted)):
                frames[key.parent] = pd.concat([more] if is_paired else [parents, more], ignore_index=True)
    public = [name for name in tables if config.table(name).public]
    people = [name for name in tables if config.table(name).person]
    graphs = [group.graph for group in assemble(frames, schemas, keys, public=public, declared_people=people)]
    related = {name for graph in graphs for name in graph.private}
    lone = [Graph((schemas[name],), (), (), (), (), ()) for name in tables if name not in related]
    return [tree for graph in graphs + lone for tree in _trees(graph, schemas, keys, public)], keys


def with_counter(table: SourceTable, some: pd.DataFrame, n_rows: int) -> SourceTable:
    """A first column that numbers the rows is their key. In `some` of the rows it has too many gaps to show that."""
    first = some.iloc[:, 0]
    is_number = pd.api.types.is_integer_dtype(first) and len(some) < n_rows and not first.hasnans
    is_counter = is_number and first.is_unique and int(first.max()) - int(first.min()) < 1.5 * n_rows
    return replace(table, key=(str(first.name),)) if is_counter and not table.key else table


def _schema(config: Config, table: SourceTable, frame: pd.DataFrame, keys: list[ForeignKey]) -> TableSchema:
    settings = config.table(table.name)
    kinds = {name: Kind(column.kind) for name, column in settings.columns.items() if column.kind and name in frame}
    key = (table.key or None) if settings.key is None else settings.key
    return relations.infer(frame, table.name, keys, key=key, person=settings.person, kinds=kinds, read_text=False)


def _trees(
    graph: Graph, schemas: Mapping[str, TableSchema], keys: list[ForeignKey], public: list[str]
) -> Iterator[Tree]:
    """The graph also has the tables that a flat one implies, which are passed over."""
    for root in (name for name in graph.private if not graph.owner(name)):
        names = [name for name in graph.private if name in schemas and graph.root(name) == root]
        is_thing = names == [root] and not is_people(schema := graph.schema(root)) and schema.person in ((), schema.key)
        yield Tree(tuple(_member(graph, schemas[name], keys) for name in names), is_thing or root in public)


def _member(graph: Graph, alone: TableSchema, keys: list[ForeignKey]) -> Member:
    """`alone` is the table's schema without what the graph has added to it."""
    own, way = graph.schema(alone.name), graph.lineage(alone.name)
    known = [names for names in (own.person, alone.person, own.key) if names and set(names) <= set(alone.names)]
    for edge in way:
        # An implied table has copies of keys.
        alike = [key for key in keys if replace(edge.key, table=key.table) == key]
        owners = [Edge(key, edge.is_flipped) for key in sorted(alike, key=lambda key: key != edge.key)]
        if owner := next((each for each in owners if each.child == alone.name), None):
            return Member(alone.name, owner, tuple(filter(None, [owner.columns, *known])))
    if way and set(way[-1].columns) <= set(alone.names):
        known.insert(0, way[-1].columns)
    elif not way and not own.person:
        known = [own.key] if own.key else []
    return Member(alone.name, None, tuple(known))
