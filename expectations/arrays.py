"""Array types and two helpers that several measures share."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowloom.tables.cells import mix

Floats = NDArray[Any]
Ints = NDArray[Any]
"""Of any width: points are float32, labels uint16 and hashes uint64."""


def row_codes(matrix: Floats) -> Ints:
    """Codes from 0 up that are equal for equal rows, going by a 64-bit hash. NaN equals NaN."""
    hashes = np.zeros(len(matrix), np.uint64)
    for column in matrix.T:
        # Hashes read bits, and both NaN and zero have several spellings.
        bits = np.where(np.isnan(column), np.nan, column + np.float64(0)).view(np.uint64)
        hashes = mix(hashes, bits)
    codes: Ints = pd.factorize(hashes)[0]
    return codes


def some(n: int, limit: int, rng: np.random.Generator) -> Ints:
    """At most `limit` of the positions below `n`, in random order."""
    return rng.choice(n, min(n, limit), replace=False)
