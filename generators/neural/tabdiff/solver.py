"""The reverse process: the paper's stochastic sampler, and with no churn its deterministic one."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rowloom.generators.neural.tabdiff.diffusion import Denoiser, give, hide
from rowloom.generators.neural.tabdiff.networks import Noisy
from rowloom.generators.neural.tabdiff.schedules import Schedules
from rowloom.tables.storage import stored

CHUNK_ROWS = {"cpu": 1024, "cuda": 16_384}


@dataclass(frozen=True, eq=False)
class Known:
    """The cells that are given, where their masks are set. `bias` adds to the logits: -inf rules a state out."""

    numbers: Tensor
    has_number: Tensor
    states: Tensor
    has_state: Tensor
    bias: Tensor

    def split(self) -> list["Known"]:
        """Views of as many rows as suit the device."""
        cells = self.numbers, self.has_number, self.states, self.has_state
        parts = zip(*(x.split(CHUNK_ROWS[x.device.type]) for x in cells), strict=True)
        return [Known(numbers, has, states, has_state, self.bias) for numbers, has, states, has_state in parts]


@stored("tabdiff-solver")
@dataclass(frozen=True)
class Solver:
    """Before each step the noise grows by the share `churn`. `guidance` is the paper's w."""

    steps: int
    churn: float
    guidance: float

    def solve(self, denoiser: Denoiser, known: Known, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """(n_rows, n_labels) states and (n_rows, n_numbers) numbers."""
        schedules, has_numbers = denoiser.schedules, known.numbers.shape[1] > 0
        times = torch.linspace(1, 0, self.steps, device=rng.device).view(-1, 1, 1)
        row = start(schedules, known, rng)
        for t_next in [*times[1:], None]:
            row = self._churn(schedules, row, rng) if has_numbers and self.churn else row
            guess, logits = self.predict(denoiser, row, known)
            drawn = denoiser.network.states.draw(logits, rng)
            states = torch.where((row.masked > 0) & ~known.has_state, drawn, row.states)
            if t_next is None:
                break
            sigma, slope = schedules.sigma(t_next).expand_as(row.sigma), (row.numbers - guess) / row.sigma
            ahead = replace(row, t=t_next, numbers=row.numbers + (sigma - row.sigma) * slope, sigma=sigma)
            if has_numbers:  # Heun's correction, with the labels from before this step
                slope = (slope + (ahead.numbers - self.predict(denoiser, ahead, known)[0]) / sigma) / 2
            chance = row.masked * ~known.has_state * (1 - schedules.mask_chance(t_next) / schedules.mask_chance(row.t))
            numbers = row.numbers + (sigma - row.sigma) * slope
            row = Noisy(t_next, numbers, sigma, states, row.masked * ~reveal(chance, rng))
        return states, torch.where(known.has_number, known.numbers, guess)

    def predict(self, denoiser: Denoiser, row: Noisy, known: Known) -> tuple[Tensor, Tensor]:
        """Classifier-free guidance: (1 + w) times the prediction with the known cells, less w times that without."""
        guess, logits = denoiser(give(row, known.numbers, known.has_number, known.has_state))
        if self.guidance and (known.has_number.any() or known.has_state.any()):
            alone, alone_logits = denoiser(hide(row, known.has_number, known.has_state))
            guess, logits = guess + self.guidance * (guess - alone), logits + self.guidance * (logits - alone_logits)
        return guess, logits + known.bias

    def _churn(self, schedules: Schedules, row: Noisy, rng: torch.Generator) -> Noisy:
        """Go back up the forward process, until the first number has `churn` more noise."""
        t = schedules.time_of(schedules.sigma(row.t) * (1 + self.churn)).min().view(1, 1)
        if t > 1:
            return row
        sigma, before = schedules.sigma(t).expand_as(row.sigma), schedules.mask_chance(row.t)
        noise = torch.randn(row.numbers.shape, generator=rng, device=rng.device)
        u = torch.rand(row.masked.shape, generator=rng, device=rng.device)
        masked = row.masked.masked_fill(u < (schedules.mask_chance(t) - before) / (1 - before), 1)
        return Noisy(t, row.numbers + (sigma.square() - row.sigma.square()).sqrt() * noise, sigma, row.states, masked)


def start(schedules: Schedules, known: Known, rng: torch.Generator) -> Noisy:
    """Pure noise, and every label masked."""
    t = torch.ones(1, 1, device=rng.device)
    sigma = schedules.sigma(t).expand_as(known.numbers)
    noise = torch.randn(sigma.shape, generator=rng, device=rng.device)
    return Noisy(t, sigma * noise, sigma, known.states, torch.ones_like(known.states, dtype=torch.float32))


def reveal(chance: Tensor, rng: torch.Generator) -> Tensor:
    """Pick each cell with its chance, and as few in a row at once as those chances allow (systematic sampling).

    Labels that are revealed together are drawn independently, and the paper's separate coins often do that.
    """
    order = torch.rand(chance.shape, generator=rng, device=rng.device).argsort(1)
    offset = torch.rand(len(chance), 1, generator=rng, device=rng.device)
    picked = torch.cat([offset, chance.gather(1, order)], 1).cumsum(1).floor().diff() > 0
    return torch.zeros_like(picked).scatter(1, order, picked)
