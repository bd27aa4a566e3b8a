"""One column's step of the cascade, and how rows go through it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rowloom.generators import balance, views
from rowloom.generators.boosting import chance, surprise
from rowloom.generators.cascade import heads
from rowloom.generators.cascade.heads import kernel
from rowloom.generators.cascade.ladder import Ladder, Nodes
from rowloom.generators.cascade.network import Inputs, Network
from rowloom.generators.cascade.sheet import GAP, Sheet
from rowloom.generators.trees import Bins, Margins, Trees
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

NODE_BINS = 64
HINT_BINS = 48
BALANCED_DEPTH = 5
BALANCED_COLUMNS = 6
FEW_LABELS = 4


@stored("cascade-pairs")
@dataclass(frozen=True, eq=False)
class Pairs:
    """A correction for each node of one level, with each label, spike or range of the earlier `column`."""

    column: int
    corrections: np.ndarray


@stored("cascade-level")
@dataclass(frozen=True, eq=False)
class Level:
    """The log-odds of going right: the node's own, `trust` times the network's hint, the pairs, and the trees."""

    trust: float
    pairs: tuple[Pairs, ...]
    trees: Trees


@stored("cascade-step")
@dataclass(frozen=True, eq=False)
class Step:
    """How one column follows from the earlier ones in `context`, and from the gap within each pair of `links`.

    Its states are its marginal's cells, then one for each of `copies`: "equal to that earlier column".
    `guesses` weigh the earlier `numbers`. Below the last of `levels`, the nodes' own odds decide.
    """

    column: int
    context: Ints
    links: Ints
    copies: Ints
    numbers: Ints
    guesses: Floats
    ladder: Ladder
    network: Network | None = None
    levels: tuple[Level, ...] = ()


class Walk:
    """Rows on their way down one step's ladder. `rows` are those in play; some of them may have arrived."""

    def __init__(self, step: Step, sheet: Sheet) -> None:
        n_rows = sheet.cells.shape[1]
        self.step, self.sheet, self.rows, self.depth = step, sheet, np.arange(n_rows), 0
        self.nodes: Nodes = np.full(n_rows, step.ladder.root, np.int32)
        self.arrived = self.nodes.copy()
        self.views = [sheet.views[c] for c in step.context] + [GAP] * len(step.links)
        self.cells = [sheet.cells[c] for c in step.context] + [sheet.gaps(*link) for link in step.links]
        self.bins: Bins = views.features(self.views, self.cells, n_rows, spare=2 + len(step.guesses))
        self.guessed = np.empty((len(step.guesses), n_rows), np.int64)
        for out, (*weights, offset) in zip(self.guessed, step.guesses, strict=True):
            terms = (w * np.nan_to_num(sheet.values[c]) for w, c in zip(weights, step.numbers, strict=True) if w)
            out[:] = np.searchsorted(sheet.marginals[step.column].borders, sum(terms, offset))
        self.outputs = step.network.outputs(self.inputs()) if step.network else np.empty((0, n_rows), np.float32)

    def inputs(self) -> Inputs:
        """What the network reads: the context, and the cells of this column that the guesses point to."""
        own = [self.sheet.views[self.step.column]] * len(self.guessed)
        return Inputs.of(self.views + own, [*self.cells, *self.guessed])

    def depths(self, slack: float = 0.3) -> Iterator[int]:
        """Each depth that a row is at. Arrived rows are set aside once they are over the share `slack`."""
        for self.depth in range(len(self.step.ladder.levels) - 1):  # noqa: B020 (the methods read it)
            n_going = np.count_nonzero(self.nodes >= 0)
            if not n_going:
                break
            if n_going < (1 - slack) * len(self.nodes):
                self._set_aside()
            yield self.depth
        self.arrived[self.rows] = self.nodes

    def hints(self) -> Margins:
        """How far the network would move each row's log-odds. This also brings `bins` up to date for its node."""
        ladder = self.step.ladder
        first, stop = ladder.levels[self.depth : self.depth + 2]
        nodes, hints = np.maximum(self.nodes, np.int32(first)), np.zeros(len(self.nodes), np.float32)
        if self.step.network:
            hints = heads.log_odds(self.outputs, self.step.network.planes, ladder, nodes) - ladder.odds.take(nodes)
        stride, out = -((first - stop) // NODE_BINS), self.bins[-2 - len(self.guessed) :]
        _node_features(nodes, first, stride, ladder.states[ladder.cuts], hints, self.guessed, out)
        return hints.clip(-12, 12)

    def pairs(self, column: int) -> Ints:
        """Each row's place in a `Pairs` of this level; negative once it has arrived."""
        node = self.nodes - self.step.ladder.levels[self.depth]
        view = self.sheet.views[column]
        return node * view.n_knots + np.rint(view.knots).astype(np.int64)[self.sheet.cells[column, self.rows]]

    def margins(self) -> Margins:
        margins = self.step.ladder.odds.take(self.nodes, mode="clip")
        if self.depth < len(self.step.levels):
            level = self.step.levels[self.depth]
            margins += np.float32(level.trust) * self.hints()
            for pairs in level.pairs:
                margins += pairs.corrections.astype(np.float32).take(self.pairs(pairs.column), mode="clip")
            level.trees.add(self.bins, margins)
        return margins

    def goes_right(self, positions: Ints) -> np.ndarray:
        """Which way each row must go to reach the leaf at its position."""
        return positions[self.rows] >= self.step.ladder.cuts.take(self.nodes, mode="clip")

    def move(self, right: np.ndarray) -> None:
        children = self.step.ladder.children.take(2 * self.nodes + right, mode="clip")
        self.nodes = np.where(self.nodes < 0, self.nodes, children)

    def sample(self, chances: Margins, rng: np.random.Generator, n_balanced: int = 0) -> np.ndarray:
        """Move each row right with its chance, and say which went.

        Luck cancels out within each node, and within each node's rows that share a label or range of one of the
        `n_balanced` most closely related columns.
        """
        codes = np.empty((2 + n_balanced, len(self.nodes)), np.uint16)
        codes[0], codes[1] = np.maximum(self.nodes - self.step.ladder.levels[self.depth], 0), 0
        for view, cells, out in zip(self.views, self.cells, codes[2:], strict=False):
            view.groups.take(cells[self.rows], out=out, mode="clip")
        pairs = np.array([(0, code) for code in range(1, len(codes))])
        right = balance.decide(chances * (self.nodes >= 0), codes, pairs, rng)
        self.move(right)
        return right

    def push(self, margins: Margins, chances: Margins, log_weights: Floats, rng: np.random.Generator) -> np.ndarray:
        """Move rows by `chances` in place of the model's `margins`, weigh the difference, and say which went right."""
        nodes, right = self.nodes, self.sample(chances, rng)
        proposed = np.log(np.maximum(np.where(right, chances, 1 - chances), np.float32(1e-30)))
        log_weights[self.rows] += np.where(nodes >= 0, -surprise(margins, right) - proposed, 0)
        return right

    def finish(self, rng: np.random.Generator) -> None:
        """Draw the step's column for every row."""
        # Labels of few kinds are the usual targets, and a model trained on the sample would learn their noise.
        is_target = len(self.step.ladder.states) <= FEW_LABELS
        n_balanced = min(len(self.step.context), len(self.step.context) if is_target else BALANCED_COLUMNS)
        for depth in self.depths():
            self.sample(chance(self.margins()), rng, n_balanced * (depth < BALANCED_DEPTH))
        self.sheet.fill(self.step.column, self.step.copies, ~self.arrived, rng)

    def _set_aside(self) -> None:
        self.arrived[self.rows] = self.nodes
        going = np.flatnonzero(self.nodes >= 0)
        self.rows, self.nodes = self.rows[going], self.nodes[going]
        if self.depth < len(self.step.levels) or not self.step.levels:
            self.bins, self.guessed = self.bins.take(going, axis=1), self.guessed.take(going, axis=1)
            self.outputs = self.outputs.take(going, axis=1)


@kernel
def _node_features(nodes: Nodes, first: int, stride: int, cuts: Ints, hints: Margins, guessed: Ints, out: Bins) -> None:
    """Fill `out` with each row's node, its hint, and how far each guess lies from the node's cut."""
    half = np.float32(HINT_BINS / 2 - 0.01)
    for row in range(len(nodes)):
        out[0, row] = np.uint32(nodes[row] - first) // np.uint32(stride)
        out[1, row] = np.uint8(half + half * hints[row] / (abs(hints[row]) + np.float32(2)))
    for k in range(len(guessed)):
        for row in range(len(nodes)):
            distance = np.float32(guessed[k, row] - cuts[nodes[row]] + 0.5)
            out[2 + k, row] = np.uint8(half + half * distance / (abs(distance) + np.float32(16)))
