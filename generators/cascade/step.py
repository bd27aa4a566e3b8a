"""One column's step of the cascade, and how rows go through it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rowloom.generators import views
from rowloom.generators.cascade.hints import Discriminant, node_features
from rowloom.generators.cascade.ladder import STRATA, Ladder, Nodes, descend
from rowloom.generators.marginal import Marginal
from rowloom.generators.trees import Bins, Margins, Trees
from rowloom.generators.views import View
from rowloom.tables.crowds import Floats, Ints
from rowloom.tables.storage import stored

NODE_BINS = 64


@stored("cascade-level")
@dataclass(frozen=True, eq=False)
class Level:
    """The log-odds of going right are the node's own, plus `trust` times the discriminant, plus the trees."""

    trust: float
    trees: Trees


@stored("cascade-step")
@dataclass(frozen=True, eq=False)
class Step:
    """How one column follows from the earlier ones in `context`.

    Its states are its marginal's cells, then one for each of `copies`: "equal to that earlier column".
    `guesses` weigh the earlier `numbers`. Below the last of `levels`, the nodes' own odds decide.
    """

    column: int
    context: Ints
    copies: Ints
    numbers: Ints
    guesses: Floats
    ladder: Ladder
    discriminant: Discriminant
    levels: tuple[Level, ...]


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows being filled in, as (n_columns, n_rows): their values, and the cells that those lie in."""

    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    values: Floats
    cells: Ints

    @classmethod
    def blank(cls, marginals: tuple[Marginal, ...], views: tuple[View, ...], n_rows: int) -> Self:
        shape = (len(marginals), n_rows)
        return cls(marginals, views, np.zeros(shape), np.zeros(shape, np.int64))

    def take(self, rows: Ints) -> Self:
        return replace(self, values=self.values.take(rows, axis=1), cells=self.cells.take(rows, axis=1))


def states(sheet: Sheet, column: int, copies: Ints) -> Ints:
    """The state of each row's value in `column`."""
    marginal, found = sheet.marginals[column], sheet.cells[column].copy()
    for state, source in reversed(list(enumerate(copies, len(marginal)))):
        found[is_copy(sheet, column, source)] = state
    return found


def is_copy(sheet: Sheet, column: int, source: int, shift: int = 0) -> np.ndarray:
    """Which rows hold the same value in both columns, where that is not simply a very common one."""
    marginal = sheet.marginals[column]
    is_unusual = (marginal.low < marginal.high) | (marginal.counts < 0.01 * marginal.counts.sum())
    gap = np.abs(sheet.values[column] - np.roll(sheet.values[source], shift))
    return np.asarray((gap <= 1e-3 * marginal.spacing) & is_unusual[sheet.cells[column]])


class Walk:
    """Rows on their way down one step's ladder. `rows` are those in play; some of them may have arrived."""

    def __init__(self, step: Step, sheet: Sheet) -> None:
        n_rows = sheet.cells.shape[1]
        self.step, self.rows, self.depth = step, np.arange(n_rows), 0
        self.nodes: Nodes = np.full(n_rows, step.ladder.root, np.int32)
        self.arrived, self.order = self.nodes.copy(), np.empty(0, np.int64)
        context = [sheet.views[c] for c in step.context], [sheet.cells[c] for c in step.context]
        self.bins: Bins = views.features(*context, n_rows, spare=2 + len(step.guesses))
        self.scores = step.discriminant.project(*context, n_rows)
        self.guessed = np.empty((len(step.guesses), n_rows), np.int64)
        for out, weights in zip(self.guessed, step.guesses, strict=True):
            guess = sum(w * np.nan_to_num(sheet.values[c]) for w, c in zip(weights, step.numbers, strict=False) if w)
            out[:] = np.searchsorted(sheet.marginals[step.column].borders, guess + weights[-1])

    def depths(self, slack: float = 0.4) -> Iterator[int]:
        """Each depth that a row is at. Arrived rows are set aside once they are over the share `slack`."""
        for self.depth in range(len(self.step.ladder.levels) - 1):
            n_going = np.count_nonzero(self.nodes >= 0)
            if not n_going:
                break
            if n_going < (1 - slack) * len(self.nodes):
                self._set_aside()
            yield self.depth
        self.arrived[self.rows] = self.nodes

    def hints(self) -> Margins:
        """The discriminant of each row, after bringing `bins` up to date for its node."""
        ladder = self.step.ladder
        first, stop = ladder.levels[self.depth : self.depth + 2]
        cuts, stride = ladder.states[ladder.spans[:, 1]], -((first - stop) // NODE_BINS)
        out = self.bins[-2 - len(self.guessed) :]
        return node_features(
            self.nodes, first, stride, cuts, self.step.discriminant.planes, self.scores, self.guessed, out
        )

    def margins(self) -> Margins:
        margins = self.step.ladder.odds.take(self.nodes, mode="clip")
        if self.depth < len(self.step.levels):
            level = self.step.levels[self.depth]
            margins += np.float32(level.trust) * self.hints()
            level.trees.add(self.bins, margins)
        return margins

    def goes_right(self, positions: Ints) -> np.ndarray:
        """Which way each row must go to reach the leaf at its position."""
        return np.asarray(positions[self.rows] >= self.step.ladder.spans[:, 1].take(self.nodes, mode="clip"))

    def move(self, right: np.ndarray) -> None:
        children = self.step.ladder.children.take(2 * self.nodes + right, mode="clip")
        self.nodes = np.where(self.nodes < 0, self.nodes, children)

    def sample(self, chances: Margins, rng: np.random.Generator) -> None:
        """Move each row right with its chance."""
        if len(self.order) != len(self.nodes):
            self.order = rng.permutation(len(self.nodes))
        ladder, first = self.step.ladder, self.step.ladder.levels[self.depth]
        phases = rng.random((ladder.levels[self.depth + 1] - first, STRATA))
        descend(self.nodes, self.order, chances, ladder.children, first, phases)

    def _set_aside(self) -> None:
        self.arrived[self.rows] = self.nodes
        going = np.flatnonzero(self.nodes >= 0)
        self.rows, self.nodes, self.scores = self.rows[going], self.nodes[going], self.scores.take(going, axis=0)
        self.bins, self.guessed = self.bins.take(going, axis=1), self.guessed.take(going, axis=1)


def chance(margins: np.ndarray) -> Margins:
    return np.asarray(0.5 + 0.5 * np.tanh(margins / 2), np.float32)


def fill(sheet: Sheet, step: Step, states: np.ndarray, rng: np.random.Generator) -> None:
    """Give each row a value in its state."""
    marginal, values, cells = sheet.marginals[step.column], sheet.values[step.column], sheet.cells[step.column]
    cells[:] = np.minimum(states, len(marginal) - 1)
    values[:] = marginal.low[cells]
    if (marginal.low < marginal.high).any():
        values[:] = marginal.spread(values, marginal.high[cells], rng.random(len(cells)))
    for state, source in enumerate(step.copies, len(marginal)):
        rows = np.flatnonzero(states == state)
        copied = np.clip(sheet.values[source, rows], marginal.low[0], marginal.high[marginal.n_known - 1])
        values[rows] = copied if marginal.n_known < len(marginal) else np.where(np.isnan(copied), values[rows], copied)
        cells[rows] = marginal.locate(values[rows])
