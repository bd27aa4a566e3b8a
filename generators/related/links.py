"""Foreign keys other than the owner's. A row draws the kind of parent that it points to, and is then given one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import entr

from rowloom.generators.related.follower import Columns
from rowloom.generators.related.scopes import Scope
from rowloom.generators.related.siblings import Siblings
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.cells import comparable
from rowloom.tables.crowds import headcount, holders
from rowloom.tables.labels import LabelCodec
from rowloom.tables.related.database import Database, Far
from rowloom.tables.related.graph import Edge, Path, is_people
from rowloom.tables.related.keys import NULL, ORPHAN
from rowloom.tables.related.moments import is_moment, seconds
from rowloom.tables.schema import CROWD, Kind, Name
from rowloom.tables.storage import stored

MAX_KINDS = 32
KIND_PEOPLE = 30
MAX_COMMON = 400
SORTED_BY = 3
NUMBER_BINS = 6
PROBE_ROWS = 5000
HABIT = 0.05
"""The share of rows, beyond chance, that makes a habit."""
ANY, ECHO, AGAIN = -2, -3, -4
"""Kinds besides NULL and the method's own."""


def count_name(edge: Edge) -> str:
    """The parent's column that says how many rows point to it along `edge`."""
    return f"rows of {edge}"


@stored("choice")
@dataclass(frozen=True, eq=False)
class Choice:
    """A key into a public table. A row that a crowd points to is a kind of its own, and like rows share the others."""

    kinds: Ints

    @classmethod
    def fit(cls, real: Database, edge: Edge, columns: Columns, people: Ints, secret: bytes) -> Self:
        targets, n_parents = real.targets(edge), len(real.frames[edge.parent])
        held = holders(targets[targets >= 0], people[targets >= 0], n_parents)
        common = LabelCodec.fit("row", pd.Series(targets, dtype="Int64"), people, crowd=CROWD, secret=secret).labels
        is_own = np.isin(np.arange(n_parents), common.dropna())
        is_own[np.argsort(-held, kind="stable")[MAX_COMMON:]] = False
        traits, rare = _traits(real, edge.parent), np.flatnonzero(~is_own)
        scores = [_information(trait[rare], held[rare] > 0) for trait in traits.values()]
        names = _most_telling(traits, np.add(scores, _relevance(traits, targets, columns)))
        rare = rare[np.lexsort((rare, *(traits[name][rare] for name in reversed(names))))]
        n_rare = np.clip(min(held[rare].sum() // KIND_PEOPLE, headcount(people) // 4), 1, MAX_KINDS)
        kinds = np.cumsum(is_own) - 1
        kinds[rare] = is_own.sum() + np.arange(len(rare)) * min(n_rare, len(rare)) // max(len(rare), 1)
        return cls(kinds)

    def kinds_of(self, real: Database, edge: Edge, rng: np.random.Generator) -> Ints:
        return self.kinds

    def draw(self, made: Database, edge: Edge, kinds: Ints, rng: np.random.Generator) -> Ints:
        return assign(kinds, self.kinds, np.ones(len(self.kinds)), rng.random(len(self.kinds)), rng.random(len(kinds)))


@stored("match")
@dataclass(frozen=True, eq=False)
class Match:
    """Parents are sorted by their columns `sorted_by`, and cut into `n_kinds` that get as many links each.

    Each takes links in step with the number that it drew. Those numbers are clipped, which for things would hide what
    crowds do, so `peaks` has the shares of the most popular.
    """

    scope: Scope
    sorted_by: tuple[Name, ...]
    n_kinds: int
    peaks: Floats

    @classmethod
    def fit(cls, real: Database, edge: Edge, scope: Scope, columns: Columns, people: Ints) -> Self:
        targets, traits = real.targets(edge), _traits(real, edge.parent)
        names = () if scope.is_decisive else _most_telling(traits, _relevance(traits, targets, columns))
        n_kinds = int(np.clip(headcount(people) // KIND_PEOPLE, 1, MAX_KINDS)) if names else 1
        known, n_parents = targets >= 0, len(real.frames[edge.parent])
        shares = np.bincount(targets[known], minlength=n_parents) / max(known.sum(), 1)
        top = np.argsort(-shares, kind="stable")[: 2 * CROWD]
        top = top[np.logical_and.accumulate(holders(targets[known], people[known], n_parents)[top] >= CROWD)]
        is_private = is_people(real.graph.schema(real.graph.root(edge.parent)))
        return cls(scope, names, n_kinds, np.array([float(f"{share:.2g}") for share in shares[top] if not is_private]))

    def kinds_of(self, real: Database, edge: Edge, rng: np.random.Generator) -> Ints:
        order, weights = np.argsort(self._ranks(real, edge, rng)), self.weights(real, edge)
        kinds = np.empty(len(order), np.int64)
        kinds[order] = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum() * self.n_kinds
        return kinds

    def draw(self, made: Database, edge: Edge, kinds: Ints, rng: np.random.Generator) -> Ints:
        own, theirs = self.scope.groups(made, edge)
        own = np.where(kinds < 0, NULL, own)
        places = pd.Series(kinds + rng.random(len(kinds))).groupby(own)
        fractions = (places.rank() - rng.random(own.max(initial=0) + 2)[own]) / places.transform("size")
        return assign(own, theirs, self.weights(made, edge), self._ranks(made, edge, rng), fractions.to_numpy())

    def weights(self, database: Database, edge: Edge) -> Floats:
        parents = database.frames[edge.parent]
        weights = parents.get(count_name(edge), pd.Series(np.ones(len(parents)))).to_numpy(np.float64) + 1e-6
        top = np.argsort(-weights, kind="stable")[: len(self.peaks)]
        weights[top] = 0
        weights *= max(1 - self.peaks.sum(), 1e-6) / max(weights.sum(), 1e-300)
        weights[top] = self.peaks[: len(top)]
        return weights

    def _ranks(self, database: Database, edge: Edge, rng: np.random.Generator) -> Ints:
        parents = database.frames[edge.parent]
        keys = [_coarse(parents[n], database.kind(edge.parent, Far((), n)) is Kind.LABEL) for n in self.sorted_by]
        return np.argsort(np.lexsort((rng.random(len(parents)), *reversed(keys))))


@stored("nearest")
@dataclass(frozen=True)
class Nearest:
    """A key that holds the row's own time, as a flight's does to the weather of its hour."""

    scope: Scope
    time: Name

    def draw(self, made: Database, edge: Edge) -> Ints:
        own, theirs = self.scope.groups(made, edge)
        moments = (
            made.frames[edge.child][self.time],
            made.frames[edge.parent][edge.key.to[edge.columns.index(self.time)]],
        )
        rows, parents = (
            pd.DataFrame({"time": seconds(times), "group": groups})
            .rename_axis(side)
            .reset_index()
            .dropna()
            .sort_values("time")
            for side, times, groups in zip(("row", "parent"), moments, (own, theirs), strict=True)
        )
        found = pd.merge_asof(rows, parents[parents["group"] >= 0], on="time", by="group", direction="nearest")
        return found.sort_values("row")["parent"].fillna(NULL).to_numpy(np.int64)


@stored("link")
@dataclass(frozen=True, eq=False)
class Link:
    """No row comes before its parent's dates `floors`, nor points to the same parent as one of the edges `apart`.

    Many rows point to the parent that the path `echo` leads to, and with `recurs` to their previous sibling's.
    """

    edge: Edge
    method: Choice | Match | Nearest
    is_nullable: bool
    floors: tuple[Name, ...] = ()
    apart: tuple[Edge, ...] = ()
    echo: Path = ()
    recurs: bool = False

    def kinds(self, real: Database, siblings: Siblings, rng: np.random.Generator) -> pd.Series:
        """What the generator learns in place of the key. It is null where the key is an orphan that cannot be."""
        assert not isinstance(self.method, Nearest)
        targets = real.targets(self.edge)
        kinds = np.append(self.method.kinds_of(real, self.edge, rng), NULL)[np.maximum(targets, NULL)]
        if self.recurs:
            kinds[(targets >= 0) & (targets == _previous(targets, siblings))] = AGAIN
        if self.echo:
            kinds[(targets >= 0) & (targets == real.reach(self.edge.child, self.echo))] = ECHO
        return pd.Series(kinds, dtype="Int64").mask((targets == ORPHAN) & (not self.is_nullable))

    def with_habits(self, real: Database, drawn: Sequence[Edge], siblings: Siblings) -> Self:
        """`drawn` are the row's edges that are known before this one."""
        if isinstance(self.method, Nearest) or (isinstance(self.method, Match) and self.method.scope.is_decisive):
            return self
        targets, table = real.targets(self.edge), self.edge.child

        def excess(others: Ints) -> float:
            shuffled = np.random.default_rng(0).permutation(others)
            return float(np.mean((targets >= 0) * (1.0 * (targets == others) - (targets == shuffled))))

        paths = [path for path in real.graph.paths(table, drawn) if path[-1].parent == self.edge.parent]
        share, echo = max(((excess(real.reach(table, p)), p) for p in paths), key=itemgetter(0), default=(0, ()))
        recurs = isinstance(self.method, Match) and excess(_previous(targets, siblings)) > HABIT
        return replace(self, echo=echo if share > HABIT else (), recurs=recurs)

    def with_floors(self, real: Database, time: Name | None) -> Self:
        if time is None or isinstance(self.method, Nearest):
            return self
        times, floors = seconds(real.frames[self.edge.child][time]), []
        for name in (name for name, series in real.frames[self.edge.parent].items() if is_moment(series)):
            dates = seconds(real.fetch(self.edge.child, Far((self.edge,), name)))
            if not (dates > times).any() and (np.roll(dates, len(dates) // 2) > times).sum() >= CROWD:
                floors.append(name)
        return replace(self, floors=tuple(floors))


def assign(groups: Ints, parent_groups: Ints, weights: Floats, ranks: Ints | Floats, fractions: Floats) -> Ints:
    """For each row, the parent of its group that lies at its fraction of their weight, or NULL if there is none."""
    order = np.lexsort((ranks, parent_groups))
    order = order[parent_groups[order] >= 0]
    if not len(order):
        return np.full(len(groups), NULL)
    first, stop = (np.searchsorted(parent_groups[order], groups, side) for side in ("left", "right"))
    # Each group weighs 1, so that a light one is not lost in the rounding of the running total.
    sums = np.bincount(parent_groups[order], weights[order])
    total = np.append(0, np.cumsum(weights[order] / sums[parent_groups[order]]))
    places = np.searchsorted(total, total[first] + fractions, "right") - 1
    return np.where(first < stop, order[np.clip(places, first, stop - 1).clip(0, len(order) - 1)], NULL)


def _previous(targets: Ints, siblings: Siblings) -> Ints:
    return np.where(siblings.positions > 0, np.roll(targets, 1), NULL)


def _traits(database: Database, table: str) -> dict[Name, Ints]:
    frame, kinds = (
        database.frames[table],
        {name: database.kind(table, Far((), name)) for name in database.frames[table]},
    )
    return {name: _coarse(frame[name], kind is Kind.LABEL) for name, kind in kinds.items() if kind.is_learnt}


def _coarse(series: pd.Series, is_label: bool) -> Ints:
    """Codes in an order that real and synthetic rows share: labels by their text, and numbers by their quantile."""
    if is_label:
        return pd.factorize(comparable(series).astype(str), sort=True)[0] + 1
    ranks = pd.factorize(series, sort=True)[0] + 1
    return (np.cumsum(np.bincount(ranks)) - np.bincount(ranks))[ranks] * NUMBER_BINS // max(len(ranks), 1)


def _relevance(traits: Mapping[Name, Ints], targets: Ints, columns: Columns) -> list[float]:
    """How much each of the parent's traits says about the most closely related of the rows' `columns`."""
    rows = np.flatnonzero(targets >= 0)
    rows = rows[:: len(rows) // PROBE_ROWS + 1]
    known = [_coarse(series.iloc[rows], series.dtype == "category") for series in columns.values()]
    return [max((_information(trait[targets[rows]], each) for each in known), default=0) for trait in traits.values()]


def _information(a: Ints, b: np.ndarray) -> float:
    """Mutual information, less twice what chance alone gives."""
    counts = [np.unique(codes, return_counts=True)[1] for codes in (a, b, a * (b.max(initial=0) + 1) + b)]
    first, second, joint = (entr(each / len(a)).sum() - (1 - len(each)) / max(len(a), 1) for each in counts)
    return float(first + second - joint)


def _most_telling(traits: Mapping[Name, Ints], scores: Floats | list[float]) -> tuple[Name, ...]:
    ranked = sorted(zip(scores, range(len(traits)), traits, strict=True), reverse=True)
    return tuple(name for score, _, name in ranked[:SORTED_BY] if score > 0.002)
