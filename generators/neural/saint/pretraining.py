"""Pre-training without labels: match each row with a corrupted view of it, and recover the row from that view.

The constants and the loss are those of the authors' code, which differ from the paper's.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rowloom.generators.neural.loop import Batch
from rowloom.generators.neural.saint.network import Architecture, Encoder, Heads, alike, batch_mates

SWAPPED = 0.1
OWN_SHARE = 0.3
TEMPERATURE = 0.7
CONTRASTIVE_WEIGHT = 0.5
NUMBER_WEIGHT = 10


class Pretext(nn.Module):
    """The encoder, a projection for each view, and a head for each column: to a label's knot or a number's score."""

    def __init__(self, n_knots: Sequence[int], is_label: Sequence[bool], shape: Architecture) -> None:
        super().__init__()
        self.encoder, width = Encoder(n_knots, shape), (1 + len(n_knots)) * shape.d_token
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(width, shape.d_row), nn.ReLU(), nn.Linear(shape.d_row, shape.d_row // 2))
            for _ in range(2)
        )
        labels, numbers = ([c for c, found in enumerate(is_label) if found == wanted] for wanted in (True, False))
        groups = [[labels[i] for i in group] for group in alike([n_knots[c] for c in labels])]
        self.labels = nn.ModuleList(Heads(group, shape.d_token, max(n_knots[c] for c in group)) for group in groups)
        self.numbers = Heads(numbers, shape.d_token, 1) if numbers else None

    def denoising(self, tokens: Tensor, clean: Tensor) -> Tensor:
        """The sum of the labels' cross-entropies, and the weighted mean of the numbers' squared errors."""
        total, knots, scores = tokens.new_zeros((), dtype=torch.float32), clean[..., 0].T.long(), clean[..., 1].T
        for heads in self.labels:
            logits, truth = heads(tokens).flatten(0, 1), knots[heads.get_buffer("columns")].flatten()
            total = total + F.cross_entropy(logits, truth, reduction="sum") / len(clean)
        if self.numbers:
            total = total + NUMBER_WEIGHT * F.mse_loss(self.numbers(tokens)[..., 0], scores[self.numbers.columns])
        return total


def cutmix(inputs: Tensor, swapped: float, rng: torch.Generator) -> Tensor:
    """Each cell is its partner row's with the chance `swapped`."""
    is_swapped = torch.rand(inputs.shape[:2], generator=rng, device=rng.device) < swapped
    return torch.where(is_swapped[..., None], _partners(inputs, rng), inputs)


def mixup(tokens: Tensor, own_share: float, rng: torch.Generator) -> Tensor:
    return torch.lerp(_partners(tokens, rng), tokens, own_share)


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """How badly each row's projection picks out its other view among the batch, both ways."""
    logits, own = first @ second.T / temperature, torch.arange(len(first), device=first.device)
    return (F.cross_entropy(logits, own) + F.cross_entropy(logits.T, own)) / 2


def pretraining_loss(network: Pretext, batch: Batch, rng: torch.Generator, progress: float) -> Tensor:
    clean, encoder = batch["inputs"], network.encoder
    views = encoder.embed(clean), mixup(encoder.embed(cutmix(clean, SWAPPED, rng)), OWN_SHARE, rng)
    encoded = [encoder(view, batch_mates(len(clean), rng)) for view in views]
    first, second = (g(F.normalize(x, dim=-1).flatten(1)) for g, x in zip(network.projections, encoded, strict=True))
    return CONTRASTIVE_WEIGHT * info_nce(first, second, TEMPERATURE) + network.denoising(encoded[1], clean)


def _partners(rows: Tensor, rng: torch.Generator) -> Tensor:
    return rows[torch.randperm(len(rows), generator=rng, device=rng.device)]
