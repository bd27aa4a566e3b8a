"""A learnt database, and the drawing of its tables from the parents down."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from rowloom.generators.related import pointing
from rowloom.generators.related.conditional import Conditional
from rowloom.generators.related.finishing import add_up, typed
from rowloom.generators.related.links import Nearest
from rowloom.generators.related.member import Member, write_key
from rowloom.generators.related.parts import Part
from rowloom.generators.related.placeholders import Placeholders
from rowloom.generators.runner import one_blas_thread
from rowloom.tables import dtypes, storage
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Graph
from rowloom.tables.rules.language import Ref
from rowloom.tables.schema import Kind, Name

Frame = tuple[tuple[Name, pd.Series], ...]


@storage.stored("database")
@dataclass(frozen=True, eq=False, repr=False)
class DatabaseModel:
    """`members` follow the graph's private tables, and `likes` have their columns, empty. `public` holds the rest."""

    generator: str
    effort: str
    graph: Graph
    members: tuple[Member, ...]
    likes: tuple[Frame, ...]
    public: tuple[Frame, ...]

    @classmethod
    def of(
        cls,
        generator: str,
        effort: str,
        real: Database,
        members: tuple[Member, ...],
        published: Mapping[str, pd.DataFrame],
    ) -> Self:
        graph = real.graph

        def columns(table: str) -> list[Name]:
            return [column.name for column in graph.schema(table).columns if column.kind is not Kind.OPAQUE]

        likes = tuple(
            tuple((name, pd.Series([], dtype=dtypes.cell_dtype(real.frames[table][name]))) for name in columns(table))
            for table in graph.private
        )
        frames = real.frames | dict(published)
        public = tuple(tuple((name, frames[table][name]) for name in columns(table)) for table in graph.public)
        return cls(generator, effort, graph, members, likes, public)

    @property
    def parameters(self) -> dict[str, str | float]:
        return {"generator": self.generator, "effort": self.effort, "tables": len(self.members)}

    def member(self, table: str) -> Member:
        return self.members[self.graph.private.index(table)]

    @property
    def is_divisible(self) -> bool:
        """Whether parts can be drawn apart: each unique key holds an identifier that is made anew."""
        for table, member in zip(self.graph.private, self.members, strict=True):
            made = {column.name for column in self.graph.schema(table).columns if not column.kind.is_learnt}
            made -= {each.column for each in member.outline.numberings}
            made -= {name for name, far in member.outline.copies if far.ref.table in self.graph.public}
            if any(made.isdisjoint(key) for key in self.graph.uniques(table)):
                return False
        return True

    def sample(
        self, scale: float | Mapping[str, float] = 1.0, seed: int | None = None, part: tuple[int, int] = (0, 1)
    ) -> Database:
        """All tables, with `scale` times the source's people. Every key resolves, and rows come in random order.

        `scale` may also be given for each private table without an owner, and then holds for all that it owns.
        `part=(number, count)` draws one of `count` parts, from 0. The private tables of one seed's parts add up to a
        database, and each part has all of the public ones.
        """
        own, graph = Part(*part), self.graph
        if not 0 <= own.number < own.count or (own.count > 1 and (seed is None or not self.is_divisible)):
            raise ValueError(f"Part {part} needs a number below its count, a seed, and a model that is divisible.")
        seeds = np.random.default_rng(seed).integers(2**63, size=len(self.members) + 1).tolist()
        rng = np.random.default_rng([seeds.pop(), own.number])
        made = Database(
            graph, {name: pd.DataFrame(dict(frame)) for name, frame in zip(graph.public, self.public, strict=True)}
        )
        with one_blas_thread():
            for table, member, names in zip(graph.private, self.members, seeds, strict=True):
                factor = self._scale(graph.root(table), scale)
                made = member.make(made, factor, own, self._room(table, factor, own), names, rng)
        for late in (late for member in self.members for late in member.late):
            write_key(made, late.link.edge, pointing.point_late(made, late.link, late.is_tree, late.has_one_root, rng))
        for member in reversed(self.members):
            add_up(made, member, rng)
        frames = dict(made.frames)
        for table, member, likes in zip(graph.private, self.members, self.likes, strict=True):
            for name, far in member.outline.copies:
                made.frames[table][name] = made.fetch(table, far)
            frame = made.frames[table][graph.schema(table).names]
            frame = frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)
            frames[table] = pd.DataFrame(dict(frame.items()) | {name: typed(frame[name], like) for name, like in likes})
        return Database(graph, frames)

    def _scale(self, root: str, scale: float | Mapping[str, float]) -> float:
        """A table that others point to by their time, such as the weather, does not shrink: holes would move them."""
        links = (link for member in self.members for link in member.links if isinstance(link.method, Nearest))
        least = any(link.edge.parent == root for link in links)
        return max(scale[root] if isinstance(scale, Mapping) else scale, float(least))

    def _room(self, table: str, scale: float, part: Part) -> range:
        """A table without an owner has a row in every part, for others to point to."""
        owner, n_rows = self.graph.owner(table), sum(self.member(table).n_rows(scale))
        if not owner:
            return part.share(max(n_rows, part.count * (self.member(table).n_strays > 0)))
        if owner.is_flipped:
            return self._room(owner.parent, scale, part)
        return part.room(max(n_rows, part.count))

    def derived(self, table: str) -> set[Name]:
        """The columns whose values follow from other tables, by keys or rules, rather than being drawn."""
        member = self.member(table)
        outline, content = member.outline, member.content
        names = {
            *self.graph.key_columns(table),
            *dict(outline.copies),
            *(n.column for n in outline.numberings),
        }
        names |= {*dict(outline.borrowed), *(total.column for total in outline.totals)}
        if member.timeline and (outline.floors or outline.ceilings or member.timeline.is_strict):
            names.add(member.timeline.codec.name)
        if isinstance(content, Placeholders):
            return names
        given = (
            {content.codec.learnt[place].name for place in content.given} if isinstance(content, Conditional) else set()
        )
        names |= {content.codec.learnt[place].name for place in content.codec.rules.parts}
        for _ in content.codec.rules.checks:
            for columns in ({ref.column for ref in check.stated.refs} for check in content.codec.rules.checks):
                names |= columns - given if columns & (names | given) else set()
        return names

    def ties(self, table: str) -> list[str]:
        """The rules that bind the table to others, in words."""
        member = self.member(table)
        outline, borrowed = member.outline, dict(member.outline.borrowed)
        rules = [
            f"{Ref(name)} == {far.ref}"
            for name, far in outline.copies
            if far.ref.table in self.graph.public or far.column != name
        ]
        rules += [f"{far.ref} <= {Ref(outline.time or '')}" for far in outline.floors]
        rules += [f"{Ref(outline.time or '')} <= {far.ref}" for far in outline.ceilings]
        for check in () if isinstance(member.content, Placeholders) else member.content.codec.rules.checks:
            if any(ref.column in borrowed for ref in check.stated.refs):
                rules.append(str(check.stated.renamed(lambda r: borrowed[r.column].ref if r.column in borrowed else r)))
        return [f"{table}: {rule}" for rule in (*rules, *map(str, outline.totals))]

    def save(self, folder: Path) -> None:
        storage.write(self, folder)
