"""Which drawn rows of a related table meet conditions such as `Model.sample` takes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.generators.conditions import Where, check, listed
from rowloom.tables import arrow_types, dtypes
from rowloom.tables.cells import as_arrow
from rowloom.tables.scales import Scale
from rowloom.tables.schema import TableSchema


def meeting(frame: pd.DataFrame, schema: TableSchema, where: Where) -> pd.DataFrame:
    check(schema, where)
    is_met = np.ones(len(frame), bool)
    for name, wanted in where.items():
        is_met &= _meets(frame[name], wanted)
    return frame[is_met]


def _meets(series: pd.Series, wanted: Any) -> np.ndarray:
    name, cells, values = series.name, as_arrow(series), listed(wanted)
    if not (arrow_types.is_number(cells.type) or pa.types.is_temporal(cells.type)):
        if isinstance(wanted, tuple):
            raise InputError(f"Column {name!r} has no range {wanted!r}. Give labels as a list.")
        return np.asarray(series.isin(values) | (series.isna() & any(map(pd.isna, values))))
    scale = Scale(dtypes.restore(cells[:0], "arrow"), "arrow")
    x, asked = scale.encode(name, dtypes.restore(cells, "arrow")), [scale.parse(name, value) for value in values]
    if not isinstance(wanted, tuple):
        return pd.Series(x).isin(asked).to_numpy()
    return np.asarray(~(np.isnan(x) | (x < asked[0]) | (x > asked[1])))
