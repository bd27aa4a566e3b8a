"""The rows of related tables, real or synthetic, with the ways from each row to its parents and to its person."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes
from rowloom.tables.people import Side, person_hashes, split
from rowloom.tables.related.graph import Edge, Graph, Path, end, is_people
from rowloom.tables.related.keys import NULL, take
from rowloom.tables.rules.language import Ref
from rowloom.tables.schema import CROWD, Kind, Name
from rowloom.tables.storage import stored

UNUSED = len(Side)
"""The side of a row about two people who are on different sides, or about a person who is to be left out."""
MIN_LEARNERS = CROWD + 5
"""With fewer training people even a label that all of them hold may be too rare, so nothing is learnt."""


def is_learnt(people: np.ndarray, sides: Ints) -> bool:
    """Whether a table, whose rows have these people and sides, has enough training people to learn from."""
    return len(pd.unique(people[sides == Side.TRAINING])) >= MIN_LEARNERS


@stored("far-column")
@dataclass(frozen=True)
class Far:
    """A column of the rows that `path` leads to."""

    path: Path
    column: Name

    @property
    def ref(self) -> Ref:
        return Ref(self.column, self.path[-1].parent)

    def __str__(self) -> str:
        return " → ".join([*map(str, self.path), str(self.column)])


@dataclass(eq=False)
class Database:
    """`known` has the parent of each row along the edges that have been followed or drawn so far."""

    graph: Graph
    frames: dict[str, pd.DataFrame]
    known: dict[Edge, Ints] = field(default_factory=dict)

    def targets(self, edge: Edge) -> Ints:
        if edge not in self.known:
            found = edge.key.resolve(self.frames[edge.key.table], self.frames[edge.key.parent])
            self.known[edge] = np.argsort(found) if edge.is_flipped else found
        return self.known[edge]

    def reach(self, table: str, path: Path) -> Ints:
        """The row that each row of `table` leads to, or NULL."""
        rows = np.arange(len(self.frames[table]))
        for edge in path:
            rows = np.append(np.maximum(self.targets(edge), NULL), NULL)[rows]
        return rows

    def fetch(self, table: str, far: Far) -> pd.Series:
        return take(self.frames[end(table, far.path)][far.column], self.reach(table, far.path))

    def kind(self, table: str, far: Far) -> Kind:
        """Columns that the schema lacks, such as numbers of children, are numbers."""
        columns = self.graph.schema(end(table, far.path)).columns
        return next((column.kind for column in columns if column.name == far.column), Kind.NUMBER)

    def counts(self, edge: Edge) -> Ints:
        """How many rows point to each of the parent's."""
        targets = self.targets(edge)
        return np.bincount(targets[targets >= 0], minlength=len(self.frames[edge.parent]))

    def with_rows(self, table: str, rows: Ints) -> Self:
        """With only these rows of `table`, in this order. Edges into it are lost, unless they are resolved again."""
        known = {edge: found for edge, found in self.known.items() if table not in (edge.child, edge.parent)}
        known |= {edge: self.known[edge][rows] for edge in self.graph.parents(table) if edge in self.known}
        frames = self.frames | {table: self.frames[table].iloc[rows].reset_index(drop=True)}
        return replace(self, frames=frames, known=known)

    def people(self, secret: bytes) -> dict[str, Hashes]:
        """The person of each private row: its owner's. Rows that share a missing owner share a person too."""
        people: dict[str, Hashes] = {}
        for name in self.graph.private:
            frame, schema, owner = self.frames[name], self.graph.schema(name), self.graph.owner(name)
            targets = self.targets(owner) if owner else np.full(len(frame), NULL)
            people[name] = people[owner.parent][np.maximum(targets, 0)] if owner else np.zeros(len(frame), np.uint64)
            if (is_stray := targets < 0).any():
                whose = replace(schema, person=owner.columns) if owner else schema
                people[name][is_stray] = person_hashes(frame[is_stray], whose, secret)
        return people

    def sides(self, people: Mapping[str, Hashes]) -> dict[str, Ints]:
        """Each private row's `Side`. One that also points to a person on another side is UNUSED."""
        own, graph = {name: split(hashes).astype(np.int64) for name, hashes in people.items()}, self.graph
        sides = {name: side.copy() for name, side in own.items()}
        for edge in (edge for edge in graph.links if graph.owner(edge.child) and edge.parent in people):
            root, targets = graph.root(edge.parent), self.targets(edge)
            is_person = root == graph.root(edge.child) or is_people(graph.schema(root))
            if is_person and is_learnt(people[edge.parent], own[edge.parent]):
                is_across = (targets >= 0) & (own[edge.parent][np.maximum(targets, 0)] != own[edge.child])
                sides[edge.child][is_across] = UNUSED
        return sides

    def left_out(self, people: Mapping[str, Hashes], sides: Mapping[str, Ints]) -> dict[str, np.ndarray]:
        """The rows that are UNUSED in `sides` for no reason of their own, and all that those own."""
        usual, found = self.sides(people), dict[str, np.ndarray]()
        for name in self.graph.private:
            found[name] = (sides[name] == UNUSED) & (usual[name] != UNUSED)
            if owner := self.graph.owner(name):
                found[name] |= np.append(found[owner.parent], False)[self.reach(name, (owner,))]
        return found
