"""Fits the masked-cell generator: hide some of each row's cells, and learn them from the others."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from rowloom.errors import InputError
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.neural.loop import Batch, Plan, train
from rowloom.generators.neural.saint.cells import CellNetwork, Support
from rowloom.generators.neural.saint.model import Saint
from rowloom.generators.neural.saint.network import Architecture, Variant
from rowloom.generators.neural.saint.reader import Reader, masked
from rowloom.generators.neural.weights import Weights
from rowloom.generators.runner import Runner

HELD_OUT = 0.08
PILOT_ROWS = 8192
IN_ORDER = 0.7
"""The share of rows that are masked as drawing would leave them, which rises to this from 0.

The others teach conditions and imputation, which a network that settles on one order early does not learn.
"""
NEXT_WEIGHT = 0.3


class Work(NamedTuple):
    """`plan.steps` is the most, and a small table takes `epochs`."""

    architecture: Architecture
    plan: Plan
    epochs: int


WORK = {
    "quick": Work(Architecture(heads=1, d_row=64), Plan(700, 128, 2e-2, checks=5, validation_rows=1024), 16),
    "normal": Work(
        Architecture(stages=2, heads=1), Plan(8000, 128, 8e-3, decay=0.1, checks=15, validation_rows=4096), 70
    ),
    "best": Work(
        Architecture(stages=3, d_token=32, heads=4, d_row=256),
        Plan(30_000, 512, 3e-3, decay=0.2, checks=40, patience=10, validation_rows=16_384, shard=256),
        200,
    ),
}


@dataclass(frozen=True)
class SaintGenerator:
    variant: Variant = "saint"

    def __post_init__(self) -> None:
        if self.variant not in get_args(Variant):
            raise InputError(f"Unknown variant {self.variant!r}. Choose one of: {', '.join(get_args(Variant))}.")

    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Saint:
        (architecture, plan, epochs), marginals = WORK[effort], rows.marginals
        architecture = replace(architecture, variant=self.variant)
        if not marginals:
            return Saint((), np.empty(0, np.int64), architecture, Weights.of({}), ())
        plan = replace(plan, steps=min(plan.steps, epochs * -(-len(rows.values) // plan.batch)))
        # A number is easier to predict from labels, and from coarser numbers, than they are from it.
        order = np.lexsort(([len(m) for m in marginals], [not m.is_label for m in marginals]))
        loss = partial(masked_loss, order=order, sizes=np.array([len(m) for m in marginals]))
        build, rng = partial(CellNetwork, marginals, architecture), np.random.default_rng(seed)
        trained = train(build, loss, _examples(rows), rows.held_out(rng, HELD_OUT), plan, seed=seed, runner=runner)
        saint = Saint(marginals, order, architecture, trained.weights, tuple(1.0 * (m.counts > 0) for m in marginals))
        return saint.calibrated(min(2 * len(rows.values), PILOT_ROWS), rng)


def masked_loss(
    network: CellNetwork, batch: Batch, rng: torch.Generator, progress: float, *, order: np.ndarray, sizes: np.ndarray
) -> Tensor:
    """The mean surprise of each row's masked cells, with more weight on the one that would be drawn next."""
    n_rows, n_columns = batch["atoms"].shape
    random = partial(torch.rand, generator=rng, device=rng.device)
    in_order = random(n_rows, 1) < IN_ORDER * progress
    turns = torch.where(in_order, torch.tensor(order.argsort(), device=rng.device), random(n_rows, n_columns).argsort())
    # Columns with more cells have more to learn, and so are more often the next.
    difficulty = torch.tensor(np.log1p(sizes[order]), device=rng.device)
    n_known = torch.multinomial(difficulty, n_rows, replacement=True, generator=rng)[:, None]
    hidden = turns >= n_known
    weights = (1 - NEXT_WEIGHT) * hidden / (n_columns - n_known) + NEXT_WEIGHT * (turns == n_known)
    return (network.surprise(masked(batch["inputs"], hidden), batch["atoms"], batch["edges"]) * weights).sum() / n_rows


def _examples(rows: Rows) -> Batch:
    """The network learns from cells alone, and never sees where in its cell a real value lies."""
    columns = [(Reader(m), Support.of(m), cells) for m, cells in zip(rows.marginals, rows.cells, strict=True)]
    return {
        "inputs": torch.stack([reader.read(cells) for reader, _, cells in columns], 1),
        "atoms": torch.stack([torch.from_numpy(support.atoms[cells]) for _, support, cells in columns], 1),
        "edges": torch.stack([torch.from_numpy(support.edges[cells]) for _, support, cells in columns], 1),
    }
