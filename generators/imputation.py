"""Fills the nulls of a typed frame from a generator's draws."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.guessing import best_guess
from rowloom.generators.interface import Sampler
from rowloom.generators.mending import mend_gaps
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.codec import TableCodec

GUESS_DRAWS = 64
BATCH_ROWS = 1024
BLOCK_ROWS = 10_000
"""A best guess learns from a block of at most this many rows with gaps, and as many whole ones."""


def impute(
    codec: TableCodec, sampler: Sampler, frame: pd.DataFrame, n_draws: int | None, rng: np.random.Generator
) -> list[pd.DataFrame]:
    """`n_draws` random completions or, for None, the one best guess. Keys and identifiers are never filled."""
    if absent := [column.name for column in codec.learnt + codec.gaps if column.name not in frame]:
        raise InputError(f"The frame lacks columns that the model learnt: {absent}. Add them, filled with nulls.")
    is_label = np.array([column.n_labels > 0 for column in codec.features], bool)
    encoded, is_null = (
        codec.encode_features(frame),
        frame[[column.name for column in codec.learnt]].isna().to_numpy(bool),
    )
    # A label that the model does not know is as good as missing to it, though the frame keeps it.
    missing = np.where(is_label, encoded < 0, np.isnan(encoded))
    missing[:, : len(codec.learnt)] |= is_null
    rows = np.flatnonzero(is_null.any(axis=1))
    missing &= is_null.any(axis=1, keepdims=True)
    values, filled = codec.protect(encoded, rng), np.empty((n_draws or 1, len(rows), len(is_label)))
    for block in _blocks(missing):
        gaps = missing[block]
        draws = _draws(sampler, values[block], gaps, n_draws or GUESS_DRAWS, rng)
        completed = np.repeat(values[None, block], len(filled), axis=0)
        if n_draws:
            completed[:, gaps] = draws
        else:
            completed[0] = best_guess(values[block], gaps, draws, is_label, rng)
        filled[:, np.searchsorted(rows, block[gaps.any(axis=1)])] = completed[:, gaps.any(axis=1)]
    filled[:] = mend_gaps(codec, sampler, np.where(missing[rows], filled, encoded[rows]), missing[rows], rng)
    frames = [frame.copy() for _ in filled]
    for result, draw in zip(frames, filled, strict=True):
        for column, gaps, x in zip(codec.learnt, is_null.T, draw.T, strict=False):
            if gaps.any():
                result[column.name] = _put(frame[column.name], gaps, column.decode(x[gaps[rows]]))
    return frames


def _blocks(missing: np.ndarray) -> Iterator[Ints]:
    """Each row with gaps lies in one block, so the cost grows in step with their number."""
    has_gaps = missing.any(axis=1)
    gappy, whole = np.flatnonzero(has_gaps), np.flatnonzero(~has_gaps)
    n_blocks = -(-len(gappy) // BLOCK_ROWS)
    for first in range(n_blocks):
        yield np.union1d(gappy[first::n_blocks], whole[first :: max(n_blocks, -(-len(whole) // BLOCK_ROWS))])


def _draws(sampler: Sampler, values: Floats, missing: np.ndarray, n_draws: int, rng: np.random.Generator) -> Floats:
    """(n_draws, n_missing), in the order of `values[missing]`."""
    rows = np.flatnonzero(missing.any(axis=1))
    parts = np.array_split(rows, len(rows) // BATCH_ROWS + 1)
    return np.hstack([sampler.complete(values[part], missing[part], n_draws, rng)[:, missing[part]] for part in parts])


def _put(series: pd.Series, gaps: np.ndarray, values: pd.Series) -> pd.Series:
    """`series` with `values` in its gaps, in its own dtype unless it held nothing to tell the type by."""
    if gaps.all():
        return values.set_axis(series.index)
    series = series.copy()
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.cat.add_categories([v for v in values.dropna().unique() if v not in series.cat.categories])
    series.iloc[np.flatnonzero(gaps)] = values.astype(object).astype(series.dtype).array
    return series
