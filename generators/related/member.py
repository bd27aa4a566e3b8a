"""One private table of a database. Its rows get an owner, a time, their other parents, and then their own columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowloom.generators.model import Model
from rowloom.generators.related import pointing
from rowloom.generators.related.conditional import Conditional
from rowloom.generators.related.links import Link, Nearest, count_name
from rowloom.generators.related.outline import Outline, column_of
from rowloom.generators.related.parts import Part
from rowloom.generators.related.placeholders import Placeholders
from rowloom.generators.related.siblings import Siblings
from rowloom.generators.related.timeline import Timeline, Window
from rowloom.tables.arrays import Ints
from rowloom.tables.related.database import Database, Far
from rowloom.tables.related.graph import Edge
from rowloom.tables.related.keys import NULL, repeats, take
from rowloom.tables.related.moments import seconds
from rowloom.tables.rules import clock
from rowloom.tables.schema import Name
from rowloom.tables.storage import stored

NEXT = "time of the next row"
CALENDAR = ("weekday", "hour", "month", "day", "days left")
ADJUSTMENTS = 8
SURPLUSES = (1, 2, 8)
"""Where a learnt key repeats, a table without an owner is drawn again with this many times the rows."""


@stored("late-link")
@dataclass(frozen=True, eq=False)
class LateLink:
    link: Link
    is_tree: bool
    has_one_root: bool


@dataclass
class Scene:
    """One table's rows, real or in the making, in the order of their families, and what is known of each so far."""

    database: Database
    outline: Outline
    context: tuple[Far, ...]

    @property
    def frame(self) -> pd.DataFrame:
        return self.database.frames[self.outline.table]

    @property
    def siblings(self) -> Siblings:
        owner = self.database.graph.owner(self.outline.table)
        return Siblings.of(self.database.targets(owner) if owner else np.full(len(self.frame), NULL))

    @property
    def choices(self) -> list[Edge]:
        """The keys into public tables, which are labels to the columns that follow them."""
        graph = self.database.graph
        return [edge for edge in graph.parents(self.outline.table) if edge.parent in graph.public]

    def window(self) -> Window:
        outline = self.outline
        floors, ceilings = (
            [self.database.fetch(outline.table, far) for far in fars] for fars in (outline.floors, outline.ceilings)
        )
        return Window.of(floors, ceilings, len(self.frame))

    def columns(
        self, links: tuple[Edge, ...] = (), *, timed: bool = False, given: bool = False
    ) -> dict[str, pd.Series]:
        """What the owner and `links` lead to, and each row's place and time. With `given`, less what is in `known`."""
        outline, siblings = self.outline, self.siblings
        edges = (self.database.graph.owner(outline.table), *links)
        twice = [far for _, far in (*outline.copies, *outline.borrowed)] if given else []
        fars = [far for far in self.context if far.path[0] in edges and far not in twice]
        columns = siblings.context | {str(far): column_of(self.database, outline.table, far) for far in fars}
        if timed and outline.time is not None:
            times, (is_first, is_last) = seconds(self.frame[outline.time]), siblings.ends
            gaps = np.diff(times, prepend=np.nan, append=np.nan)
            parts = {
                "gap before": np.where(is_first, np.nan, gaps[:-1]),
                "gap after": np.where(is_last, np.nan, gaps[1:]),
            }
            parts |= {name: clock.part(name, times) for name in CALENDAR} | ({} if given else {"time": times})
            columns |= {name: pd.Series(values) for name, values in parts.items()}
        return columns

    def known(self) -> dict[Name, pd.Series]:
        """The columns that rules may bind the drawn ones to, besides the table's own keys and time."""
        outline = self.outline
        known = {name: self.database.fetch(outline.table, far) for name, far in (*outline.copies, *outline.borrowed)}
        for edge in self.choices:
            known[str(edge)] = pd.Series(self.database.targets(edge)).clip(NULL).astype(str).astype("category")
        if outline.time is not None:
            known[NEXT] = take(
                self.frame[outline.time], np.where(self.siblings.ends[1], NULL, np.arange(1, len(self.frame) + 1))
            )
        return known

    def keep(self, rows: Ints) -> None:
        self.database = self.database.with_rows(self.outline.table, rows)

    def drop_repeats(self) -> None:
        drawn = set(self.frame) - {each.column for each in self.outline.numberings}
        for key in (key for key in self.database.graph.uniques(self.outline.table) if set(key) <= drawn):
            if (is_repeat := repeats(self.frame, key)).any():
                self.keep(np.flatnonzero(~is_repeat))

    def put(self, columns: dict[Name, pd.Series]) -> None:
        kept = {name: series for name, series in self.frame.items() if name not in columns}
        self.database.frames[self.outline.table] = pd.DataFrame(kept | columns, index=self.frame.index)


