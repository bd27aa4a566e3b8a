"""Fits Tabula: one network learns the fixed order with middle padding, for drawing, and permuted rows, for prompts."""

import math
import numbers
import os
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from rowloom.errors import InputError
from rowloom.generators.interface import Effort, Rows
from rowloom.generators.neural.loop import Plan, train
from rowloom.generators.neural.tabula.foundation import Foundation
from rowloom.generators.neural.tabula.model import Tabula
from rowloom.generators.neural.tabula.network import Network, Size, loss
from rowloom.generators.neural.tabula.vocabulary import Vocabulary
from rowloom.generators.neural.weights import Weights
from rowloom.generators.runner import Runner

HELD_OUT = 0.1
DECAY = 0.2
SHARD = 64


class Work(NamedTuple):
    """Training takes `pace` steps times the root of the number of rows, and at most `epochs`."""

    size: Size
    batch: int
    rate: float
    pace: float
    epochs: int
    checks: int

    def plan(self, n_rows: int) -> Plan:
        steps = math.ceil(min(self.pace * math.sqrt(n_rows), self.epochs * max(n_rows / self.batch, 1)))
        return Plan(steps, self.batch, self.rate, decay=DECAY, checks=self.checks, shard=SHARD)


WORK = {
    "quick": Work(Size(64, 1), batch=64, rate=1e-2, pace=7, epochs=10, checks=4),
    "normal": Work(Size(64, 2), batch=64, rate=8e-3, pace=18, epochs=40, checks=20),
    "best": Work(Size(128, 3), batch=256, rate=4e-3, pace=18, epochs=100, checks=40),
}


@dataclass(frozen=True)
class TabulaGenerator:
    """`permuted` is the share of rows that are learnt in a new order at each visit; 0 is middle padding alone.

    `foundation` is one from `pretrain`, or its folder. It decides the network's size.
    """

    permuted: float = 0.5
    foundation: Foundation | str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.permuted, numbers.Real) and 0 <= float(self.permuted) <= 1):
            raise InputError(f"Tabula's setting permuted is a share from 0 to 1, not {self.permuted!r}.")

    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Tabula:
        work, vocabulary, rng = WORK[effort], Vocabulary.of(rows.marginals), np.random.default_rng(seed)
        start = None if self.foundation is None else Foundation.find(self.foundation)
        size = start.size if start else work.size
        build = partial(start.network, vocabulary) if start else partial(Network, vocabulary, size)
        if not rows.marginals:
            return Tabula(vocabulary, size, Weights.of({}), is_permuted=True)
        data, is_held = {"tokens": torch.from_numpy(vocabulary.encode(rows.cells))}, rows.held_out(rng, HELD_OUT)
        objective, plan = partial(loss, permuted=float(self.permuted)), work.plan(len(rows.values))
        trained = train(build, objective, data, is_held, plan, seed=seed, runner=runner)
        return Tabula(vocabulary, size, trained.weights, is_permuted=self.permuted > 0)
