"""Trains a step's network by Adam, keeping the running average of its weights that suits held-out people best."""

from dataclasses import dataclass

import numpy as np

from rowloom.generators.boosting import has_stalled
from rowloom.generators.cascade import heads
from rowloom.generators.cascade.heads import F, kernel
from rowloom.generators.cascade.ladder import Ladder
from rowloom.generators.cascade.network import Inputs, Network
from rowloom.generators.views import Singles
from rowloom.tables.arrays import Ints

BATCH = 256
CHECK_STEPS = (20, 128)
"""Held-out people are checked after each pass over the rows, but within these numbers of steps."""
WARM_UP = 30


@dataclass(frozen=True)
class Descent:
    """Training stops after `checks`, or once `patience` checks lower the held-out loss by under `tolerance` each.

    The priors are the precision of a normal prior on a weight, so they matter less the more rows there are.
    """

    width: int
    checks: int
    patience: int
    tolerance: float
    rate: float = 0.01
    memory: float = 0.98
    prior: float = 3
    table_prior: float = 30
    plane_prior: float = 8


def train(
    inputs: Inputs, ladder: Ladder, positions: Ints, n_train: int, settings: Descent, rng: np.random.Generator
) -> Network:
    """A network that leads each row to the leaf at its position. Rows from `n_train` on are held out."""
    width, n_outputs = settings.width, heads.N_OUTPUTS if ladder.edges.any() else heads.RANK
    shapes = [(inputs.starts[-1], width), (width,), (width, width), (width,), (n_outputs, width), (n_outputs, 1)]
    shapes.append((len(ladder.spans), heads.RANK + 1))
    ends = np.cumsum([np.prod(shape) for shape in shapes])

    def network_in(flat: Singles) -> Network:
        return Network(*(part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)))

    weights, slopes, priors, average, mean, square = np.zeros((6, ends[-1]), np.float32)
    network, gradient, averaged = network_in(weights), network_in(slopes), network_in(average)
    _initialise(network, network_in(priors), inputs.starts, settings, rng)
    priors /= n_train
    held, size = inputs.take(slice(n_train, None)), min(BATCH, max(n_train // 4, 1))
    n_steps = int(np.clip(n_train // size, *CHECK_STEPS))
    losses, best, queue = [], average.copy(), np.empty(0, np.int64)
    for step in range(1, settings.checks * n_steps + 1):
        queue = queue if len(queue) >= size else rng.permutation(n_train)
        rows, queue = queue[:size], queue[size:]
        batch = inputs.take(rows)
        outputs, activations = network.forward(batch)
        by_outputs = heads.learn(outputs, network.planes, ladder, positions[rows], gradient.planes)[1]
        network.backward(batch, activations, by_outputs, gradient)
        rate = settings.rate * min(1, step / WARM_UP) * (1 - 0.9 * step / (settings.checks * n_steps))
        _adam(
            weights,
            slopes,
            mean,
            square,
            average,
            priors,
            F(1 / size),
            F(rate),
            F(min(settings.memory, step / (step + 5))),
        )
        if step % n_steps == 0:
            unused = np.zeros_like(gradient.planes)
            loss = heads.learn(averaged.outputs(held), averaged.planes, ladder, positions[n_train:], unused)[0]
            losses.append(loss / (len(positions) - n_train))
            best = average.copy() if losses[-1] <= min(losses) else best
            if has_stalled(losses, settings.patience, settings.tolerance):
                break
    return network_in(best)


def _initialise(network: Network, priors: Network, starts: Ints, settings: Descent, rng: np.random.Generator) -> None:
    width, scores, n_views = settings.width, starts[1:] - 1, len(starts) - 1
    for weights, spread in (
        (network.table, 0.3 / np.sqrt(n_views)),
        (network.table_bias, 0.5),
        (network.hidden, 1 / np.sqrt(width)),
        (network.output, 0.02),
        (network.planes, 0.01),
    ):
        weights[:] = rng.normal(0, spread, weights.shape)
    network.table[scores] /= 0.3
    network.output[: heads.RANK] *= 4
    if len(network.output) > heads.RANK:
        # Curves that add up to about a standard normal, so that the network starts from the column's own odds.
        network.output_bias[heads.SHARPNESS : heads.CENTRES] = -0.6
        network.output_bias[heads.CENTRES :, 0] = np.linspace(-0.8, 0.8, heads.CURVES)
    # A view of many lines has many chances to fit noise. One of two or three may hold a rare class, and is left freer.
    lines = np.diff(starts)
    priors.table[:] = np.repeat(np.minimum(settings.table_prior, (lines - 1) ** 2 / 3), lines)[:, None]
    priors.planes[:] = settings.plane_prior
    priors.table[scores] = priors.hidden[:] = priors.output[:] = settings.prior


@kernel
def _adam(
    weights: Singles,
    slopes: Singles,
    mean: Singles,
    square: Singles,
    average: Singles,
    priors: Singles,
    scale: np.float32,
    rate: np.float32,
    memory: np.float32,
) -> None:
    """One step, which also moves `average` and clears `slopes`."""
    for i in range(len(weights)):
        slope = slopes[i] * scale + priors[i] * weights[i]
        mean[i] = F(0.9) * mean[i] + F(0.1) * slope
        square[i] = F(0.99) * square[i] + F(0.01) * slope * slope + F(1e-16)
        moved = weights[i] - rate * mean[i] / np.sqrt(square[i])
        weights[i] = moved if abs(moved) > F(1e-9) else F(1e-9)  # subnormal floats would slow every later step
        average[i] += (F(1) - memory) * (weights[i] - average[i])
        slopes[i] = 0
