"""What a generator is given, and what it must give back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from rowloom.generators.marginal import Marginal, Region, locate
from rowloom.generators.runner import Runner
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.schema import CROWD

Effort = Literal["quick", "normal", "best"]
Regions = Mapping[int, Region]
"""Where the values of some columns, given by position, have to lie."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Protected training data: `values` is (n_rows, n_columns), with codes for labels and NaN for a null number.

    No part of a model may rest on fewer than `crowd` people. The columns `given` will be known at every draw, so a
    generator need not learn them.
    """

    values: Floats
    people: Ints
    marginals: tuple[Marginal, ...]
    crowd: int = CROWD
    given: tuple[int, ...] = ()

    @cached_property
    def cells(self) -> Ints:
        """(n_columns, n_rows): the cell of its marginal that each value lies in."""
        return locate(self.marginals, self.values)

    def held_out(self, rng: np.random.Generator, share: float) -> np.ndarray:
        """A mask of the rows of a random `share` of people, for early stopping."""
        order = rng.permutation(self.people.max() + 1)
        return order[self.people] < share * len(order)


class Proposal(Protocol):
    def __call__(self, n_rows: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Rows, and the log of each one's weight: -inf for a row outside the regions."""


class Drawer(Protocol):
    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats: ...


class Sampler(Drawer, Protocol):
    """A fitted generator: a `@stored` frozen dataclass that holds no training row."""

    def steer(self, regions: Regions, rng: np.random.Generator) -> Proposal:
        """A source of rows that follow, once weighted, the distribution within `regions`."""

    def complete(self, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
        """(n_draws, n_rows, n_columns): `values` with non-null draws in the `missing` cells."""


class Generator(Protocol):
    def fit(self, rows: Rows, *, effort: Effort, seed: int, runner: Runner) -> Sampler:
        """Learn the distribution of `rows`. The result does not depend on how `runner` spreads the work."""
