"""The binary tree over a column's states, down which a row goes left or right until one state is left."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rowloom.generators.trees import Margins
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

Nodes = NDArray[np.int32]
"""Where each row is: a node, or `~state` once it has arrived."""


@stored("ladder")
@dataclass(frozen=True, eq=False)
class Ladder:
    """`states` lists the leaves from left to right, and `spans[node]` is its (start, cut, stop) in that list.

    Nodes are numbered level by level, and those of level `i` start at `levels[i]`.
    The first `n_ordered` states are a number's cells, in order, and `counts` are the rows in each state.
    """

    states: Ints
    spans: Ints
    children: Nodes
    levels: Ints
    counts: Floats
    n_ordered: int

    @classmethod
    def grow(cls, counts: Floats, n_ordered: int, divide: Callable[[Ints], tuple[Ints, int]]) -> Self:
        """`divide` reorders a node's states and says how many go left. States that no row holds are left out."""
        states = np.flatnonzero(counts)
        spans: list[tuple[int, int, int]] = []
        children: list[int] = []
        pending, levels = [(0, len(states))] * (len(states) > 1), [0]
        for node, (start, stop) in enumerate(pending):
            if node == levels[-1]:
                levels.append(len(pending))
            n_left = 1
            if stop - start > 2:
                states[start:stop], n_left = divide(states[start:stop])
            spans.append((start, start + n_left, stop))
            for side in (start, start + n_left), (start + n_left, stop):
                is_leaf = side[1] - side[0] == 1
                children.append(~states[side[0]] if is_leaf else len(pending))
                pending += [] if is_leaf else [side]
        shaped = np.array(spans, np.int64).reshape(-1, 3), np.array(children, np.int32).reshape(-1, 2)
        return cls(states, *shaped, np.array(levels), counts, n_ordered)

    @property
    def root(self) -> int:
        return 0 if len(self.spans) else ~int(self.states[0])

    @cached_property
    def positions(self) -> Ints:
        """Each state's place among the leaves. One that was left out takes the place of the state before it."""
        held = np.flatnonzero(self.counts)
        nearest = np.maximum(np.searchsorted(held, np.arange(len(self.counts)), "right") - 1, 0)
        return np.argsort(self.states)[nearest]

    @cached_property
    def odds(self) -> Margins:
        """Each node's log-odds of going right, knowing nothing else."""
        left, right = self.sums(self.counts)
        return np.log(right / left).astype(np.float32)

    @cached_property
    def cuts(self) -> Ints:
        return np.ascontiguousarray(self.spans[:, 1])

    @cached_property
    def edges(self) -> Singles:
        """(3, n_nodes): each node's start, cut and stop as normal scores. All 0 where its states have no order."""
        is_ordered = self.states < self.n_ordered
        total = np.append(0, np.cumsum(self.counts[self.states] * is_ordered))
        scores = np.clip(ndtri(total / max(total[-1], 1)), -1e3, 1e3)[self.spans.T]
        return np.ascontiguousarray(np.where(is_ordered[self.spans[:, 2] - 1], scores, 0), np.float32)

    @cached_property
    def unordered_odds(self) -> Margins:
        """`odds`, but 0 where the node has edges, since those carry them."""
        return np.where(self.edges[0] < self.edges[2], np.float32(0), self.odds)

    def sums(self, per_state: Floats) -> tuple[Floats, Floats]:
        """The sum of `per_state` under each node's left side and under its right side."""
        total = np.cumsum(np.insert(per_state[self.states], 0, 0, axis=0), axis=0)[self.spans]
        return total[:, 1] - total[:, 0], total[:, 2] - total[:, 1]

    def tilt(self, shares: Floats) -> Floats:
        """What to add to each node's log-odds so that it reaches only the given share of each state."""
        (left, right), (any_left, any_right) = self.sums(self.counts * shares), self.sums((shares > 0) * 1.0)
        tilt = np.log(np.maximum(right, 1e-12) / np.maximum(left, 1e-12)) - self.odds
        return np.select([any_left == 0, any_right == 0], [np.inf, -np.inf], tilt)


def balanced(weights: Floats) -> int:
    """How many of `weights` to put on the left so that the sides weigh most nearly the same."""
    total = np.cumsum(weights)
    return int(np.argmin(np.abs(total[:-1] - total[-1] / 2))) + 1
