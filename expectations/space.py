"""Rows as points, in the one distance that the gate and the contest use.

Numbers and dates become (x − mean) / (√3·sd). A differing label or null state adds 1 to the squared distance.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from rowloom.expectations.arrays import Floats, Ints
from rowloom.tables.arrays import Mask
from rowloom.tables.codec import TableCodec


@dataclass(frozen=True)
class Points:
    """A column that has both numbers and nulls takes two axes, and a constant column takes none."""

    values: Floats  # (rows, axes), float32
    is_label: Mask  # (axes,)
    column: Ints  # (axes,), the column that each axis comes from

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | Mask | slice) -> "Points":
        return Points(self.values[rows], self.is_label, self.column)

    @property
    def columns(self) -> list[int]:
        return sorted(set(self.column.tolist()))

    def only(self, columns: Collection[int]) -> "Points":
        axes = np.isin(self.column, list(columns))
        return Points(self.values[:, axes], self.is_label[axes], self.column[axes])


def embed(codec: TableCodec, real: Floats, synthetic: Floats) -> tuple[Points, Points]:
    """Two encoded tables as points, scaled by the real one."""
    axes: list[tuple[Floats, bool, int]] = []
    for column, learnt in enumerate(codec.learnt):
        label = learnt.n_labels > 0
        values = np.concatenate([real[:, column], synthetic[:, column]])
        null = np.isnan(values)
        known = real[~null[: len(real)], column]
        if len(known) and known.min() < known.max():
            if not label:
                size = np.abs(known).max()  # keeps the squares of huge numbers finite
                values = np.where(null, 0, (values / size - (known / size).mean()) / (3**0.5 * (known / size).std()))
            axes.append((values.astype(np.float32), label, column))
        if 0 < len(known) < len(real):
            axes.append((null.astype(np.float32), True, column))
    points = Points(
        np.array([axis[0] for axis in axes], np.float32).reshape(len(axes), len(real) + len(synthetic)).T,
        np.array([axis[1] for axis in axes], bool),
        np.array([axis[2] for axis in axes], int),
    )
    return points[: len(real)], points[len(real) :]
