"""The two ways from data to noise, and the solvers that lead back.

Both mix data and noise as αx + σz. Dividing by √(α² + σ²) gives y = x·cos θ + z·sin θ, which keeps unit variance,
so one set of bins serves every level. They differ in where their levels lie and in what their regressors predict.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rowloom.generators.views import Singles
from rowloom.tables.arrays import Floats
from rowloom.tables.storage import stored

Predict = Callable[[int, Singles], Singles]
"""The regressors' output at a level."""


@stored("forest-path")
@dataclass(frozen=True, eq=False)
class Path:
    """`angles` are the levels' θ, from noise down to data."""

    kind: Literal["flow", "vp"]
    angles: Floats

    def target(self, x: Singles, z: Singles) -> Singles:
        """Flow matching learns the velocity of the straight path, and diffusion learns the noise."""
        return x - z if self.kind == "flow" else z

    def mix(self, level: int, x: Singles, z: Singles) -> Singles:
        cos, sin = self._cos_sin(level)
        return cos * x + sin * z

    def split(self, level: int, y: Singles, predicted: Singles) -> tuple[Singles, Singles]:
        """The data and the noise that a prediction implies."""
        cos, sin = self._cos_sin(level)
        z = (y - cos * predicted) / (cos + sin) if self.kind == "flow" else predicted
        return (z + predicted if self.kind == "flow" else (y - sin * z) / cos), z

    def renoise(self, level: int, back_to: int, y: Singles, rng: np.random.Generator) -> Singles:
        """The forward process from one level to a noisier one."""
        kept = self._cos_sin(back_to)[0] / self._cos_sin(level)[0]
        return kept * y + (1 - kept**2) ** 0.5 * rng.standard_normal(y.shape, np.float32)

    def heun(self, predict: Predict, level: int, y: Singles) -> Singles:
        """One second-order step of dy/dθ = z·cos θ − x·sin θ, which is zero for normal data, so few steps suffice."""
        is_last = level == len(self.angles) - 1
        step = float((0 if is_last else self.angles[level + 1]) - self.angles[level])
        slope = self._slope(predict, level, y)
        return y + step * (slope if is_last else (slope + self._slope(predict, level + 1, y + step * slope)) / 2)

    def euler(self, predict: Predict, level: int, y: Singles, rng: np.random.Generator) -> Singles:
        """The paper's step: Euler on the straight path, or Euler–Maruyama on the reverse diffusion."""
        x, z = self.split(level, y, predict(level, y))
        if level == len(self.angles) - 1:
            return x
        if self.kind == "flow":
            return self.mix(level + 1, x, z)
        cos, sin = self._cos_sin(level)
        beta_h = 2 * float(np.log(self._cos_sin(level + 1)[0] / cos))
        return y + beta_h * (y / 2 - z / sin) + beta_h**0.5 * rng.standard_normal(y.shape, np.float32)

    def _slope(self, predict: Predict, level: int, y: Singles) -> Singles:
        (x, z), (cos, sin) = self.split(level, y, predict(level, y)), self._cos_sin(level)
        return cos * z - sin * x

    def _cos_sin(self, level: int) -> tuple[float, float]:
        return float(np.cos(self.angles[level])), float(np.sin(self.angles[level]))


def paper_angles(kind: str, n_levels: int) -> Floats:
    t = np.linspace(1e-3, 1, n_levels)
    if kind == "flow":
        return np.asarray(np.arctan2(1 - t, t))[:-1]  # its solver never uses the level of clean data
    return np.asarray(np.arccos(np.exp(-1.975 * t**2 - 0.05 * t)))[::-1]


def tuned_angles(n_levels: int) -> Floats:
    """Evenly spaced, from all but pure noise. Crowding them towards the data loses more than it gains."""
    return np.linspace(1.52, 0, n_levels + 1)[:-1]
