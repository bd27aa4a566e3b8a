"""What the network reads of a cell: its knot, its normal score and its z-score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rowloom.generators.marginal import Marginal
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats, Ints

MASK = (-1.0, 0.0, 0.0)
"""A cell whose value is not given. A null is given, and has a knot of its own."""


@dataclass(frozen=True, eq=False)
class Reader:
    marginal: Marginal

    @cached_property
    def view(self) -> View:
        return View.of(self.marginal)

    def read(self, cells: Ints, values: Floats | None = None) -> Tensor:
        """(n_rows, 3). Without `values`, each is the middle of its cell."""
        z = self._z_scores(self.marginal.middles[cells] if values is None else values)
        return torch.tensor(np.column_stack([self.view.knots[cells], self.view.scores[cells], z]), dtype=torch.float32)

    def _z_scores(self, values: Floats) -> Floats:
        """Softly clipped, so that a long tail does not swamp the token."""
        marginal = self.marginal
        if marginal.is_label or marginal.n_known < 2:
            return np.zeros(len(values))
        return np.nan_to_num(3 * np.tanh(marginal.z_scores(values, marginal.counts[: marginal.n_known]) / 3))


def masked(inputs: Tensor, hidden: Tensor) -> Tensor:
    """(batch, n_columns, 3) inputs without the cells of the (batch, n_columns) mask."""
    return torch.where(hidden[..., None], inputs.new_tensor(MASK), inputs)
