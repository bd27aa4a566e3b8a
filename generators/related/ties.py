"""Rules across tables, declared or found: copies of a parent's column, totals of children's, and comparisons."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables.arrays import Floats
from rowloom.tables.related.database import Database, Far
from rowloom.tables.related.graph import Edge, end
from rowloom.tables.related.keys import NULL, hashes, take
from rowloom.tables.related.moments import is_moment
from rowloom.tables.rules.language import Comparison, Expression, Operation, Ref, Rule, Sum, leaves
from rowloom.tables.schema import CROWD, Kind, Name
from rowloom.tables.storage import stored

PROBE_ROWS = 200
MAX_FACTORS = 8
MAX_DATES = 4


@stored("total")
@dataclass(frozen=True)
class Total:
    """`column` is the sum, over the children along `edge`, of the product of `factors`: with none, their number."""

    column: Name
    edge: Edge
    factors: tuple[Name, ...]
    is_null_if_none: bool = False

    def __str__(self) -> str:
        terms = " * ".join(str(Ref(name, self.edge.child)) for name in self.factors)
        return f"{Ref(self.column)} == " + (f"sum({terms})" if terms else f"count({self.edge.child})")

    def values(self, database: Database) -> Floats:
        children, targets = database.frames[self.edge.child], database.targets(self.edge)
        terms = np.prod([np.ones(len(children)), *(floats(children[name]) for name in self.factors)], axis=0)
        sums = np.bincount(
            targets[targets >= 0], np.nan_to_num(terms)[targets >= 0], len(database.frames[self.edge.parent])
        )
        return np.where((database.counts(self.edge) == 0) & self.is_null_if_none, np.nan, sums.round(9))


@dataclass
class Ties:
    """`copies` are the table's own columns and `borrowed` further ones, which its own `rules` may then name."""

    copies: dict[Name, Far] = field(default_factory=dict)
    borrowed: dict[Name, Far] = field(default_factory=dict)
    totals: list[Total] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    apart: list[set[Name]] = field(default_factory=list)

    @classmethod
    def of(cls, real: Database, table: str, taken: Collection[Name]) -> Self:
        """The columns `taken` are set by keys."""
        ties, schema = cls(), real.graph.schema(table)
        for rule in schema.outer_rules:
            ties._declare(real, table, rule)
        free = [name for name in schema.names if name not in (*taken, *ties.copies, *(t.column for t in ties.totals))]
        ties.copies |= dict(_copies(real, table, free))
        if schema.finds_rules:
            ties.totals += _totals(real, table, [name for name in free if name not in ties.copies])
        if schema.finds_rules and any(is_moment(real.frames[table][name]) for name in free):
            known = (*ties.copies.values(), *ties.borrowed.values())
            dates = [far for far in _dates(real, table) if far not in known][:MAX_DATES]
            ties.borrowed |= {ties._name(table, far): far for far in dates}
        return ties

    def _name(self, table: str, far: Far) -> str:
        name = f"{end(table, far.path)}.{far.column}"
        return name if self.borrowed.get(name, far) == far else str(far)

    def _declare(self, real: Database, table: str, rule: Rule) -> None:
        place = f"Table {table!r}, rule '{rule}'"
        match rule:
            case Comparison(Ref(a, ""), "!=", Ref(b, "")):
                if len({e.parent for e in real.graph.edges if e.child == table and e.columns in ((a,), (b,))}) != 1:
                    raise InputError(f"{place}: only two keys into the same table can be kept apart.")
                self.apart.append({a, b})
            case Comparison(Ref(own, ""), "==", Sum(ref)) | Comparison(Sum(ref), "==", Ref(own, "")):
                self.totals.append(total_of(real, table, own, ref, place))
            case Comparison(Ref(own, ""), "==", Ref() as ref) | Comparison(Ref() as ref, "==", Ref(own, "")):
                self.copies[own] = far_of(real, table, ref, place)
            case Comparison(left, symbol, right):
                if symbol != "==" and any(isinstance(leaf, Sum) for side in (left, right) for leaf in leaves(side)):
                    raise InputError(f"{place}: a sum() can only be part of an equality.")
                self.rules.append(
                    Comparison(self._local(real, table, left, place), symbol, self._local(real, table, right, place))
                )
            case _:
                self.rules.append(rule.renamed(lambda ref: self._borrow(real, table, ref, place)))

    def _local(self, real: Database, table: str, part: Expression, place: str) -> Expression:
        if isinstance(part, Operation):
            return Operation(part.symbol, *(self._local(real, table, side, place) for side in (part.left, part.right)))
        if isinstance(part, Sum):
            self.totals.append(total_of(real, table, str(part), part.ref, place))
            return Ref(str(part))
        return self._borrow(real, table, part, place) if isinstance(part, Ref) else part

    def _borrow(self, real: Database, table: str, ref: Ref, place: str) -> Ref:
        far = far_of(real, table, ref, place) if ref.table else Far((), ref.column)
        if not real.kind(table, far).is_learnt:
            raise InputError(f"{place}: {ref} is made anew, so no rule can bind it.")
        if ref.table:
            self.borrowed[name := self._name(table, far)] = far
            return Ref(name)
        return ref


