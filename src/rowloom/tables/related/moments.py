"""Dates and timestamps of any type, on one scale."""

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables import arrow_types
from rowloom.tables.arrays import Floats
from rowloom.tables.cells import as_arrow


def is_moment(series: pd.Series) -> bool:
    return arrow_types.is_moment(as_arrow(series[:1]).type)


def seconds(series: pd.Series) -> Floats:
    """Since 1970, with NaN for null."""
    ticks = as_arrow(series).cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return np.asarray(ticks.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)) / 1e6
