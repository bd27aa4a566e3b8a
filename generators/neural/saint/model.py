"""A fitted masked-cell generator. It reveals one cell at a time, since cells drawn together lose their dependence."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rowloom.generators.interface import Proposal, Regions
from rowloom.generators.marginal import Marginal, locate
from rowloom.generators.neural.device import inference
from rowloom.generators.neural.encoding import shares_not_null, shares_within, values_of
from rowloom.generators.neural.saint.cells import CellNetwork
from rowloom.generators.neural.saint.network import Architecture, chunk_rows
from rowloom.generators.neural.saint.reader import MASK
from rowloom.generators.neural.weights import Weights
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

MASKED = -1
RAKINGS = 3
PILOT_CHANCES = 2**24
"""The most chances, rows times cells, that a pilot sample holds for one column."""


@stored("saint")
@dataclass(frozen=True, eq=False)
class Saint:
    """`order` is the order in which columns are drawn, after any that are known or have conditions.

    `tilts` has a factor for the network's chance of each cell of each column.
    """

    marginals: tuple[Marginal, ...]
    order: Ints
    architecture: Architecture
    weights: Weights
    tilts: tuple[Floats, ...]

    @cached_property
    def network(self) -> CellNetwork:
        return self.weights.into(partial(CellNetwork, self.marginals, self.architecture))

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self._within({}, n_rows, rng)[0]

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        return partial(self._within, regions)

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        cells = np.tile(np.where(missing.T, MASKED, locate(self.marginals, np.where(missing, 0, values))), n_draws)
        self._reveal(cells, np.tile(np.arange(len(values)), n_draws), self.order, shares_not_null(self.marginals), rng)
        return np.where(missing, values_of(self.marginals, cells, {}, rng).reshape(n_draws, *values.shape), values)

    def calibrated(self, n_rows: int, rng: np.random.Generator) -> Self:
        """With tilts that give each column its own distribution in a pilot sample of up to `n_rows`."""
        n_rows = min(n_rows, PILOT_CHANCES // max(map(len, self.marginals)))
        cells, tilts = np.full((len(self.marginals), n_rows), MASKED), [tilt.copy() for tilt in self.tilts]
        for column in self.order:
            parts = np.array_split(cells, -(-n_rows // chunk_rows(len(cells))), axis=1)
            chances, counts = np.vstack([self._chances(part, column) for part in parts]), self.marginals[column].counts
            for _ in range(RAKINGS):
                # The added row keeps a cell that the pilot barely reaches from being tilted by chance.
                ratio = (n_rows * counts / counts.sum() + 1) / (1 / chances.sum(axis=1) @ chances + 1)
                chances *= ratio
                tilts[column] *= ratio
            cells[column] = _pick(chances, 1.0, np.arange(n_rows), rng.permutation(n_rows) / n_rows)[0]
        return replace(self, tilts=tuple(tilts))

    def _within(self, regions: Regions, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Columns with conditions go first, so only their dependence on each other is left to the weights."""
        cells = np.full((len(self.marginals), n_rows), MASKED)
        order = sorted(self.order, key=lambda column: column not in regions)
        log_weights = self._reveal(
            cells, np.zeros(n_rows, np.int64), order, shares_within(self.marginals, regions), rng
        )
        return values_of(self.marginals, cells, regions, rng), log_weights

    def _reveal(
        self, cells: Ints, twins: Ints, order: Iterable[int], allowed: Mapping[int, Floats], rng: np.random.Generator
    ) -> Floats:
        """Draw the masked ones of the (n_columns, n_rows) `cells`, in place, from the `allowed` share of each cell.

        Returns the log-chance that each row had of staying within those. Rows with the same number in `twins` are
        alike so far, and share one pass through the network.
        """
        log_weights = np.zeros(cells.shape[1])
        for column in order:
            rows = rng.permutation(np.flatnonzero(cells[column] == MASKED))
            rows = rows[np.argsort(twins[rows], kind="stable")]
            _, firsts, group, sizes = np.unique(twins[rows], True, True, True)
            # Twins are drawn systematically, which makes their shares all but exact.
            points = (np.arange(len(rows)) - firsts[group] + rng.random(len(firsts))[group]) / sizes[group]
            step = chunk_rows(len(cells))
            for start in range(0, len(firsts), step):
                part = slice(*np.searchsorted(group, [start, start + step]))
                chances = self._chances(cells[:, rows[firsts[start : start + step]]], column)
                drawn, log_chances = _pick(chances, allowed.get(column, 1.0), group[part] - start, points[part])
                cells[column, rows[part]] = drawn
                log_weights[rows[part]] += log_chances
            twins = pd.factorize(twins * len(self.marginals[column]) + cells[column])[0]
        return log_weights

    def _chances(self, cells: Ints, column: int) -> Floats:
        counts = self.marginals[column].counts
        if np.count_nonzero(counts) == 1 or (cells == MASKED).all():
            return np.tile(counts, (cells.shape[1], 1))
        with inference():
            inputs = torch.stack([table[known] for table, known in zip(self._inputs, cells, strict=True)], 1)
            return (self.network.chances(inputs, column).astype(np.float64) + 1e-30) * self.tilts[column]

    @cached_property
    def _inputs(self) -> list[Tensor]:
        """What the network reads of each cell of each column, and last of a masked one."""
        return [torch.cat([r.read(np.arange(len(r.marginal))), torch.tensor([MASK])]) for r in self.network.readers]


def _pick(chances: Floats, allowed: Floats | float, group: Ints, points: Floats) -> tuple[Ints, Floats]:
    """The allowed cell at each of `points`, in [0, 1), of its group's row of `chances`, and the log-chance of any."""
    below = np.cumsum(chances * allowed, axis=1)
    edges = below / below[:, -1:] + np.arange(len(below))[:, None]
    # Adding the group could round a point up to the next group's start.
    drawn = np.searchsorted(edges.ravel(), group + points.clip(max=1 - 1e-9), "right") % chances.shape[1]
    return drawn, np.log(below[:, -1] / chances.sum(axis=1))[group]
