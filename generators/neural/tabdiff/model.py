"""A fitted TabDiff."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from rowloom.generators.axis import confine
from rowloom.generators.interface import Proposal, Regions
from rowloom.generators.neural import device
from rowloom.generators.neural.encoding import Layout
from rowloom.generators.neural.tabdiff.diffusion import Denoiser, Design, give
from rowloom.generators.neural.tabdiff.solver import Known, Solver, start
from rowloom.generators.neural.weights import Weights
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.storage import stored


@stored("tabdiff")
@dataclass(frozen=True, eq=False)
class TabDiff:
    layout: Layout
    design: Design
    solver: Solver
    weights: Weights

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self.layout.decode(*self.draw_encoded(n_rows, rng))

    def draw_encoded(self, n_rows: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        shape = n_rows, len(self.layout.axes)
        return self._solve(self._known(np.zeros(shape), np.zeros(shape, bool), rng), rng)

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        """One column, the narrowest number if there is one, is drawn from its marginal and given to the network.

        The states of the others are then drawn in turn from the network's odds. Their numbers are left to rejection.
        """
        axes = self.layout.axes
        masses = {c: axes[c].marginal.counts * region.shares(len(axes[c].marginal)) for c, region in regions.items()}
        first = min(regions, key=lambda c: (not masses[c][axes[c].body].any(), masses[c].sum()))
        marginal, mass = axes[first].marginal, masses[first]
        allowed = {c: axes[c].states[region.cell] for c, region in regions.items() if c != first}

        def propose(n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
            given, is_given = np.zeros((n_rows, len(axes))), np.zeros((n_rows, len(axes)), bool)
            cells = rng.choice(len(mass), n_rows, p=mass / mass.sum())
            given[:, first], is_given[:, first] = regions[first].draw(marginal, cells, rng), True
            known = self._known(given, is_given, rng)
            log_weights = np.full(n_rows, np.log(mass.sum() / marginal.counts.sum()))
            for label, column in enumerate(self.layout.labelled):
                if column in allowed:
                    log_weights += self._give_state(known, label, allowed[column], rng)
            values = self.layout.decode(*self._solve(known, rng))
            for column in allowed:
                log_weights += confine(axes[column], regions[column], values[:, column], rng)
            return np.where(is_given, given, values), log_weights

        return propose

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        given, is_given = np.tile(np.where(missing, 0, values), (n_draws, 1)), np.tile(~missing, (n_draws, 1))
        known = self._known(given, is_given, rng)
        for label, column in enumerate(self.layout.labelled):
            axis = self.layout.axes[column]
            known.bias.split(self.layout.sizes)[label][self._tensor(axis.states[axis.marginal.is_null])] = -torch.inf
        drawn = self.layout.decode(*self._solve(known, rng))
        return np.where(is_given, given, drawn).reshape(n_draws, *values.shape)

    def __getstate__(self) -> dict[str, object]:
        """A Dask worker builds its own denoiser, on the device that it has."""
        return {name: value for name, value in vars(self).items() if name != "_denoiser"}

    @cached_property
    def _denoiser(self) -> Denoiser:
        build = partial(Denoiser, self.design, len(self.layout.numeric), self.layout.sizes)
        return self.weights.into(build, device.best())

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=device.best())

    def _known(self, given: Floats, is_given: np.ndarray, rng: np.random.Generator) -> Known:
        layout, bias = self.layout, np.zeros(sum(self.layout.sizes), np.float32)
        states, numbers = layout.encode(given, rng)
        arrays = numbers, is_given[:, layout.numeric], states, is_given[:, layout.labelled], bias
        return Known(*map(self._tensor, arrays))

    def _give_state(self, known: Known, label: int, allowed: Ints, rng: np.random.Generator) -> Floats:
        """Add one of the `allowed` states to `known`, and return the log of their chance."""
        denoiser, noise, chances = self._denoiser, device.generator(rng, device.best()), []
        table, states = denoiser.network.states, self._tensor(np.unique(allowed))
        with device.inference():
            for part in known.split():
                row = give(start(denoiser.schedules, part, noise), part.numbers, part.has_number, part.has_state)
                log_chances = table.log_softmax(denoiser(row)[1])[:, table.starts[label] + states]
                part.states[:, label] = states[torch.multinomial(log_chances.softmax(1), 1, generator=noise)[:, 0]]
                part.has_state[:, label] = True
                chances.append(log_chances.logsumexp(1))
            return torch.cat(chances).cpu().numpy()

    def _solve(self, known: Known, rng: np.random.Generator) -> tuple[Ints, Floats]:
        if not (known.states.numel() or known.numbers.numel()):
            return known.states.cpu().numpy(), known.numbers.cpu().numpy()
        noise = device.generator(rng, device.best())
        with device.inference():
            parts = [self.solver.solve(self._denoiser, part, noise) for part in known.split()]
            states, numbers = (torch.cat(side).cpu().numpy() for side in zip(*parts, strict=True))
        return states, numbers
