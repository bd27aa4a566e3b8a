"""SAINT as the paper uses it: a head on the CLS token, trained with labels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rowloom.generators.neural.loop import Batch
from rowloom.generators.neural.saint.network import Architecture, Encoder, batch_mates
from rowloom.generators.neural.saint.reader import masked
from rowloom.generators.neural.weights import Weights

D_HEAD = 128


class Predictor(nn.Module):
    """`pretrained` are the weights of a `Pretext`, whose encoder this one starts from."""

    def __init__(
        self, n_knots: Sequence[int], shape: Architecture, n_outputs: int, pretrained: Weights | None = None
    ) -> None:
        super().__init__()
        self.encoder = Encoder(n_knots, shape)
        self.head = nn.Sequential(nn.Linear(shape.d_token, D_HEAD), nn.ReLU(), nn.Linear(D_HEAD, n_outputs))
        if pretrained:
            tensors = pretrained.tensors()
            self.encoder.load_state_dict({name: tensors[f"encoder.{name}"] for name in self.encoder.state_dict()})

    def forward(self, inputs: Tensor, mates: Tensor | None = None) -> Tensor:
        return self.head(self.encoder(self.encoder.embed(inputs), mates)[:, 0])


def supervised_loss(
    network: Predictor, batch: Batch, rng: torch.Generator, progress: float, *, masking: float
) -> Tensor:
    """Cross-entropy for class codes and squared error for floats. Validation sees rows as prediction will."""
    inputs, target, mates = batch["inputs"], batch["target"], None
    if network.training:
        inputs = masked(inputs, torch.rand(inputs.shape[:2], generator=rng, device=rng.device) < masking)
        mates = batch_mates(len(inputs), rng)
    outputs = network(inputs, mates).float()
    return F.mse_loss(outputs[:, 0], target) if target.is_floating_point() else F.cross_entropy(outputs, target)
