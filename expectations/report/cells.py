"""A column's real and synthetic shares, in cells that at least ten real people fill."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats, Ints
from rowloom.tables.codec import ColumnCodec
from rowloom.tables.crowds import holders
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.schema import CROWD

LABELS = 7
BINS = 20
LABEL_LENGTH = 60
NULL = "(empty)"


@dataclass(frozen=True)
class Cells:
    """Shares are in percent. `ordered` cells are ranges of numbers, named by where they start, and then the nulls."""

    names: list[str]
    real: list[float]
    synthetic: list[float]
    ordered: bool


def count(column: ColumnCodec, real: Floats, synthetic: Floats, people: Ints) -> Cells:
    """Both columns are encoded and protected. Rows in smaller cells leave the totals too, or they could be derived."""
    values = np.concatenate([real, synthetic])
    names, codes = _labels(column, values) if isinstance(column, LabelCodec) else _ranges(column, values, len(real))
    shown = holders(codes[: len(real)], people, len(names)) >= CROWD
    counts = [np.bincount(side, minlength=len(names)) * shown for side in np.split(codes, [len(real)])]
    ordered = isinstance(column, NumberCodec)
    # An empty range keeps its place on the axis.
    kept = np.flatnonzero(shown | (ordered & shown.any() & (np.array(names) != NULL)))
    real_shares, synthetic_shares = (np.round(100 * c[kept] / max(c.sum(), 1), 1).tolist() for c in counts)
    return Cells([names[i] for i in kept], real_shares, synthetic_shares, ordered)


def _labels(column: LabelCodec, values: Floats) -> tuple[list[str], Ints]:
    top = np.argsort(-column.shares, kind="stable")[: LABELS + (column.n_labels == LABELS + 1)]
    cell = np.full(column.n_labels, len(top))
    cell[top] = np.arange(len(top))
    return [*map(_text, column.decode(top.astype(float))), "(all others)"], cell[values.astype(int)]


def _ranges(column: NumberCodec, values: Floats, n_real: int) -> tuple[list[str], Ints]:
    """Round steps across the middle 98% of the values. The first and last range are open."""
    low, high = np.nanquantile(values[:n_real], [0.01, 0.99], method="nearest")
    step = _round_step((high - low) / BINS)
    if spacing := column.scale.spacing:
        step = max(1, round(step / spacing)) * spacing
    starts = np.arange(np.floor(low / step), np.floor(high / step) + 1) * step
    starts = np.unique(column.scale.snap(np.clip(starts, column.low, column.high)))
    cells = np.where(np.isnan(values), len(starts), np.digitize(values, starts[1:]))
    return [*map(_text, column.decode(starts)), NULL], cells


def _round_step(least: float) -> float:
    power = 10.0 ** np.floor(np.log10(least or 1))
    return float(next(digit * power for digit in (1, 2, 5, 10, 20) if digit * power >= least))


def _text(value: object) -> str:
    if pd.isna(value):
        return NULL
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{value:.7g}" if isinstance(value, float) else str(value)[:LABEL_LENGTH]
