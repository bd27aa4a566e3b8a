"""Fits TabDiff."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import torch

from rowloom.errors import InputError
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.neural.encoding import Layout
from rowloom.generators.neural.loop import Plan, train
from rowloom.generators.neural.tabdiff.diffusion import Denoiser, Design, loss
from rowloom.generators.neural.tabdiff.model import TabDiff
from rowloom.generators.neural.tabdiff.networks import PAPER_SIGMAS
from rowloom.generators.neural.tabdiff.solver import Solver
from rowloom.generators.neural.weights import Weights
from rowloom.generators.runner import Runner

HELD_OUT = 0.08
PILOT_COPIES = 4
"""A pilot of this many times the table's rows already has less noise than the table."""
MAX_COPIES, COPIED_ROWS = 16, 200_000
"""Each row is encoded several times, with its ties spread anew, as long as the total stays within this."""


@dataclass(frozen=True)
class Work:
    """Training takes the plan's steps, or fewer if they would pass `epochs`. `pilot` rows calibrate the numbers."""

    design: Design
    plan: Plan
    epochs: int
    solver: Solver
    pilot: int
    fade: float = 0


WORK = {
    "quick": Work(
        Design("compact", 64, 2, (0.02, 20.0), pace=3),
        Plan(steps=800, batch=256, rate=8e-3, checks=5, validation_rows=1024),
        epochs=100,
        solver=Solver(steps=16, churn=0.05, guidance=0),
        pilot=16_000,
    ),
    "normal": Work(
        Design("compact", 160, 3, (0.01, 20.0), pace=3),
        Plan(steps=6000, batch=512, rate=4e-3, decay=0.05, validation_rows=8192, shard=256),
        epochs=400,
        solver=Solver(steps=24, churn=0.1, guidance=0),
        pilot=16_000,
    ),
    "best": Work(
        Design("paper", 1024, 2, PAPER_SIGMAS, pace=3),
        Plan(steps=20_000, batch=4096, rate=1e-3, checks=200, patience=60, validation_rows=32_768, shard=256),
        epochs=8000,
        solver=Solver(steps=50, churn=1 / 50, guidance=0),
        pilot=64_000,
        fade=1,
    ),
}


@dataclass(frozen=True)
class TabDiffGenerator:
    schedules: Literal["learnt", "fixed"] = "learnt"
    sampler: Literal["stochastic", "deterministic"] = "stochastic"
    guidance: float = 0.0

    def __post_init__(self) -> None:
        if self.schedules not in ("learnt", "fixed") or self.sampler not in ("stochastic", "deterministic"):
            raise InputError(
                "TabDiff's schedules are 'learnt' or 'fixed', its sampler 'stochastic' or 'deterministic'."
            )
        if not (isinstance(self.guidance, int | float) and 0 <= self.guidance <= 10):
            raise InputError("TabDiff's guidance is a number from 0 to 10.")

    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> TabDiff:
        work, layout, rng = WORK[effort], Layout.of(rows.marginals), np.random.default_rng(seed)
        design = replace(work.design, learnt=self.schedules == "learnt")
        solver = replace(work.solver, churn=work.solver.churn * (self.sampler == "stochastic"), guidance=self.guidance)
        if not (len(layout.numeric) or layout.sizes):
            return TabDiff(layout, design, solver, Weights.of({}))
        n_rows = len(rows.values)
        copies = [layout.encode(rows.values, rng) for _ in range(np.clip(COPIED_ROWS // n_rows, 1, MAX_COPIES))]
        data = {"states": copies[0][0], "numbers": np.stack([numbers for _, numbers in copies], axis=1)}
        trained = train(
            partial(Denoiser, design, len(layout.numeric), layout.sizes),
            partial(loss, fade=work.fade),
            {name: torch.from_numpy(array) for name, array in data.items()},
            rows.held_out(rng, HELD_OUT),
            replace(work.plan, steps=min(work.plan.steps, math.ceil(work.epochs * n_rows / work.plan.batch))),
            seed=seed,
            runner=runner,
            validation=loss,
        )
        model = TabDiff(layout, design, solver, trained.weights)
        if not len(layout.numeric):
            return model
        return replace(
            model, layout=layout.calibrated(*model.draw_encoded(min(work.pilot, PILOT_COPIES * n_rows), rng))
        )
