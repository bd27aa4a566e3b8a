"""Foreign keys, and the rows that they point to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes, as_arrow, as_text, row_hashes
from rowloom.tables.schema import Name
from rowloom.tables.storage import stored

NULL, ORPHAN = -1, -2
"""The targets of a key that is null, and of one that points to no row."""


@stored("foreign-key")
@dataclass(frozen=True)
class ForeignKey:
    """The `columns` of `table` point to the columns `to` of `parent`."""

    table: str
    columns: tuple[Name, ...]
    parent: str
    to: tuple[Name, ...]

    def __str__(self) -> str:
        return f"{self.table}.{'+'.join(map(str, self.columns))}"

    def resolve(self, rows: pd.DataFrame, parents: pd.DataFrame) -> Ints:
        """The parent of each row. As in SQL, one null column makes a key null. Of repeated keys, the first counts."""
        pairs = [_alike(rows[mine], parents[theirs]) for mine, theirs in zip(self.columns, self.to, strict=True)]
        wanted, held = row_hashes((a for a, _ in pairs), len(rows)), row_hashes((b for _, b in pairs), len(parents))
        first = np.flatnonzero(~pd.Series(held).duplicated())
        targets = np.append(first, ORPHAN)[pd.Index(held[first]).get_indexer(wanted)]
        return np.where(rows[list(self.columns)].isna().any(axis=1), NULL, targets)


def hashes(frame: pd.DataFrame, columns: Sequence[Name]) -> Hashes:
    return row_hashes((frame[name] for name in columns), len(frame))


def repeats(frame: pd.DataFrame, columns: Sequence[Name]) -> np.ndarray:
    """Which rows repeat an earlier row's values. As in SQL, a row with a null repeats nothing."""
    is_whole = frame[list(columns)].notna().all(axis=1).to_numpy()
    return pd.Series(hashes(frame, columns)).duplicated().to_numpy() & is_whole


def determines(groups: np.ndarray, values: np.ndarray) -> bool:
    """Whether all the rows of each group have the same one of `values`."""
    codes, distinct = pd.factorize(groups)
    one = np.empty(len(distinct), values.dtype)
    one[codes] = values
    return bool((one[codes] == values).all())


def take(series: pd.Series, rows: Ints) -> pd.Series:
    """The cells at `rows`, with a null for each negative one. Whole numbers stay exact."""
    cells = series.array
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu" and (rows < 0).any():
        cells = pd.array(series.to_numpy())
    return pd.Series(cells.take(np.maximum(rows, NULL), allow_fill=True), name=series.name)


def _alike(a: pd.Series, b: pd.Series) -> tuple[pd.Series, pd.Series]:
    """One file may spell as text the key that another holds as a number."""
    cells = as_arrow(a), as_arrow(b)
    if pa.types.is_large_string(cells[0].type) == pa.types.is_large_string(cells[1].type):
        return a, b
    first, second = (pd.Series(pd.arrays.ArrowExtensionArray(as_text(each))) for each in cells)
    return first, second
