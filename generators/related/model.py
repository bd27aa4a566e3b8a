"""A learnt database, and the drawing of its tables from the parents down."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.generators.model import whole_number
from rowloom.generators.related import pointing
from rowloom.generators.related.conditional import Conditional
from rowloom.generators.related.member import Member, write_key
from rowloom.generators.related.parts import Part
from rowloom.generators.related.placeholders import Placeholders
from rowloom.generators.runner import one_blas_thread
from rowloom.tables import dtypes, storage
from rowloom.tables.cells import as_arrow
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Graph
from rowloom.tables.rules.language import Ref
from rowloom.tables.schema import Kind, Name

PILOT_PEOPLE = 200
TRIES = 4
MAX_GROWTH = 1000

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
                factor = scale[graph.root(table)] if isinstance(scale, Mapping) else scale
                made = member.make(made, factor, own, self._room(table, factor, own), names, rng)
        for late in (late for member in self.members for late in member.late):
            write_key(made, late.link.edge, pointing.point_late(made, late.link, late.is_tree, late.has_one_root, rng))
        for member in reversed(self.members):
            _add_up(made, member, rng)
        frames = dict(made.frames)
        for table, member, likes in zip(graph.private, self.members, self.likes, strict=True):
            for name, far in member.outline.copies:
                made.frames[table][name] = made.fetch(table, far)
            frame = made.frames[table][graph.schema(table).names]
            frame = frame.iloc[rng.permutation(len(frame))].reset_index(drop=True)
            frames[table] = pd.DataFrame(
                dict(frame.items()) | {name: _typed(frame[name], like) for name, like in likes}
            )
        return Database(graph, frames)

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


@storage.stored("related-table")
@dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """One table of a learnt database, as it is registered and served."""

    database: DatabaseModel
    table: str

    @property
    def generator(self) -> str:
        return self.database.generator

    def sample(self, n_rows: int, seed: int | None = None) -> pd.DataFrame:
        """Exactly `n_rows`, from a database that is drawn for them. Their keys point to rows that are not returned."""
        graph, n_rows = self.database.graph, whole_number("n_rows", n_rows)
        scale = PILOT_PEOPLE / max(self.database.member(graph.root(self.table)).n_strays, 1)
        for _ in range(TRIES):
            if len(frame := self.database.sample(scale, seed).frames[self.table]) >= n_rows:
                return frame[:n_rows]
            scale *= min(1.2 * n_rows / max(len(frame), 1), MAX_GROWTH)
        raise InputError(f"Table {self.table!r} has too few distinct keys or parents for {n_rows:,} rows.")

    def save(self, folder: Path) -> None:
        storage.write(self, folder)


def _add_up(made: Database, member: Member, rng: np.random.Generator) -> None:
    """Set the table's totals from its children, and solve its own identities again for them."""
    frame, totals = made.frames[member.outline.table], member.outline.totals
    if not totals:
        return
    if isinstance(member.content, Placeholders):
        frame[[total.column for total in totals]] = np.transpose([total.values(made) for total in totals])
        return
    codec = member.content.codec
    values = codec.encode_features(frame)
    numbers = {
        column.name: (place, column) for place, column in enumerate(codec.learnt) if isinstance(column, NumberCodec)
    }
    for total in (total for total in totals if total.column in numbers):
        values[:, numbers[total.column][0]] = total.values(made)
    fixed = {*dict(member.outline.copies), *dict(member.outline.borrowed), *(total.column for total in totals)}
    ruled = {ref.column for check in codec.rules.checks for ref in check.stated.refs}
    free = {n: pair for n, pair in numbers.items() if n in ruled - fixed and not pair[1].scale.is_moment}
    is_known = ~np.isin(range(values.shape[1]), [place for place, _ in free.values()])
    values = codec.rules.mend(values, rng, is_known)[0]
    for name in (*free, *(total.column for total in totals if total.column in numbers)):
        place, column = numbers[name]
        frame[name] = column.decode(values[:, place])


def _typed(series: pd.Series, like: pd.Series) -> pd.Series:
    """In the source's type, which a copy or a key need not have had in its parent."""
    if series.dtype in (like.dtype, "category") or like.dtype == object:
        return series
    cells = (
        as_arrow(series).cast(as_arrow(like).type)
        if series.notna().any()
        else pa.nulls(len(series), as_arrow(like).type)
    )
    is_plain = isinstance(like.dtype, np.dtype) and like.dtype.kind in "biu"
    return dtypes.restore(cells, "arrow" if is_plain and cells.null_count else dtypes.backing(like))
