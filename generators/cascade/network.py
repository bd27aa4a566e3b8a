"""A small network that gives a step's trees their starting odds.

It learns the smooth and diffuse part of a dependence, on which trees spend rows badly, and leaves them the sharp part.
It is written out here, because the trees must not need torch and scikit-learn's networks take no loss of our own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rowloom.generators.cascade import heads
from rowloom.generators.cascade.heads import F, kernel
from rowloom.generators.views import Singles, View
from rowloom.tables.arrays import Ints
from rowloom.tables.storage import stored

BLOCK = 512
"""Rows whose activations stay in the cache."""


class Inputs(NamedTuple):
    """Rows as the first layer reads them. `knots` and `scores` are the views' own, end to end, and `cells`, of shape
    (n_views, n_rows), points into them. View `i` owns the table's lines from `starts[i]`, the last for its score."""

    cells: np.ndarray
    knots: Singles
    scores: Singles
    starts: Ints

    @classmethod
    def of(cls, views: Sequence[View], cells: Sequence[Ints]) -> Self:
        offsets = np.cumsum([0] + [len(view.knots) for view in views[:-1]])
        joined = np.empty((len(views), len(cells[0])), np.uint32)
        for column, offset, out in zip(cells, offsets, joined, strict=True):
            np.add(column, offset, out=out, casting="unsafe")
        knots, scores = np.concatenate([v.knots for v in views]), np.concatenate([v.scores for v in views])
        return cls(joined, knots, scores, np.cumsum([0] + [view.n_knots + 1 for view in views]))

    def take(self, rows: Ints | slice) -> Self:
        return self._replace(cells=np.ascontiguousarray(self.cells[:, rows]))


@stored("network")
@dataclass(frozen=True, eq=False)
class Network:
    """Summed embeddings, one residual layer, and outputs that `heads` turns into log-odds with the `planes`."""

    table: Singles
    table_bias: Singles
    hidden: Singles
    hidden_bias: Singles
    output: Singles
    output_bias: Singles
    planes: Singles

    def outputs(self, inputs: Inputs) -> Singles:
        outputs = np.empty((len(self.output), inputs.cells.shape[1]), np.float32)
        for start in range(0, outputs.shape[1], BLOCK):
            rows = slice(start, start + BLOCK)
            outputs[:, rows] = self.forward(inputs.take(rows))[0]
        return outputs

    def forward(self, inputs: Inputs) -> tuple[Singles, tuple[Singles, ...]]:
        """(n_outputs, n_rows), and the activations that `backward` needs."""
        embedded, first = _embed(self.table, self.table_bias, *inputs)
        mixed = first @ self.hidden
        second = _add_activated(mixed, self.hidden_bias, embedded)
        outputs = self.output @ second.T
        outputs += self.output_bias
        heads.shape_curves(outputs)
        return outputs, (embedded, first, mixed, second)

    def backward(self, inputs: Inputs, activations: tuple[Singles, ...], slopes: Singles, gradient: Self) -> None:
        """Fill `gradient`, which starts at zero, from the loss's `slopes` by the outputs."""
        embedded, first, mixed, second = activations
        np.matmul(slopes, second, out=gradient.output)
        slopes.sum(axis=1, keepdims=True, out=gradient.output_bias)
        by_second, by_mixed = slopes.T @ self.output, np.zeros(mixed.shape, np.float32)
        _through_activation(mixed, by_second, by_mixed, gradient.hidden_bias)
        np.matmul(first.T, by_mixed, out=gradient.hidden)
        _through_activation(embedded, by_mixed @ self.hidden.T, by_second, gradient.table_bias)
        _unembed(gradient.table, by_second, *inputs)


@kernel
def _activate(x: np.float32) -> np.float32:
    """A hard swish: smooth enough to fit curves, at the cost of a ReLU."""
    return x * min(max(x * F(0.25) + F(0.5), F(0)), F(1))


@kernel
def _embed(
    table: Singles, bias: Singles, cells: np.ndarray, knots: Singles, scores: Singles, starts: Ints
) -> tuple[Singles, Singles]:
    width = len(bias)
    embedded, activated = np.empty((2, cells.shape[1], width), np.float32)
    for row in range(cells.shape[1]):
        for k in range(width):
            embedded[row, k] = bias[k]
        for view in range(len(cells)):
            place, score = knots[cells[view, row]], scores[cells[view, row]]
            line, last = np.uint64(starts[view] + int(place)), np.uint64(starts[view + 1] - 1)
            fraction, above = place - F(int(place)), line + np.uint64(1)
            if fraction == 0 and score == 0:
                for k in range(width):
                    embedded[row, k] += table[line, k]
            else:
                for k in range(width):
                    between = table[line, k] + fraction * (table[above, k] - table[line, k])
                    embedded[row, k] += between + score * table[last, k]
        for k in range(width):
            activated[row, k] = _activate(embedded[row, k])
    return embedded, activated


@kernel
def _unembed(table: Singles, slopes: Singles, cells: np.ndarray, knots: Singles, scores: Singles, starts: Ints) -> None:
    for view in range(len(cells)):
        for row in range(cells.shape[1]):
            place, score = knots[cells[view, row]], scores[cells[view, row]]
            line, fraction = starts[view] + int(place), place - F(int(place))
            for signed, weight in (line, F(1) - fraction), (line + 1, fraction), (starts[view + 1] - 1, score):
                target = np.uint64(signed)
                for k in range(slopes.shape[1] if weight else 0):
                    table[target, k] += weight * slopes[row, k]


@kernel
def _add_activated(mixed: Singles, bias: Singles, skipped: Singles) -> Singles:
    """`skipped` plus the activation of `mixed`, to which `bias` is added in place."""
    out = np.empty_like(mixed)
    for row in range(len(mixed)):
        for k in range(len(bias)):
            mixed[row, k] += bias[k]
            out[row, k] = skipped[row, k] + _activate(mixed[row, k])
    return out


@kernel
def _through_activation(x: Singles, slopes: Singles, out: Singles, total: Singles) -> None:
    """Add the `slopes` by the activation of `x`, as slopes by `x`, to `out`, and sum `out` into `total`."""
    for row in range(len(x)):
        for k in range(len(total)):
            slope = F(0) if x[row, k] < -2 else F(1) if x[row, k] > 2 else x[row, k] * F(0.5) + F(0.5)
            out[row, k] += slope * slopes[row, k]
            total[k] += out[row, k]
