"""The steps of training: AdamW, a moving average of the weights, and checks on held-out people.

Each step's rows and noise follow from the seed and the step's number alone, so training that stops at a check and
resumes from a checkpoint gives the same weights.
"""

import copy
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from rowloom.generators.neural.device import CPU, generator, mixed_precision, one_thread, seeded
from rowloom.generators.neural.weights import Weights

Batch = Mapping[str, Tensor]
Loss = Callable[[Any, Batch, torch.Generator, float], Tensor]
"""The mean loss of a network on a batch, given a source of noise on their device and the share of steps done."""

MAX_VALIDATION_ROWS = 8192
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "fused": True, "amsgrad": False, "maximize": False}


@dataclass(frozen=True)
class Plan:
    """The rate rises for the share `warmup` of the steps, and then falls to 0. `ema=0` keeps no average.

    Training ends early after `patience` of the `checks` without a lower validation loss. `validation_rows` repeats or
    cuts the held-out rows. On a CPU, a batch is cut into parts of `shard` rows that can run on several threads, and
    the loss must then draw from its own generator only.
    """

    steps: int
    batch: int
    rate: float
    decay: float = 0.0
    warmup: float = 0.05
    clip: float = 1.0
    ema: float = 0.999
    checks: int = 20
    patience: int = 5
    validation_rows: int | None = None
    shard: int | None = None


@dataclass(frozen=True, eq=False)
class Job:
    build: Callable[[], nn.Module]
    loss: Loss
    validation: Loss
    rows: Batch
    held: Batch
    plan: Plan
    seed: int

    def network(self) -> nn.Module:
        with seeded(self.seed):
            return self.build()


