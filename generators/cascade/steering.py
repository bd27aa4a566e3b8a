"""Conditions: rows are pushed towards them, and weighted by how far they were pushed."""

import numpy as np

from rowloom.generators import selection
from rowloom.generators.boosting import chance
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import Step, Walk
from rowloom.generators.interface import Regions
from rowloom.generators.marginal import Marginal
from rowloom.generators.views import View
from rowloom.tables.arrays import Floats, Ints

PILOT_ROWS = 1024
PILOTS = 8
EFFICIENT = 0.6
"""The effective share of a pilot's rows at which the proposal is good enough."""
TILTED_DEPTH = 7

Trace = list[tuple[Ints, np.ndarray, Floats, Floats]]
"""For each level: rows, their nodes, how much further right than expected each went, and the variance of that."""


class Steering:
    """Adaptive importance sampling.

    A condition on a late column says nothing to the early ones, so few rows would get any weight. Pilot runs show
    which early decisions the weighty rows took, and each node's odds are tilted that way.
    """

    def __init__(
        self,
        marginals: tuple[Marginal, ...],
        views: tuple[View, ...],
        steps: tuple[Step, ...],
        regions: Regions,
        rng: np.random.Generator,
    ) -> None:
        self.marginals, self.views, self.steps, self.regions = marginals, views, steps, regions
        self.shares = {column: region.shares(len(marginals[column])) for column, region in regions.items()}
        last = max((place for place, step in enumerate(steps) if step.column in regions), default=-1)
        self.tilts = [self._first_tilt(step) for step in steps[: last + 1]]
        for _ in range(PILOTS):
            traces: list[Trace] = [[] for _ in self.tilts]
            weights = selection.normalised(self._run(steps[: last + 1], PILOT_ROWS, rng, traces)[1])
            if not weights.any() or 1 / (weights @ weights) > EFFICIENT * PILOT_ROWS:
                break
            for tilt, trace in zip(self.tilts, traces, strict=True):
                for rows, nodes, excess, variance in trace:
                    tilt += _newton_step(weights[rows], nodes, excess, variance, len(tilt))

    def __call__(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return self._run(self.steps, n_rows, rng, [[] for _ in self.tilts])

    def _first_tilt(self, step: Step) -> Floats:
        if step.column not in self.regions:
            return np.zeros(len(step.ladder.spans))
        region, counts = self.regions[step.column], self.marginals[step.column].counts
        # A copy of another column lands in a range about as often as any value does, and never on an exact value.
        of_copies = (region.low < region.high).any() * np.average(self.shares[step.column], weights=counts)
        return step.ladder.tilt(np.append(self.shares[step.column], [of_copies] * len(step.copies)))

    def _run(
        self, steps: tuple[Step, ...], n_rows: int, rng: np.random.Generator, traces: list[Trace]
    ) -> tuple[Floats, Floats]:
        sheet, log_weights = Sheet.blank(self.marginals, self.views, n_rows), np.zeros(n_rows)
        for place, step in enumerate(steps):
            walk = Walk(step, sheet)
            if place >= len(self.tilts):
                walk.finish(rng)
                continue
            for depth in walk.depths():
                nodes = walk.nodes.copy()
                margins = walk.margins()
                chances = chance(margins + self.tilts[place].take(nodes, mode="clip"))
                right = walk.push(margins, chances, log_weights, rng)
                if depth < TILTED_DEPTH:
                    going = nodes >= 0
                    q = chances[going].astype(np.float64)
                    traces[place].append((walk.rows[going], nodes[going], right[going] - q, q * (1 - q)))
            sheet.fill(step.column, step.copies, ~walk.arrived, rng)
            if step.column in self.regions:
                log_weights += self._confine(sheet, step.column, ~walk.arrived, rng)
        return sheet.values.T, log_weights

    def _confine(self, sheet: Sheet, column: int, reached: np.ndarray, rng: np.random.Generator) -> Floats:
        """Redraw values within the region, and return the log of the chance that they would have lain there."""
        marginal, region, values = self.marginals[column], self.regions[column], sheet.values[column]
        is_copy = reached >= len(marginal)
        share = self.shares[column][sheet.cells[column]]
        share[is_copy] = region.holds(values[is_copy])
        values[~is_copy] = region.draw(marginal, sheet.cells[column, ~is_copy], rng)
        return np.log(share, np.full(len(share), -np.inf), where=share > 0)


def _newton_step(weights: Floats, nodes: np.ndarray, excess: Floats, variance: Floats, n_nodes: int) -> Floats:
    """The change of each node's log-odds that suits the weighted rows, shrunk to nothing where it could be chance."""
    slope, curvature, noise = (
        np.bincount(nodes, terms, n_nodes)
        for terms in (weights * excess, weights * variance, weights**2 * np.maximum(variance, excess**2))
    )
    sureness = np.clip(1 - 4 * noise / np.maximum(slope**2, 1e-300), 0, 1)
    return np.clip(sureness * slope / (curvature + 1e-3), -2.5, 2.5)
