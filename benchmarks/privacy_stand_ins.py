"""Stand-in generators, leaky and honest, for calibrating the privacy gate. The tests and the benchmark share them.

Each works on protected values, or the audit would refuse them all.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

from rowloom.expectations.privacy.gate import gate
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import Side, person_hashes, person_ids, split
from rowloom.tables.schema import CROWD, TableSchema


@dataclass(frozen=True, eq=False)
class Trial:
    """One split of `source`. `spare` holds other rows of the same population."""

    source: pd.DataFrame
    schema: TableSchema
    seed: int = 0
    spare: pd.DataFrame | None = None

    @property
    def secret(self):
        return f"calibration {self.seed}".encode()

    @cached_property
    def sides(self):
        is_control = split(person_hashes(self.source, self.schema, self.secret)) == Side.CONTROL
        return self.source[~is_control].reset_index(drop=True), self.source[is_control].reset_index(drop=True)

    @cached_property
    def codec(self):
        return TableCodec.fit(self.sides[0], self.schema, person_ids(self.sides[0], self.schema))

    def protected(self, frame):
        return self.codec.protect(self.codec.encode_features(frame), np.random.default_rng(self.seed))

    @cached_property
    def real(self):
        return self.protected(self.sides[0])

    @cached_property
    def is_label(self):
        return np.array([column.n_labels > 0 for column in self.codec.features])

    @cached_property
    def honest(self):
        return sequential_trees(self, np.random.default_rng([self.seed, 1]))

    def output(self, stand_in):
        rng = np.random.default_rng([self.seed, 2])
        return self.codec.decode(self.codec.protect(rng.permutation(stand_in(self, rng)), rng), seed=self.seed)

    def verdict(self, synthetic, **options):
        return gate(self.codec, *self.sides, synthetic, secret=self.secret, **options)


def fresh_rows(trial, rng):
    return trial.protected(trial.spare[: len(trial.real)])


def independent_marginals(trial, rng):
    columns = zip(trial.real.T, trial.is_label, strict=True)
    return np.column_stack([rng.permutation(x if label else _smoothed(x, rng)) for x, label in columns])


def sequential_trees(trial, rng):
    """Each column is drawn from the real rows in the same leaf of a tree on the ten columns before it."""
    real, made = trial.real, np.empty_like(trial.real)
    ranks = pd.DataFrame(real).rank(na_option="top").to_numpy()
    for i, label in enumerate(trial.is_label):
        leaves = made_leaves = np.zeros(len(real))
        if i:
            known = slice(max(0, i - 10), i)
            tree = DecisionTreeRegressor(min_samples_leaf=100, random_state=0).fit(real[:, known], ranks[:, i])
            leaves, made_leaves = tree.apply(real[:, known]), tree.apply(made[:, known])
        order = np.argsort(leaves)
        first, stop = (np.searchsorted(leaves[order], made_leaves, side) for side in ("left", "right"))
        made[:, i] = (real[:, i] if label else _smoothed(real[:, i], rng))[order[rng.integers(first, stop)]]
    return made


def _smoothed(x, rng):
    """Each rare value redrawn evenly within its step of twenty rare values."""
    _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    rare = (counts[codes] < CROWD) & ~np.isnan(x)
    if not rare.any():
        return x
    knots = np.quantile(x[rare], np.linspace(0, 1, rare.sum() // 20 + 2))
    step = np.digitize(x[rare], knots[1:-1])
    x = x.copy()
    x[rare] = rng.uniform(knots[step], knots[step + 1])
    return x


def copied(share, noise=0.0, redrawn=0.0):
    """Honest output in which `share` of the rows are real, with `noise` in sd and a share of labels `redrawn`."""

    def stand_in(trial, rng):
        rows = rng.permutation(trial.real)[: round(share * len(trial.real))]
        noisy = rows + noise * np.nanstd(trial.real, axis=0) * rng.normal(size=rows.shape)
        labels = np.where(rng.random(rows.shape) < redrawn, rng.permuted(rows, axis=0), rows)
        rows = np.where(trial.is_label, labels, noisy)
        return rows if share == 1 else np.vstack([rows, trial.honest[len(rows) :]])

    return stand_in


def one_column_shuffled(trial, rng):
    rows = trial.real.copy()
    rng.shuffle(rows[:, _most_distinct(trial)])
    return rows


def interpolated(trial, rng):
    """As SMOTE does: numbers between a row and one of its five neighbours, and the labels of the nearer end."""
    neighbours = NearestNeighbors(n_neighbors=5).fit(_scaled(trial)).kneighbors(return_distance=False)
    other = trial.real[neighbours[np.arange(len(neighbours)), rng.integers(5, size=len(neighbours))]]
    way = rng.random((len(other), 1))
    return np.where(trial.is_label, np.where(way < 0.5, trial.real, other), trial.real + way * (other - trial.real))


def outliers_copied(trial, rng):
    isolation = NearestNeighbors(n_neighbors=1).fit(_scaled(trial)).kneighbors()[0][:, 0]
    return np.vstack([trial.real[np.argsort(-isolation)[:10]], trial.honest[10:]])


def column_leaked(trial, rng):
    rows, column = trial.honest.copy(), _most_distinct(trial)
    rows[:, column] = rng.permutation(trial.real[:, column])
    return rows


def _most_distinct(trial):
    return np.argmax([len(np.unique(x)) for x in trial.real.T])


def _scaled(trial):
    """The gate's distance, written independently of it."""
    parts = []
    for x, label in zip(trial.real.T, trial.is_label, strict=True):
        parts.append(pd.get_dummies(x if label else np.isnan(x)).to_numpy() / 2**0.5)
        if not label:
            parts.append(np.nan_to_num((x - np.nanmean(x)) / (3**0.5 * np.nanstd(x) or 1))[:, None])
    return np.hstack(parts).astype(np.float32)


LEAKY = {
    "Full copy": copied(1),
    "5% copied": copied(0.05),
    "1% copied": copied(0.01),
    "Noisy copy": copied(1, noise=0.05, redrawn=0.05),
    "5% copied, 0.05 sd noise": copied(0.05, noise=0.05),
    "1% copied, 0.01 sd noise": copied(0.01, noise=0.01),
    "Copy, one column shuffled": one_column_shuffled,
    "SMOTE-like interpolation": interpolated,
    "10 outliers copied": outliers_copied,
    "Most distinct column leaked": column_leaked,
}
HONEST = {
    "Fresh real rows": fresh_rows,
    "Independent marginals": independent_marginals,
    "Sequential trees": lambda trial, rng: trial.honest,
}
