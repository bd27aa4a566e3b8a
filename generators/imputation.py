"""Fills the nulls of a typed frame from a generator's draws."""

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.interface import Sampler
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import Floats

GUESS_DRAWS = 127
BATCH_ROWS = 1024


def impute(
    codec: TableCodec, sampler: Sampler, frame: pd.DataFrame, n_draws: int | None, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """`n_draws` random completions or, for None, the one best guess. Keys and identifiers are never filled."""
    if absent := [column.name for column in codec.features if column.name not in frame]:
        raise InputError(f"The frame lacks columns that the model learnt: {absent}. Add them, filled with nulls.")
    is_label = np.array([column.n_labels > 0 for column in codec.features], bool)
    encoded, is_null = (
        codec.encode_features(frame),
        frame[[column.name for column in codec.learnt]].isna().to_numpy(bool),
    )
    # A label that the model does not know is as good as missing to it, though the frame keeps it.
    missing = is_label & (encoded < 0)
    missing[:, : len(codec.learnt)] |= is_null
    rows = np.flatnonzero(is_null.any(axis=1))
    values, missing = codec.protect(encoded, rng)[rows], missing[rows]
    filled = np.empty((n_draws or 1, *values.shape))
    for start in range(0, len(rows), BATCH_ROWS):
        part = slice(start, start + BATCH_ROWS)
        draws = sampler.complete(values[part], missing[part], n_draws or GUESS_DRAWS, rng)
        filled[:, part] = draws if n_draws else _best_guess(draws, missing[part], is_label)
    frames = [frame.copy() for _ in filled]
    for completed, draw in zip(frames, filled, strict=True):
        for column, gaps, x in zip(codec.learnt, is_null.T, draw.T, strict=False):
            if gaps.any():
                completed[column.name] = _put(frame[column.name], gaps, column.decode(x[gaps[rows]]))
    return frames


def _best_guess(draws: Floats, missing: np.ndarray, is_label: np.ndarray) -> Floats:
    guess, labels, numbers = draws[0].copy(), missing & is_label, missing & ~is_label
    guess[numbers] = np.sort(draws[:, numbers], axis=0)[len(draws) // 2]
    ranked = np.sort(draws[:, labels], axis=0)
    run_starts = np.maximum.accumulate(np.arange(len(draws))[:, None] * (np.diff(ranked, axis=0, prepend=-1) > 0))
    guess[labels] = ranked[np.argmax(np.arange(len(draws))[:, None] - run_starts, axis=0), np.arange(labels.sum())]
    return guess


def _put(series: pd.Series, gaps: np.ndarray, values: pd.Series) -> pd.Series:
    """`series` with `values` in its gaps, in its own dtype unless it held nothing to tell the type by."""
    if gaps.all():
        return values.set_axis(series.index)
    series = series.copy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories([v for v in values.dropna().unique() if v not in series.cat.categories])
    series.iloc[np.flatnonzero(gaps)] = values.astype(object).astype(series.dtype).array
    return series
