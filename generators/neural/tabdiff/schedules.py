"""The forward process: how much noise each number has at time t, and how likely each label is to be masked."""

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAST_MASKED, MOST_MASKED = 1e-5, 1 - 1e-3
TEMPERATURE = 0.01
FIXED_RHO = 7.0


class Schedules(nn.Module):
    """Times are (n_rows, 1). Learnt, each number has its own rho > 5 and each label its own k > 1; fixed, 7 and 1.

    `pace` multiplies what the optimiser does to them, so that a short run can move them as far as the paper's.
    """

    def __init__(self, n_numbers: int, n_labels: int, *, sigmas: tuple[float, float], learnt: bool, pace: float):
        super().__init__()
        self.sigmas, self.learnt, self.pace = sigmas, learnt, pace
        self.r = nn.Parameter(torch.zeros(n_numbers), requires_grad=learnt)
        self.s = nn.Parameter(torch.zeros(n_labels), requires_grad=learnt)

    @property
    def rho(self) -> Tensor:
        return 5 + functional.softplus(7 + self.pace * self.r) if self.learnt else torch.full_like(self.r, FIXED_RHO)

    @property
    def k(self) -> Tensor:
        return 1 + functional.softplus(self.pace * self.s - 6) if self.learnt else torch.ones_like(self.s)

    def sigma(self, t: Tensor) -> Tensor:
        return power_mean(self.sigmas, self.rho, t)

    def time_of(self, sigma: Tensor) -> Tensor:
        """When each number reaches its `sigma`."""
        a, b = (end ** (1 / self.rho) for end in self.sigmas)
        return (sigma ** (1 / self.rho) - a) / (b - a)

    def mask_chance(self, t: Tensor) -> Tensor:
        return LEAST_MASKED + (MOST_MASKED - LEAST_MASKED) * t**self.k

    def mask_weight(self, t: Tensor) -> Tensor:
        """m'(t) / m(t), which makes the masked cross-entropy a bound on the likelihood."""
        return (MOST_MASKED - LEAST_MASKED) * self.k * t ** (self.k - 1) / self.mask_chance(t)

    def draw_mask(self, t: Tensor, rng: torch.Generator) -> Tensor:
        """1 for a masked label and 0 otherwise, with the gradient of a Gumbel-softmax (straight through)."""
        chance = self.mask_chance(t)
        u = torch.rand(chance.shape, generator=rng, device=rng.device)
        soft = torch.sigmoid((chance.logit() - u.logit(1e-7)) / TEMPERATURE)
        return (u < chance) + (soft - soft.detach())


def power_mean(ends: tuple[float, float], rho: Tensor | float, t: Tensor) -> Tensor:
    a, b = (end ** (1 / rho) for end in ends)
    return (a + t * (b - a)) ** rho
