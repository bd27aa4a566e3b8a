"""The regressors of one noise level, for one group of coordinates."""

from dataclasses import dataclass

import numpy as np

from rowloom.generators.trees import Bins, Trees
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Ints
from rowloom.tables.storage import stored

REACH = 3.2
"""Bins cover this many standard deviations on each side."""


@stored("forest-group")
@dataclass(frozen=True, eq=False)
class Group:
    """Coordinates that are predicted from the same features: the coordinates `inputs` and the rows `states` of
    the state features. The features are binned once for all of them."""

    outputs: Ints
    inputs: Ints
    states: Ints


@stored("forest-regressors")
@dataclass(frozen=True, eq=False)
class Regressors:
    """Each output is a linear estimate, with `weights` of shape (n_outputs, n_inputs), plus its trees.

    The trees also see the estimates, in directions and on scales that `hints` gives.
    """

    group: Group
    n_bins: int
    weights: Singles
    hints: Singles
    trees: tuple[Trees, ...]

    def features(self, y: Singles, active: np.ndarray, states: Bins) -> tuple[Bins, Singles]:
        """The trees' features and the linear estimates. A coordinate that is not `active` has a bin of its own."""
        active = active[self.group.inputs]
        y = y[self.group.inputs] * active
        scaled = np.vstack([y, self.hints @ y])
        scaled *= np.float32((self.n_bins - 1) / 2 / REACH)
        scaled += np.float32((self.n_bins + 1) / 2)
        bins = np.clip(scaled, 1, self.n_bins - 1, out=scaled).astype(np.uint8)
        bins[: len(y)] *= active
        return np.vstack([bins, states[self.group.states]]), self.weights @ y

    def predict(self, y: Singles, active: np.ndarray, states: Bins) -> Singles:
        bins, estimates = self.features(y, active, states)
        for trees, estimate in zip(self.trees, estimates, strict=True):
            trees.add(bins, estimate)
        return estimates
