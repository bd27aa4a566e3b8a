"""The one training loop. It runs in legs, each of which takes a checkpoint and returns the next.

A leg runs on a Dask worker with a GPU if there is one, and otherwise here. Only the caller writes checkpoints, so a
worker keeps nothing on its disk, and losing one costs a leg.
"""

import hashlib
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from rowloom.errors import RowloomError
from rowloom.generators.neural import device
from rowloom.generators.neural.trainer import Batch, Job, Loss, Plan, Trainer
from rowloom.generators.neural.weights import Weights
from rowloom.generators.runner import Point, Runner

__all__ = ["Batch", "Plan", "Trained", "train"]

LEG_SECONDS = 15
"""A leg ends at the first check after this long. Where it ends has no effect on the weights."""


@dataclass(frozen=True, eq=False)
class Trained:
    """The averaged weights of the check with the lowest validation loss."""

    weights: Weights
    curve: tuple[Point, ...]


@dataclass(frozen=True, eq=False)
class Leg:
    """`weights` are the best ones once training is done, and until then a checkpoint."""

    weights: Weights
    curve: list[list[float]]
    device: str
    is_done: bool


def train(
    build: Callable[[], nn.Module],
    loss: Loss,
    data: Batch,
    is_held: np.ndarray,
    plan: Plan,
    *,
    seed: int,
    runner: Runner | None = None,
    name: str = "loss",
    validation: Loss | None = None,
) -> Trained:
    """Train the network that `build` makes on the rows of `data` that are not held out, and stop early on the rest."""
    runner, held = runner or Runner(), torch.from_numpy(is_held & ~is_held.all())
    sides = ({key: x[side] for key, x in data.items()} for side in (~held, held))
    job = Job(build, loss, validation or loss, next(sides), next(sides), plan, seed)
    file = runner.checkpoints / f"{_fingerprint(job, name)}.safetensors" if runner.checkpoints else None
    checkpoint = Weights(np.fromfile(file, np.uint8)) if file and file.exists() else None
    curve: list[Point] = []
    while True:
        leg = runner.on_gpu(run_leg, (job, runner.threads), checkpoint)
        if file and leg.is_done:
            file.unlink(missing_ok=True)
        elif file:
            _save(leg.weights, file)
        for step, training, held_out in leg.curve[len(curve) :]:
            curve.append(Point(name, int(step), plan.steps, training, held_out, leg.device))
            if runner.curve:
                runner.curve(curve[-1])
        if leg.is_done:
            break
        checkpoint = leg.weights
    if not any(math.isfinite(point.validation) for point in curve):
        raise RowloomError("Training diverged before its first check. Try another seed or generator.")
    return Trained(leg.weights, tuple(curve))


def run_leg(shared: tuple[Job, int], checkpoint: Weights | None) -> Leg:
    (job, threads), where, end = shared, device.best(), time.monotonic() + LEG_SECONDS
    with device.one_thread(), ThreadPoolExecutor(threads) as pool:
        trainer = Trainer(job, where, pool, checkpoint)
        trainer.advance()
        while not trainer.is_done and time.monotonic() < end:
            trainer.advance()
        weights = Weights.of(trainer.best) if trainer.is_done else trainer.checkpoint()
    return Leg(weights, trainer.curve, where.type, trainer.is_done)


def _fingerprint(job: Job, name: str) -> str:
    """A checkpoint resumes only the job that wrote it: the same rows, start, plan and seed."""
    digest = hashlib.sha256(repr((name, job.plan, job.seed)).encode())
    for tensors in job.rows, job.held, job.network():
        digest.update(Weights.of(tensors).safetensors.data)
    return digest.hexdigest()[:32]


def _save(checkpoint: Weights, file: Path) -> None:
    draft = file.with_suffix(".partial")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft.touch(mode=0o600)
    checkpoint.safetensors.tofile(draft)
    draft.replace(file)
