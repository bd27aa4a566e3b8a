"""Boosted trees over byte-sized features, flattened into a program that the CPU runs on many rows at once.

Walking a tree row by row is slow, because each step waits for the last. Here a tree is a list of moves instead:
"rows in leaf `source` whose `feature` lies in [`low`, `low` + `width`] go to leaf `target`". A move is the same
few byte operations for every row, so the compiler does 32 rows an instruction.
"""

import itertools
import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from rowloom.tables.storage import stored

Bins = NDArray[np.uint8]
"""Features as (n_features, n_rows) bytes."""
Margins = NDArray[np.float32]

BLOCK = 2048
"""Rows whose features and leaves stay in the first caches while all trees pass over them."""


@stored("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """`moves` has rows of (feature, low, width, source, target). `ends[t]` is where tree t's moves and leaves end."""

    moves: NDArray[np.uint16]
    leaves: Margins
    ends: NDArray[np.int64]

    @classmethod
    def from_xgboost(cls, model: bytes | bytearray) -> Self:
        """From XGBoost's JSON, for trees of at most 256 leaves that were grown on whole numbers from 0 to 255."""
        moves: list[tuple[int, ...]] = []
        leaves: list[float] = []
        ends = []
        for tree in json.loads(model)["learner"]["gradient_booster"]["model"]["trees"]:
            _flatten(tree, moves, leaves)
            ends.append((len(moves), len(leaves)))
        return cls(
            np.array(moves, np.uint16).reshape(-1, 5), np.array(leaves, np.float32), np.array(ends).reshape(-1, 2)
        )

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 5), np.uint16), np.empty(0, np.float32), np.empty((0, 2), np.int64))

    def __len__(self) -> int:
        return len(self.ends)

    def scaled(self, factor: float) -> Self:
        return replace(self, leaves=self.leaves * np.float32(factor))

    def add(self, bins: Bins, margins: Margins) -> Margins:
        """Add each row's leaves to `margins`, in place."""
        _add(self.moves, self.leaves, self.ends, np.ascontiguousarray(bins), margins)
        return margins


def _flatten(tree: dict[str, Any], moves: list[tuple[int, ...]], leaves: list[float]) -> None:
    """At a split, the left child keeps its parent's leaf number and the right child takes the next one."""
    left, right, value = tree["left_children"], tree["right_children"], tree["split_conditions"]
    segments = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    categories = {node: tree["categories"][start : start + size] for node, start, size in segments}
    first, pending = len(leaves), [(0, 0)]
    leaves.append(0)
    for node, leaf in pending:
        if left[node] < 0:
            leaves[first + leaf] = value[node]
            continue
        target, feature = len(leaves) - first, tree["split_indices"][node]
        leaves.append(0)
        pending += (left[node], leaf), (right[node], target)
        if node in categories:
            for _, run in itertools.groupby(enumerate(categories[node]), lambda pair: pair[1] - pair[0]):
                codes = [code for _, code in run]
                moves.append((feature, codes[0], len(codes) - 1, leaf, target))
        elif (low := max(0, -int(-value[node] // 1))) < 256:
            moves.append((feature, low, 255 - low, leaf, target))


@numba.njit(cache=True, nogil=True)
def _add(moves: NDArray[np.uint16], leaves: Margins, ends: NDArray[np.int64], bins: Bins, margins: Margins) -> None:
    scratch = np.empty(BLOCK, np.uint8)
    for start in range(0, len(margins), BLOCK):
        out = margins[start : start + BLOCK]
        leaf = scratch[: len(out)]
        first_move = first_leaf = 0
        for tree in range(len(ends)):
            leaf[:] = 0
            for move in range(first_move, ends[tree, 0]):
                x = bins[moves[move, 0], start : start + BLOCK]
                low, width = np.uint8(moves[move, 1]), np.uint8(moves[move, 2])
                source, target = np.uint8(moves[move, 3]), np.uint8(moves[move, 4])
                for row in range(len(leaf)):
                    now = leaf[row]
                    leaf[row] = target if (now == source) & (np.uint8(x[row] - low) <= width) else now
            values = leaves[first_leaf : ends[tree, 1]]
            for row in range(len(leaf)):
                out[row] += values[leaf[row]]
            first_move, first_leaf = ends[tree, 0], ends[tree, 1]