@stored("member")
@dataclass(frozen=True, eq=False)
class Member:
    """`n_owned` rows have an owner and `n_strays` have none. Both count the whole source, and are rounded."""

    outline: Outline
    context: tuple[Far, ...]
    n_owned: int
    n_strays: int
    timeline: Timeline | None
    links: tuple[Link, ...]
    kinds: Conditional | None
    content: Conditional | Model | Placeholders
    late: tuple[LateLink, ...]

    def n_rows(self, scale: float) -> tuple[int, int]:
        """How many rows should have an owner at this scale, and how many none."""
        return rounded(self.n_owned * scale), rounded(self.n_strays * scale)

    def make(
        self, made: Database, scale: float, part: Part, room: range, seed: int, rng: np.random.Generator
    ) -> Database:
        """`made`, which has this table's parents, with this table too.

        Its identifiers are those of the first rows of `room`, in the whole table that `seed` stands for.
        """
        owner = made.graph.owner(self.outline.table)
        n_owned, n_strays = (len(part.share(n_rows)) for n_rows in self.n_rows(scale))
        n_strays = n_strays if owner else len(room)
        for surplus in SURPLUSES[: 1 if owner else None]:
            parents = _parents(made, owner, n_owned, rng) if owner else np.empty(0, np.int64)
            scene = self._scene(made, np.append(parents, np.full(n_strays * surplus, NULL)), rng)
            if len(scene.frame) >= n_strays:
                break
        # Only now that the rows are settled can keys count up without a gap.
        rows = room[: len(scene.frame)]
        scene.keep(np.arange(len(rows)))
        content = self.content if isinstance(self.content, Placeholders) else self.content.codec
        for each in content.replacements:
            scene.put({each.name: part.identifiers(each, rows, seed, rng).mask(scene.frame[each.name].isna())})
        scene.drop_repeats()
        scene.put({each.column: pd.Series(each.values(scene.frame)) for each in self.outline.numberings})
        if owner and owner.is_flipped:
            write_key(
                scene.database, Edge(owner.key), _inverse(scene.database.targets(owner), len(made.frames[owner.parent]))
            )
        return scene.database

    def _scene(self, made: Database, parents: Ints, rng: np.random.Generator) -> Scene:
        table, graph = self.outline.table, made.graph
        scene = Scene(Database(graph, dict(made.frames), dict(made.known)), self.outline, self.context)
        owner = graph.owner(table)
        scene.database.frames[table] = pd.DataFrame(index=range(len(parents)))
        if owner:
            write_key(scene.database, owner, parents)
        if self.timeline:
            times = self.timeline.sample(scene.window(), scene.columns(), scene.siblings, rng)
            scene.put({self.timeline.codec.name: times})
        self._link(scene, rng)
        scene.put(scene.known())
        columns = scene.columns(tuple(link.edge for link in self.links), timed=True, given=True)
        if isinstance(self.content, Conditional):
            content = self.content.sample(scene.frame, columns, scene.siblings, rng)
        elif isinstance(self.content, Model):
            content = self.content.sample(len(scene.frame), int(rng.integers(2**63)))
        else:
            content = self.content.sample(len(scene.frame), rng)
        scene.put(dict(content.items()))
        scene.drop_repeats()
        return scene

    def _link(self, scene: Scene, rng: np.random.Generator) -> None:
        """A row that needs a parent, and that none suits, is dropped."""
        kinds = pd.DataFrame(index=scene.frame.index)
        if self.kinds:
            kinds = self.kinds.sample(scene.frame, scene.columns(timed=True), scene.siblings, rng)
        for link in self.links:
            drawn = None if isinstance(link.method, Nearest) else kinds.get(str(link.edge))
            targets = pointing.point(scene.database, link, drawn, scene.siblings, self.outline.time, rng)
            write_key(scene.database, link.edge, targets)
            if not link.is_nullable and len(kept := np.flatnonzero(targets >= 0)) < len(targets):
                scene.keep(kept)
                kinds = kinds.iloc[kept]


def write_key(made: Database, edge: Edge, targets: Ints) -> None:
    """Point the rows at `targets`. A column that another key or the time has set stays so in null rows."""
    frame, parents = made.frames[edge.child].copy(deep=False), made.frames[edge.parent]
    for name, theirs in zip(edge.columns, edge.key.to, strict=False):
        values = take(parents[theirs], targets)
        frame[name] = frame[name].mask(targets >= 0, values) if name in frame and (targets < 0).any() else values
    made.frames[edge.child], made.known[edge] = frame, targets


def rounded(n_rows: float) -> int:
    """To three significant digits: an exact size would tell when one person joins."""
    return round(float(f"{n_rows:.3g}"))


def _parents(made: Database, owner: Edge, n_rows: int, rng: np.random.Generator) -> Ints:
    """The owner of each row. Families of several grow or shrink towards `n_rows` in all, within the sizes drawn."""
    counts = made.frames[owner.parent][count_name(owner)].to_numpy(np.int64, copy=True).clip(0)
    if owner.is_flipped:
        counts[:] = 1
    if (is_large := counts > 1).any():
        least, most = counts[is_large].min(), counts.max()
        for _ in range(ADJUSTMENTS):
            lacking = n_rows - int(counts.sum())
            weights = counts * is_large * (counts < most if lacking > 0 else counts > least)
            if lacking and weights.any():
                changed = counts + np.sign(lacking) * rng.multinomial(abs(lacking), weights / weights.sum())
                counts = np.where(is_large, changed.clip(least, most), counts)
    return np.repeat(np.arange(len(counts)), counts)


def _inverse(targets: Ints, n_parents: int) -> Ints:
    rows = np.full(n_parents, NULL)
    rows[targets] = np.arange(len(targets))
    return rows
