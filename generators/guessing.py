"""The best guess for each gap: a vote of the generator's draws and of like rows in the same table.

A generator reaches a gap by way of Bayes' rule, and randomised trees that predict it directly err differently, so the
two together beat either.
"""

import numpy as np

from rowloom.generators.lookalikes import lookalikes
from rowloom.tables.arrays import Floats

TREES = 32
MIN_KNOWN = 500
"""With fewer known cells in a column, the generator alone decides."""
MAX_LABELS = 100
FEATURE_SHARE = 0.4
MAX_FEATURES = 12


def best_guess(
    values: Floats, missing: np.ndarray, draws: Floats, is_label: np.ndarray, rng: np.random.Generator
) -> Floats:
    """`values` with the commonest label or the median number in each cell that is `missing`.

    `draws` is (n_draws, n_missing), in the order of `values[missing]`.
    """
    guess, columns = values.copy(), np.nonzero(missing)[1]
    gappy = np.unique(columns)
    for column in gappy:
        guess[missing[:, column], column] = _winner(draws[:, columns == column], is_label[column])
    ranks = np.array([np.searchsorted(np.sort(x), x) for x in guess.T], np.int32)
    n_tries = int(np.clip(FEATURE_SHARE * (len(ranks) - 1), 1, MAX_FEATURES))
    for column in gappy:
        gaps, is_known = missing[:, column], ~missing[:, column] & ~np.isnan(values[:, column])
        levels, targets = np.unique(values[is_known, column], return_inverse=True)
        if len(targets) < MIN_KNOWN or len(guess.T) < 2 or (is_label[column] and len(levels) > MAX_LABELS):
            continue
        others = np.delete(ranks, column, axis=0).take(np.append(np.flatnonzero(is_known), np.flatnonzero(gaps)), 1)
        votes = levels[lookalikes(others, targets, len(levels) * int(is_label[column]), n_tries, TREES, rng)]
        own = draws[:, columns == column]
        guess[gaps, column] = _winner(np.vstack([own, np.resize(votes, own.shape)]), is_label[column])
    return guess


def _winner(votes: Floats, is_label: bool) -> Floats:
    ranked, turns = np.sort(votes, axis=0), np.arange(len(votes))[:, None]
    if not is_label:
        return ranked[len(votes) // 2]
    run_starts = np.maximum.accumulate(turns * (np.diff(ranked, axis=0, prepend=-1) > 0))
    return ranked[np.argmax(turns - run_starts, axis=0), np.arange(votes.shape[1])]
