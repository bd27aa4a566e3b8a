"""A network's weights, as the bytes of a safetensors file. They belong to no device, and loading them runs no code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from rowloom.generators.neural.device import CPU, seeded
from rowloom.tables.storage import stored

Network = TypeVar("Network", bound=nn.Module)


@stored("weights")
@dataclass(frozen=True, eq=False)
class Weights:
    safetensors: np.ndarray

    @classmethod
    def of(cls, source: nn.Module | Mapping[str, Tensor]) -> Self:
        tensors = source.state_dict() if isinstance(source, nn.Module) else source
        # safetensors refuses tensors that share memory, as tied weights do.
        copies = {name: tensor.detach().to(CPU, copy=True).contiguous() for name, tensor in tensors.items()}
        return cls(np.frombuffer(safetensors.torch.save(copies), np.uint8))

    def tensors(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.safetensors.tobytes())

    def into(self, build: Callable[[], Network], device: torch.device = CPU) -> Network:
        """The network that `build` makes, with these weights, ready to predict."""
        with seeded(0):
            network = build()
        network.load_state_dict(self.tensors())
        return network.to(device).eval()
