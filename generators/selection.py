"""Turns weighted rows into plain ones."""

import numpy as np

from rowloom.generators.balance import Codes, decide
from rowloom.tables.arrays import Floats, Ints

MAX_PAIRS = 128


def normalised(log_weights: Floats) -> Floats:
    """Weights that add up to 1 along the last axis, or are all 0."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True, initial=-1e300))
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)


def resample(log_weights: Floats, n_draws: int, rng: np.random.Generator) -> Ints:
    """(n_groups, n_draws): systematic draws, with replacement, from each row of (n_groups, n_particles) weights."""
    n_groups, n_particles = log_weights.shape
    group = np.arange(n_groups)[:, None]
    edges = (np.cumsum(normalised(log_weights), axis=1) + group).ravel()
    points = group + (np.arange(n_draws) + rng.random((n_groups, 1))) / n_draws
    return np.clip(np.searchsorted(edges, points) - group * n_particles, 0, n_particles - 1)


def chances(log_weights: Floats, n_rows: int) -> Floats:
    """Chances of being kept that add up to `n_rows` and follow the weights, but for those that reach 1."""
    weights = np.maximum(normalised(log_weights), 1e-200) * np.isfinite(log_weights)
    ranked = np.sort(weights)
    rest = np.cumsum(ranked)[::-1][:n_rows]
    scales = (n_rows - np.arange(n_rows)) / rest
    return np.minimum(weights * scales[np.argmax(ranked[::-1][:n_rows] * scales <= 1 + 1e-9)], 1)


def pool_factor(log_weights: Floats, *, error: float, most: float) -> float:
    """How many rows to draw for each one kept, so that at most the share `error` of the weight is out of reach."""
    weights = np.sort(normalised(log_weights))[::-1]
    above = np.cumsum(weights) - weights * np.arange(1, len(weights) + 1)
    cap = weights[np.searchsorted(above, error, "right") - 1]
    return float(np.clip(len(weights) * cap / np.minimum(weights, cap).sum(), 1, most)) if cap else most


def thin(log_weights: Floats, codes: Codes, n_rows: int, rng: np.random.Generator) -> Ints:
    """Exactly `n_rows` distinct rows, shuffled, each kept with its chance.

    Luck cancels out among rows that share one of their `codes`, or a pair of them.
    """
    singles, pairs = np.arange(len(codes)).repeat(2).reshape(-1, 2), np.transpose(np.triu_indices(len(codes), 1))
    is_kept = decide(chances(log_weights, n_rows), codes, np.vstack([singles, rng.permutation(pairs)[:MAX_PAIRS]]), rng)
    # Rounding can leave them one short or one over.
    return rng.permutation(np.lexsort((-log_weights, ~is_kept))[:n_rows])
