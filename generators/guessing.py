"""The best guess for each gap: a vote of the generator's draws and of like rows in the same table.

A generator reaches a gap by way of Bayes' rule, and randomised trees that predict it directly err differently, so the
two together beat either.
"""

import numpy as np

from rowloom.tables.arrays import Floats

TREES = 32
MIN_KNOWN = 500
"""With fewer known cells in a column, the generator alone decides."""
MAX_LABELS = 100
FEATURE_SHARE = 0.4
MAX_FEATURES = 12


def best_guess(values: Floats, missing: np.ndarray, draws: Floats, is_label: np.ndarray, seed: int) -> Floats:
    """`values` with the commonest label or the median number in each cell that is `missing`.

    `draws` is (n_draws, n_missing), in the order of `values[missing]`.
    """
    guess, columns = values.copy(), np.nonzero(missing)[1]
    gappy = np.unique(columns)
    for column in gappy:
        guess[missing[:, column], column] = _winner(draws[:, columns == column], is_label[column])
    ranks = np.column_stack([np.searchsorted(np.sort(x), x) for x in guess.T]).astype(np.float32)
    for column in gappy:
        gaps, is_known = missing[:, column], ~missing[:, column] & ~np.isnan(values[:, column])
        levels, targets = np.unique(values[is_known, column], return_inverse=True)
        if len(targets) < MIN_KNOWN or len(guess.T) < 2 or (is_label[column] and len(levels) > MAX_LABELS):
            continue
        others = np.delete(ranks, column, axis=1)
        votes = levels[_like_rows(others[is_known], targets, others[gaps], is_label[column], seed)]
        own = draws[:, columns == column]
        guess[gaps, column] = _winner(np.vstack([own, np.resize(votes, own.shape)]), is_label[column])
    return guess


def _like_rows(known: Floats, targets: np.ndarray, asked: Floats, is_label: bool, seed: int) -> np.ndarray:
    """(TREES, n_asked): the target of the known row that shares a leaf with each asked one."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor  # slow to import, and sampling needs neither

    n_features = int(np.clip(FEATURE_SHARE * known.shape[1], 1, MAX_FEATURES))
    kind = ExtraTreesClassifier if is_label else ExtraTreesRegressor
    forest = kind(TREES, max_features=n_features, random_state=seed).fit(known, targets)
    return np.rint([tree.predict(asked) for tree in forest.estimators_]).astype(np.int64)


def _winner(votes: Floats, is_label: bool) -> Floats:
    ranked, turns = np.sort(votes, axis=0), np.arange(len(votes))[:, None]
    if not is_label:
        return ranked[len(votes) // 2]
    run_starts = np.maximum.accumulate(turns * (np.diff(ranked, axis=0, prepend=-1) > 0))
    return ranked[np.argmax(turns - run_starts, axis=0), np.arange(votes.shape[1])]