class Trainer:
    """`curve` has the step, the training loss and the validation loss of each check."""

    def __init__(self, job: Job, device: torch.device, pool: Executor, checkpoint: Weights | None) -> None:
        self.job, self.plan, self.device, self.pool = job, job.plan, device, pool
        self.rows, self.held = ({k: x.to(device) for k, x in side.items()} for side in (job.rows, job.held))
        self.network = job.network().to(device).train()
        self.average, self.best = copy.deepcopy(self.network).eval(), copy.deepcopy(self.network)
        self.parameters: list[Tensor] = [p for p in self.network.parameters() if p.requires_grad]
        self.averaged: list[Tensor] = [p for p in self.average.parameters() if p.requires_grad]
        self.moments = [[torch.zeros_like(p) for p in self.parameters] for _ in range(2)]
        self.curve: list[list[float]] = []
        if checkpoint:
            tensors = checkpoint.tensors()
            self.curve = tensors["curve"].tolist()
            for name, tensor in self._state().items():
                tensor.copy_(tensors[name])
        self.step = int(self.curve[-1][0]) if self.curve else 0
        self.counts = [torch.tensor(float(self.step), device=device) for _ in self.parameters]
        self.epoch, self.order = -1, torch.empty(0)

    @property
    def is_done(self) -> bool:
        has_diverged = bool(self.curve) and not math.isfinite(self.curve[-1][1])
        return self.step >= self.plan.steps or has_diverged or self._checks_since_best() >= self.plan.patience

    def checkpoint(self) -> Weights:
        return Weights.of(self._state() | {"curve": torch.tensor(self.curve, dtype=torch.float64)})

    def advance(self) -> None:
        """Train up to the next check."""
        stop = min(self.step + math.ceil(self.plan.steps / self.plan.checks), self.plan.steps)
        training = torch.stack([self._step() for _ in range(self.step, stop)]).mean().item()
        for mean, live in zip(self.average.buffers(), self.network.buffers(), strict=True):
            mean.copy_(live)
        self.curve.append([self.step, training, self._validate() if _length(self.held) else training])
        if math.isfinite(self.curve[-1][2]) and not self._checks_since_best():
            self.best.load_state_dict(self.average.state_dict())

    def _checks_since_best(self) -> int:
        if not (self.curve and _length(self.held)):
            return 0
        return int(np.argmin(np.nan_to_num([check[2] for check in reversed(self.curve)], nan=np.inf)))

    def _step(self) -> Tensor:
        plan, rng = self.plan, np.random.default_rng([self.job.seed, 0, self.step])
        chosen = self._next_rows()
        shards = chosen.tensor_split(math.ceil(len(chosen) / plan.shard) if plan.shard and self.device == CPU else 1)
        noises = [generator(rng, self.device) for _ in shards]
        with seeded(int(rng.integers(2**63)), self.device):
            parts = list((self.pool.map if len(shards) > 1 else map)(self._gradient, shards, noises))
        with torch.no_grad():
            gradients = parts[0][1]
            for _, more in parts[1:]:
                torch._foreach_add_(gradients, more)
            norm = nn.utils.get_total_norm(gradients, foreach=True)
            torch._foreach_mul_(gradients, (plan.clip / norm).clamp(max=1 / len(shards)))
            warm = (self.step + 1) / (plan.warmup * plan.steps + 1)
            rate = plan.rate * min(warm, (1 - self.step / plan.steps) / (1 - plan.warmup))
            # The functional form spares the seconds that importing torch's compiler takes.
            state = self.parameters, gradients, self.moments[0], self.moments[1]
            adamw(*state, [], self.counts, lr=rate, weight_decay=plan.decay, **ADAM)
            self.step += 1
            # Without this warm-up, a short run's average would stay near its random start.
            torch._foreach_lerp_(self.averaged, self.parameters, 1 - min(plan.ema, self.step / (self.step + 12)))
        return torch.stack([loss for loss, _ in parts]).mean()

    def _next_rows(self) -> Tensor:
        n_rows = _length(self.rows)
        size = min(self.plan.batch, n_rows)
        epoch, place = divmod(self.step, n_rows // size)
        if epoch != self.epoch:
            order = np.random.default_rng([self.job.seed, 1, epoch]).permutation(n_rows)
            self.epoch, self.order = epoch, torch.from_numpy(order).to(self.device)
        return self.order[place * size : (place + 1) * size]

    def _gradient(self, chosen: Tensor, rng: torch.Generator) -> tuple[Tensor, list[Tensor]]:
        with one_thread(), torch.enable_grad():
            batch = {name: x[chosen] for name, x in self.rows.items()}
            with mixed_precision(self.device):
                loss = self.job.loss(self.network, batch, rng, self.step / self.plan.steps)
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            # Autograd may return views or one tensor twice, and the fused step needs each laid out like its parameter.
            copies = [torch.empty_like(p) for p in self.parameters]
            torch._foreach_copy_(copies, gradients)
            return loss.detach().float(), copies

    def _validate(self) -> float:
        """Every check has the same noise, so that their losses can be compared."""
        n_held, rng = _length(self.held), generator(np.random.default_rng([self.job.seed, 2]), self.device)
        chosen = torch.arange(self.plan.validation_rows or min(n_held, MAX_VALIDATION_ROWS), device=self.device)
        total = 0.0
        with torch.no_grad(), seeded(self.job.seed, self.device), mixed_precision(self.device):
            for part in (chosen % n_held).split(self.plan.batch):
                batch = {name: x[part] for name, x in self.held.items()}
                total += float(self.job.validation(self.average, batch, rng, 1.0)) * len(part)
        return total / len(chosen)

    def _state(self) -> dict[str, Tensor]:
        networks = {"live": self.network, "average": self.average, "best": self.best}
        state = {f"{role}.{name}": x for role, network in networks.items() for name, x in network.state_dict().items()}
        return state | {f"moment{k}.{i}": x for k, moments in enumerate(self.moments) for i, x in enumerate(moments)}


def _length(batch: Batch) -> int:
    return len(next(iter(batch.values())))
