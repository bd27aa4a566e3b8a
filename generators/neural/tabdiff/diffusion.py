"""The denoiser, which joins a network to its schedules, and its loss."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from rowloom.generators.neural.loop import Batch
from rowloom.generators.neural.tabdiff.networks import ABSENT, Compact, Noisy, Paper
from rowloom.generators.neural.tabdiff.schedules import Schedules
from rowloom.tables.storage import stored

EARLIEST = 1e-3
GIVEN_ROWS, ABSENT_ROWS = 0.2, 0.05
"""The shares of training rows in which some cells are given without noise, and in which some are hidden.

The paper trains a second network for the one column that it imputes. This way one network serves any columns.
"""


@stored("tabdiff-design")
@dataclass(frozen=True)
class Design:
    network: Literal["compact", "paper"]
    width: int
    depth: int
    sigmas: tuple[float, float]
    pace: float
    learnt: bool = True


class Denoiser(nn.Module):
    def __init__(self, design: Design, n_numbers: int, sizes: tuple[int, ...]) -> None:
        super().__init__()
        kind = Paper if design.network == "paper" else Compact
        self.network = kind(n_numbers, sizes, width=design.width, depth=design.depth)
        self.schedules = Schedules(n_numbers, len(sizes), sigmas=design.sigmas, learnt=design.learnt, pace=design.pace)

    def forward(self, row: Noisy) -> tuple[Tensor, Tensor]:
        """The expected clean numbers, scaled as in Karras et al. (2022), and the logits of the states."""
        out, logits = self.network(row)
        variance = row.sigma.square() + 1
        return row.numbers / variance + out.float() * row.sigma * variance.rsqrt(), logits.float()


def give(row: Noisy, clean: Tensor, numbers: Tensor, labels: Tensor) -> Noisy:
    """Where the masks `numbers` and `labels` are set, the row has no noise."""
    sigma, masked = row.sigma.masked_fill(numbers, 0), row.masked.masked_fill(labels, 0)
    return replace(row, numbers=torch.where(numbers, clean, row.numbers), sigma=sigma, masked=masked)


def hide(row: Noisy, numbers: Tensor, labels: Tensor) -> Noisy:
    """Where the masks `numbers` and `labels` are set, the row says nothing."""
    sigma, masked = row.sigma.masked_fill(numbers, ABSENT), row.masked.masked_fill(labels, 1)
    return replace(row, numbers=row.numbers.masked_fill(numbers, 0), sigma=sigma, masked=masked)


def corrupt(schedules: Schedules, numbers: Tensor, states: Tensor, t: Tensor, rng: torch.Generator) -> Noisy:
    sigma, noise = schedules.sigma(t), torch.randn(numbers.shape, generator=rng, device=rng.device)
    return Noisy(t, numbers + sigma * noise, sigma, states, schedules.draw_mask(t, rng))


def loss(denoiser: Denoiser, batch: Batch, rng: torch.Generator, progress: float, *, fade: float = 0) -> Tensor:
    """The numbers' weight falls by `fade` over training. They are (n_rows, n_copies, n_numbers), with ties spread."""

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=rng, device=rng.device)

    states, (n_rows, n_copies, n_numbers) = batch["states"], batch["numbers"].shape
    index = torch.arange(n_rows, device=rng.device)
    clean = batch["numbers"][index, (uniform(n_rows) * n_copies).long()]
    # Evenly spaced times have the same mean as the paper's independent ones, and less variance.
    t = ((index[:, None] + uniform(1)) / n_rows).clamp(min=EARLIEST)
    row, role = corrupt(denoiser.schedules, clean, states, t, rng), uniform(n_rows, 1)
    apart = (uniform(n_rows, n_numbers + states.shape[1]) < uniform(n_rows, 1)) & (role < GIVEN_ROWS + ABSENT_ROWS)
    given, absent = (
        side.tensor_split([n_numbers], 1) for side in (apart & (role < GIVEN_ROWS), apart & (role >= GIVEN_ROWS))
    )
    guess, logits = denoiser(hide(give(row, clean, *given), *absent))
    errors = (1 + row.sigma**-2) * (guess - clean).square() * ~apart[:, :n_numbers]
    table = denoiser.network.states
    surprise = -table.log_softmax(logits).gather(1, states + table.starts) * ~apart[:, n_numbers:]
    surprise = surprise * row.masked * denoiser.schedules.mask_weight(t)
    return (1 - fade * progress) * errors.sum() / max(errors.numel(), 1) + surprise.sum() / max(surprise.numel(), 1)
