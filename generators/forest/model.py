"""A fitted forest: states are drawn first, then noise is carried back to coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rowloom.generators import selection, views
from rowloom.generators.axis import Axis, confine, states_of
from rowloom.generators.cascade.model import Cascade
from rowloom.generators.forest.paths import Path, Predict
from rowloom.generators.forest.regressors import Regressors
from rowloom.generators.interface import Proposal, Regions
from rowloom.generators.marginal import locate
from rowloom.generators.trees import Bins
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored

Paint = Callable[[int, Singles], Singles]

JUMPS = 5
"""Diffusion goes back up the levels, and down again, at this many places."""
REPAINT_PASSES = 3
STATE_CANDIDATES = 16
BATCH_ROWS = 2**15


@stored("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    axes: tuple[Axis, ...]
    states: Cascade
    path: Path
    is_tuned: bool
    levels: tuple[tuple[Regressors, ...], ...]

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self._rows(self.states.draw(n_rows, rng), rng)

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        """States are steered, and coordinates are left to rejection."""
        of_states = {}
        for column, region in regions.items():
            states = np.unique(self.axes[column].states[region.cell]).astype(np.float64)
            of_states[column] = self.states.marginals[column].within(states, states)
        propose_states = self.states.steer(of_states, rng)

        def propose(n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
            states, log_weights = propose_states(n_rows, rng)
            values = self._rows(states, rng)
            for column, region in regions.items():
                log_weights += confine(self.axes[column], region, values[:, column], rng)
            return values, log_weights

        return propose

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        """RePaint (Lugmayr et al., 2022): known coordinates follow the forward process while the others are solved."""
        size = max(1, BATCH_ROWS // max(n_draws, STATE_CANDIDATES))
        parts = [slice(start, start + size) for start in range(0, len(values), size)]
        return np.hstack([self._repaint(values[part], missing[part], n_draws, rng) for part in parts])

    def context(self, states: Ints) -> tuple[np.ndarray, Bins]:
        """For (n_columns, n_rows) states: which coordinates are active, and the states as features."""
        active = np.array([state == len(axis.fixed) for axis, state in zip(self.axes, states, strict=True)])
        return active[self.columns], views.features(self.states.views, states, states.shape[1])

    def coordinates(self, values: Floats, cells: Ints, rng: np.random.Generator) -> Singles:
        return np.vstack(
            [axis.coordinates(x, cell, rng) for axis, x, cell in zip(self.axes, values.T, cells, strict=True)]
        )

    @cached_property
    def columns(self) -> Ints:
        """The column of each coordinate."""
        return np.repeat(np.arange(len(self.axes)), [axis.width for axis in self.axes])

    def _rows(self, states: Floats, rng: np.random.Generator, paint: Paint | None = None) -> Floats:
        codes = states.T.astype(np.int64)
        y = self.solve(codes, rng, paint)
        rows = [axis.values(codes[c], y[self.columns == c]) for c, axis in enumerate(self.axes)]
        return np.array(rows).reshape(codes.shape).T

    def _predictor(self, states: Ints) -> Predict:
        active, features = self.context(states)

        def predict(level: int, y: Singles) -> Singles:
            predicted = np.empty_like(y)
            for regressors in self.levels[level]:
                predicted[regressors.group.outputs] = regressors.predict(y, active, features)
            return predicted

        return predict

    def solve(self, states: Ints, rng: np.random.Generator, paint: Paint | None = None) -> Singles:
        """(n_coordinates, n_rows), from noise. `paint` overwrites the known coordinates before each step."""
        y = rng.standard_normal((len(self.columns), states.shape[1]), np.float32)
        if not len(y):
            return y
        predict = self._predictor(states)
        step = partial(self.path.heun, predict) if self.is_tuned else partial(self.path.euler, predict, rng=rng)
        # Heun's steps add no noise, so tuned diffusion gets its own from a second pass (restart sampling).
        passes = REPAINT_PASSES if paint else 2 if self.is_tuned and self.path.kind == "vp" else 1
        for block in np.array_split(np.arange(len(self.levels)), JUMPS):
            is_last = block[-1] == len(self.levels) - 1
            for repeat in range(1 if is_last else passes):
                y = self.path.renoise(block[-1] + 1, block[0], y, rng) if repeat else y
                for level in block:
                    y = step(level, paint(level, y) if paint else y)
        return y

    def _repaint(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        values = np.where(missing, 0, values)
        cells = locate(tuple(axis.marginal for axis in self.axes), values)
        x, is_known = self.coordinates(values, cells, rng), ~missing.T[self.columns]
        given = states_of(self.axes, cells).T.astype(np.float64)
        candidates = self.states.complete(given, missing, max(n_draws, STATE_CANDIDATES), rng)
        chosen = selection.resample(self._likelihoods(candidates, x, is_known, rng), n_draws, rng)
        states = candidates[rng.permuted(chosen, axis=1).T, np.arange(len(values))].reshape(-1, len(self.axes))
        x, is_known = np.tile(x, n_draws), np.tile(is_known, n_draws)

        def paint(level: int, y: Singles) -> Singles:
            return np.where(is_known, self.path.mix(level, x, rng.standard_normal(x.shape, np.float32)), y)

        return np.where(missing, self._rows(states, rng, paint).reshape(n_draws, *values.shape), values)

    def _likelihoods(self, candidates: Floats, x: Singles, is_known: np.ndarray, rng: np.random.Generator) -> Floats:
        """(n_rows, n_candidates): how well each candidate's states explain the known coordinates.

        This is the diffusion bound, −½∫‖x − x̂‖² d(SNR), with the same noise for all candidates.
        """
        n_candidates, n_rows, n_columns = candidates.shape
        states = candidates.reshape(-1, n_columns).T.astype(np.int64)
        predict, counted = self._predictor(states), np.tile(is_known, n_candidates) & self.context(states)[0]
        total, guess = np.zeros(n_candidates * n_rows), np.zeros(counted.shape, np.float32)
        is_known, tiled = np.tile(is_known, n_candidates), np.tile(x, n_candidates)
        gains = np.gradient(np.tan(self.path.angles) ** -2.0)
        for level in range(len(self.levels) * 2 // 3):  # the last levels are all noise and no evidence
            z = np.tile(rng.standard_normal(x.shape, np.float32), n_candidates)
            y = self.path.mix(level, np.where(is_known, tiled, guess), z)
            guess = self.path.split(level, y, predict(level, y))[0]
            total -= gains[level] / 2 * (counted * (tiled - guess) ** 2).sum(axis=0)
        return total.reshape(n_candidates, n_rows).T