def floats(series: pd.Series) -> Floats:
    return np.asarray(series.astype("Float64").to_numpy(np.float64, na_value=np.nan))


def far_of(real: Database, table: str, ref: Ref, place: str) -> Far:
    paths = [path for path in real.graph.paths(table) if path[-1].parent == ref.table]
    if not paths:
        raise InputError(
            f"{place}: no key leads from {table!r} to {ref.table!r}. "
            "Declare a rule in the table that refers to the other, or use sum() for a total of children."
        )
    if ref.column not in real.graph.schema(ref.table).names:
        raise InputError(f"{place}: table {ref.table!r} has no column {ref.column!r}.")
    return Far(paths[0], ref.column)


def total_of(real: Database, table: str, column: Name, ref: Ref, place: str) -> Total:
    edge = next((edge for edge in real.graph.parents(ref.table) if edge.parent == table), None)
    if edge is None or ref.column not in _numbers(real, ref.table):
        raise InputError(f"{place}: sum() takes a number of a table that refers to {table!r}, and {ref} is not one.")
    if column in real.frames[table] and column not in _numbers(real, table):
        raise InputError(f"{place}: column {column!r} holds no numbers.")
    return _with_nulls(real, Total(column, edge, (ref.column,)))


def _with_nulls(real: Database, total: Total) -> Total:
    frame, is_childless = real.frames[total.edge.parent], real.counts(total.edge) == 0
    is_null = total.column in frame and is_childless.any() and frame[total.column][is_childless].isna().all()
    return Total(total.column, total.edge, total.factors, bool(is_null))


def _numbers(real: Database, table: str) -> list[Name]:
    frame, held = (
        real.frames[table],
        {name for edge in real.graph.edges if edge.child == table for name in edge.columns},
    )
    names = [column.name for column in real.graph.schema(table).columns if column.kind is Kind.NUMBER]
    return [name for name in names if name not in held and pd.api.types.is_numeric_dtype(frame[name])]


def _totals(real: Database, table: str, free: Sequence[Name]) -> Iterator[Total]:
    wanted = {name: floats(real.frames[table][name]) for name in _numbers(real, table) if name in free}
    for edge in (edge for edge in (*real.graph.owners, *real.graph.links) if edge.parent == table and wanted):
        if np.count_nonzero(real.counts(edge) > 1) < CROWD:
            continue
        numbers = _numbers(real, edge.child)
        for factors in [(), *((name,) for name in numbers), *combinations(numbers[:MAX_FACTORS], 2)]:
            sums = Total("", edge, factors).values(real)
            for name, values in list(wanted.items()):
                is_equal = np.isclose(np.nan_to_num(values), sums, rtol=1e-9, atol=1e-6)
                if is_equal.all() and np.count_nonzero(~np.isclose(np.roll(sums, 1), sums)) >= CROWD:
                    del wanted[name]
                    yield _with_nulls(real, Total(name, edge, factors))


def _copies(real: Database, table: str, free: Sequence[Name]) -> Iterator[tuple[Name, Far]]:
    frame, left = real.frames[table], set(free)
    for path in real.graph.paths(table):
        parents, rows = real.frames[end(table, path)], real.reach(table, path)
        known, may_be_null = np.flatnonzero(rows >= 0), any(NULL in real.targets(edge) for edge in path)
        probe = known[:: len(known) // PROBE_ROWS + 1]
        near, far = frame.iloc[probe], parents.iloc[rows[probe]]
        theirs: dict[bytes, list[Name]] = {}
        for name in (name for name in real.graph.schema(end(table, path)).names if name in parents):
            theirs.setdefault(hashes(far, [name]).tobytes(), []).append(name)
        for name in [name for name in free if name in left]:
            for other in sorted(theirs.get(hashes(near, [name]).tobytes(), ()), key=lambda other: other != name):
                mine, copied = hashes(frame, [name])[known], hashes(parents, [other])[rows[known]]
                n_broken = np.count_nonzero(mine != np.random.default_rng(0).permutation(mine))
                is_whole = not may_be_null or take(frame[name], np.flatnonzero(rows < 0)).isna().all()
                if name in left and is_whole and n_broken >= (1 if other == name else CROWD) and (mine == copied).all():
                    left.remove(name)
                    yield name, Far(path, other)


def _dates(real: Database, table: str) -> Iterator[Far]:
    for path in real.graph.paths(table):
        parent = real.graph.schema(end(table, path))
        for column in parent.columns:
            series = real.frames[parent.name].get(column.name)
            if column.kind is Kind.DATE and series is not None and is_moment(series):
                yield Far(path, column.name)
