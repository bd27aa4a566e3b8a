"""What decides each column of a related table, settled from its real rows before anything is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd

from rowloom.generators.related import numbering
from rowloom.generators.related.links import count_name
from rowloom.generators.related.numbering import Numbering
from rowloom.generators.related.siblings import Siblings
from rowloom.generators.related.ties import Ties, Total
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import comparable
from rowloom.tables.crowds import headcount
from rowloom.tables.related.database import Database, Far
from rowloom.tables.related.graph import Edge
from rowloom.tables.related.keys import take
from rowloom.tables.related.moments import is_moment, seconds
from rowloom.tables.rules.language import Comparison, Ref, Rule
from rowloom.tables.schema import CROWD, Kind, Name
from rowloom.tables.storage import stored

MAX_CONTEXT = 24
"""Columns of the owner and its parents. Each link adds half as many."""
FAR_OFF = 20
"""Dates that span this many times their middle half hold stand-ins, such as the year 9999, and are no timeline."""


@stored("outline")
@dataclass(frozen=True, eq=False)
class Outline:
    """Keys, `copies` and `numberings` are set, and the other columns drawn. `time` orders a parent's children.

    `floors` and `ceilings` are the owner's dates that bound it. `rules` reach into `borrowed` columns and `totals`.
    """

    table: str
    copies: tuple[tuple[Name, Far], ...]
    borrowed: tuple[tuple[Name, Far], ...]
    totals: tuple[Total, ...]
    rules: tuple[Rule, ...]
    apart: tuple[tuple[Name, ...], ...]
    numberings: tuple[Numbering, ...]
    time: Name | None
    floors: tuple[Far, ...]
    ceilings: tuple[Far, ...]

    @classmethod
    def of(cls, real: Database, table: str, people: Ints) -> Self:
        owner, taken = real.graph.owner(table), real.graph.key_columns(table)
        numberings = tuple(numbering.find(real, table, taken))
        ties = Ties.of(real, table, [*taken, *(each.column for each in numberings)])
        time = next(_timelines(real, owner, ties, numberings, people), None) if owner else None
        floors, ceilings = [], []
        for name, far in (*ties.borrowed.items(), *ties.copies.items()):
            if time is not None and far.path[0] == owner and is_moment(dates := real.fetch(table, far)):
                gaps = seconds(real.frames[table][time]) - seconds(dates)
                said = [(rule.left, rule.right) for rule in ties.rules if isinstance(rule, Comparison)]
                floors += [far] * ((Ref(name), Ref(time)) in said or not (gaps < 0).any())
                ceilings += [far] * ((Ref(time), Ref(name)) in said or not (gaps > 0).any())
        copies, borrowed, apart = (
            tuple(ties.copies.items()),
            tuple(ties.borrowed.items()),
            tuple(map(tuple, ties.apart)),
        )
        parts = tuple(ties.totals), tuple(ties.rules), apart, numberings
        return cls(table, copies, borrowed, *parts, time, tuple(floors), tuple(ceilings))

    def order(self, real: Database) -> Ints:
        """The rows by owner, and then by number, time and key."""
        frame, owner = real.frames[self.table], real.graph.owner(self.table)
        names = [*(each.column for each in self.numberings), self.time, *real.graph.schema(self.table).key]
        columns = (comparable(frame[name]) for name in reversed(names) if name is not None and owner)
        keys = [pd.factorize(column, sort=True)[0] for column in columns]
        return np.lexsort((np.arange(len(frame)), *keys, *([real.targets(owner)] if owner else [])))


def context_of(real: Database, edge: Edge, outline: Outline) -> list[Far]:
    """The learnt columns of the parent along `edge`, and then of its own parents, if they can tell anything new."""
    fars: list[Far] = []
    for path in real.graph.paths(edge.child, [edge]):
        parent = path[-1].parent
        # A key into a large public table says less than that table's own columns do.
        long = {n for e in real.graph.parents(parent) if len(real.frames[e.parent]) > 500 for n in e.columns}
        fars += [
            Far(path, name)
            for name in real.frames[parent]
            if name not in long and (path, name) != ((edge,), count_name(edge))
        ]
    is_owner = edge == real.graph.owner(edge.child)
    copied = [] if is_owner else dict(outline.copies).values()
    learnt = (far for far in fars if real.kind(edge.child, far).is_learnt and far not in copied)
    varied = (far for far in learnt if comparable(real.frames[far.ref.table][far.column]).nunique(dropna=False) > 1)
    return list(islice(varied, MAX_CONTEXT if is_owner else MAX_CONTEXT // 2))


def column_of(database: Database, table: str, far: Far) -> pd.Series:
    """As `Database.fetch`, with labels as categories."""
    if database.kind(table, far) is not Kind.LABEL:
        return database.fetch(table, far)
    return take(database.frames[far.path[-1].parent][far.column].astype("category"), database.reach(table, far.path))


def _timelines(
    real: Database, owner: Edge, ties: Ties, numberings: tuple[Numbering, ...], people: Ints
) -> Iterator[Name]:
    """The dates that could order a parent's children, the earliest first."""
    table, targets = owner.child, real.targets(owner)
    frame, schema = real.frames[table], real.graph.schema(table)
    if headcount(people[(targets >= 0) & pd.Series(targets).duplicated().to_numpy()]) < CROWD:
        return
    bound = {ref.column for rule in ties.rules if not _is_bound(rule, ties, owner) for ref in rule.refs}
    bound |= {
        *owner.columns,
        *ties.copies,
        *(n for edge in real.graph.late if edge.child == table for n in edge.columns),
    }
    names = [c.name for c in schema.columns if c.kind is Kind.DATE and c.name not in bound and is_moment(frame[c.name])]
    times = {name: seconds(frame[name]) for name in names if frame[name].notna().all()}
    order = np.lexsort((*(frame[each.column] for each in numberings), targets))
    follows = Siblings.of(targets[order]).positions[1:] > 0
    # A birthday may be the earliest of a row's dates, but an event lies nearer to the latest.
    latest = max((np.median(x) for x in times.values()), default=0)
    for name, x in sorted(times.items(), key=lambda pair: (latest - np.median(pair[1]) > 3e8, np.median(pair[1]))):
        is_plain = 0 < np.ptp(x) < FAR_OFF * np.ptp(np.quantile(x, [0.25, 0.75]))
        if is_plain and not (numberings and (np.diff(x[order])[follows] < 0).any()):
            yield name


def _is_bound(rule: Rule, ties: Ties, owner: Edge) -> bool:
    """Whether the rule is one that a timeline keeps: a column before or after one of the owner's."""
    is_plain = (
        isinstance(rule, Comparison)
        and rule.symbol == "<="
        and isinstance(rule.left, Ref)
        and isinstance(rule.right, Ref)
    )
    return is_plain and all(ties.borrowed[r.column].path[0] == owner for r in rule.refs if r.column in ties.borrowed)
