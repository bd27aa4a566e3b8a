"""Rows for a table of too few people to learn anything from. They only give other tables something to point to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables import dtypes
from rowloom.tables.cells import as_arrow
from rowloom.tables.identifiers import Replacement
from rowloom.tables.identifiers.detection import Profile
from rowloom.tables.labels import OTHER
from rowloom.tables.schema import Column, Kind, Name, TableSchema
from rowloom.tables.storage import stored


@stored("placeholders")
@dataclass(frozen=True, eq=False)
class Placeholders:
    """Identifiers are made anew, and every other column has one value of `fillers` in all rows."""

    replacements: tuple[Replacement, ...]
    fillers: tuple[tuple[Name, pd.Series], ...]

    @classmethod
    def fit(cls, frame: pd.DataFrame, schema: TableSchema, constants: Mapping[Name, int]) -> Self:
        # As one person, so that no form of identifier counts as common.
        nobody = np.zeros(len(frame), np.int64)
        columns = [_as_key(frame[c.name], c) if c.name in schema.key else c for c in schema.columns]
        schema = replace(schema, columns=tuple(columns))
        made = [c for c in schema.columns if not c.kind.is_learnt and frame[c.name].notna().any()]
        fillers = {c.name: _filler(frame[c.name], c) for c in schema.columns if c not in made}
        fillers |= {name: pd.Series([value]) for name, value in constants.items()}
        return cls(tuple(Replacement.fit(frame[c.name], c, schema, nobody) for c in made), tuple(fillers.items()))

    def sample(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        seed = int(rng.integers(2**63))
        columns = {each.name: each.make(range(n_rows), rng, seed) for each in self.replacements}
        columns |= {name: filler.repeat(n_rows).reset_index(drop=True) for name, filler in self.fillers}
        return pd.DataFrame(columns, index=range(n_rows))


def _as_key(series: pd.Series, column: Column) -> Column:
    is_free = (
        column.kind.is_learnt and not column.limits.closed and Profile(column.name, as_arrow(series), 0).can_identify
    )
    return replace(column, kind=Kind.KEY if is_free else column.kind, limits=replace(column.limits, required=True))


def _filler(series: pd.Series, column: Column) -> pd.Series:
    """Null where the column allows it, and otherwise the zero of its type."""
    held = as_arrow(series).type
    if not column.limits.required:
        return dtypes.restore(pa.nulls(1, held), "arrow")
    if column.limits.closed:
        # The definition lists these labels, so the first says nothing of who holds it.
        levels = series.cat.categories if series.dtype == "category" else series.dropna().sort_values()
        return pd.Series(levels.array[:1])
    if pa.types.is_large_string(held):
        return pd.Series([OTHER[: column.limits.width]])
    return dtypes.restore(pa.Array.from_buffers(held, 1, [None, pa.py_buffer(bytes(32))]), "arrow")
