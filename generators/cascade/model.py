"""A fitted cascade: it draws rows, draws them within conditions, and fills gaps."""

from dataclasses import dataclass

import numpy as np

from rowloom.generators.cascade.particles import complete
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.steering import Steering
from rowloom.generators.cascade.step import Step, Walk
from rowloom.generators.interface import Proposal, Regions
from rowloom.generators.marginal import Marginal
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats
from rowloom.tables.storage import stored


@stored("cascade")
@dataclass(frozen=True, eq=False)
class Cascade:
    marginals: tuple[Marginal, ...]
    views: tuple[View, ...]
    steps: tuple[Step, ...]

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self._finish(Sheet.blank(self.marginals, self.views, n_rows), rng)

    def follow(self, values: Floats, rng: np.random.Generator) -> Floats:
        """`values` with a draw in each column that was not given."""
        return self._finish(Sheet.of(self.marginals, self.views, np.array(values, order="F")), rng)

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        return Steering(self.marginals, self.views, self.steps, regions, rng)

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        known = Sheet.of(self.marginals, self.views, np.where(missing, 0, values))
        return complete(known, self.steps, missing, n_draws, rng)

    def _finish(self, sheet: Sheet, rng: np.random.Generator) -> Floats:
        for step in self.steps:
            Walk(step, sheet).finish(rng)
        return sheet.values.T
