"""The statistical tests. Each puts a one-sided lower bound, at level α, on how much better an attack did on training
people than on control people, and refuses when that bound is above its limit."""

import math
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from scipy import special

from rowloom.expectations.arrays import Floats, Ints
from rowloom.expectations.privacy.verdict import Figures
from rowloom.tables.arrays import Mask
from rowloom.tables.schema import CROWD


class Statistic(Protocol):
    def margin(self, alpha: float) -> float:
        """How far the lower bound lies above the limit. A positive margin refuses."""

    def figures(self, alpha: float) -> Figures:
        """The result, rounded for an operator."""


@dataclass(frozen=True)
class Forbidden:
    """Something that may not occur even once."""

    found: bool

    def margin(self, alpha: float) -> float:
        return math.inf if self.found else -math.inf

    def figures(self, alpha: float) -> Figures:
        return Figures("cases", 0)


@dataclass(frozen=True)
class Ratio:
    """`a` hits among `n` training people against `b` among `m` control people. Hits that both have cancel.

    `bits` say which people of each side were hit.
    """

    a: int
    n: int
    b: int
    m: int
    limit: float
    bits: tuple[np.ndarray, np.ndarray] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, hit: Mask, trained: Mask, limit: float) -> Self:
        counts = (hit & trained, trained, hit & ~trained, ~trained)
        a, n, b, m = (int(count.sum()) for count in counts)
        return cls(a, n, b, m, limit, (np.packbits(hit[trained]), np.packbits(hit[~trained])))

    def __or__(self, other: Self) -> Self:
        """The same people's hits in either of two parts of an output."""
        assert self.bits and other.bits
        bits = self.bits[0] | other.bits[0], self.bits[1] | other.bits[1]
        a, b = (int(np.bitwise_count(side).sum()) for side in bits)
        return replace(self, a=a, b=b, bits=bits)

    def margin(self, alpha: float) -> float:
        return self._bound(self.a, alpha) - self.limit

    def figures(self, alpha: float) -> Figures:
        if self.a < CROWD or not self.m:
            return Figures("ratio", self.limit, detectable=self.unnoticed(alpha))
        excess = self.a / self.n * self.m / max(self.b, 1)
        return Figures(
            "ratio", self.limit, round(excess, 1), round(self._bound(self.a, alpha), 1), self.unnoticed(alpha)
        )

    def unnoticed(self, alpha: float) -> int:
        """The training hits, beyond those of chance, that it takes to refuse: rounded up to tens."""
        low, high = 0, self.n
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if self._bound(middle, alpha) > self.limit else (middle + 1, high)
        return max(CROWD, math.ceil((low - self.b * self.n / max(self.m, 1)) / CROWD) * CROWD)

    def _bound(self, a: int, alpha: float) -> float:
        """Clopper and Pearson's bound, which is above k exactly when P[Binomial(a + b, kn / (kn + m)) ≥ a] < α."""
        share = float(special.betaincinv(a, self.b + 1, alpha)) if a else 0.0
        return share / (1 - share) * self.m / max(self.n, 1)


@dataclass(frozen=True)
class Normal:
    """An estimate whose error is normal."""

    unit: str
    limit: float
    excess: float
    error: float
    digits: int = 0

    def margin(self, alpha: float) -> float:
        return self.excess - _z(alpha) * self.error - self.limit

    def figures(self, alpha: float) -> Figures:
        return _figures(self.unit, self.limit, self.excess, self.margin(alpha), self.digits)


def share(landings: Ints, trained: Mask, limit: float) -> Normal:
    """How much more often than by chance probes land on training people: 0 is chance and 100 is always.

    `landings` holds the person whom each probe landed on.
    """
    w, p = np.bincount(landings, minlength=len(trained)) / len(landings), trained.mean()
    error = 100 * math.sqrt(p * (1 - p) * ((w - w.mean()) ** 2).sum()) / (1 - p)
    return Normal("share", limit, float(100 * (w[trained].sum() - p) / (1 - p)), float(error))


def auc(scores: Floats, positive: Mask, limit: float = 0.5) -> Normal:
    """The chance that a positive scores above a negative, with the error that it has when neither does."""
    n, others = int(positive.sum()), np.sort(scores[~positive])
    m = len(others)
    wins = sum(np.searchsorted(others, scores[positive], side).sum() for side in ("left", "right")) / 2
    area = math.nan if np.isnan(scores).any() else float(wins / (n * m))
    return Normal("AUC", limit, area, math.sqrt((n + m + 1) / (12 * n * m)), digits=2)


@dataclass(frozen=True)
class Risk:
    """The share of the attack's failures on control people that become successes on training people, in percent."""

    success: Mask
    trained: Mask
    limit: float

    def margin(self, alpha: float) -> float:
        """By Newcombe's method, from the Wilson interval of each side."""
        p, q = self.success[self.trained], self.success[~self.trained]
        slack = math.hypot(p.mean() - _wilson(p, -_z(alpha)), _wilson(q, _z(alpha)) - q.mean())
        return self._risk(slack) - self.limit

    def figures(self, alpha: float) -> Figures:
        return _figures("risk", self.limit, self._risk(0), self.margin(alpha), 0)

    def _risk(self, slack: float) -> float:
        p, q = self.success[self.trained].mean(), self.success[~self.trained].mean()
        return float(100 * (p - q - slack) / max(1 - q, 0.1))


def _wilson(successes: Mask, z: float) -> float:
    n, p = len(successes), successes.mean()
    return float((p + z * z / (2 * n) + z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))) / (1 + z * z / n))


def _z(alpha: float) -> float:
    return -float(special.ndtri(alpha))


def _figures(unit: str, limit: float, excess: float, margin: float, digits: int) -> Figures:
    return Figures(unit, limit, *(round(x, digits) + 0 for x in (excess, limit + margin, excess - margin)))
