"""Which foreign key makes a table's owner, which are mere links, and where a cycle is broken."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables.arrays import Ints
from rowloom.tables.identifiers import headings
from rowloom.tables.related.graph import Edge, Graph, is_people
from rowloom.tables.related.keys import NULL, ForeignKey
from rowloom.tables.schema import Kind, Name, TableSchema

HOUSEHOLD = 10
"""People who share a parent row count as one person, if they are never more than this."""
MIN_OWNERS = 100
"""A shorter table of things, such as depots, is pointed to but owns no rows."""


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
