"""Counting the people, rather than the rows, behind each value."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]


def holdings(codes: Ints, people: Ints) -> tuple[Ints, Ints]:
    """The distinct (code, person) pairs, as two arrays. Both inputs count from 0."""
    if np.bincount(people).max(initial=0) <= 1:
        return codes, people
    held, holder = np.divmod(pd.unique(codes * (people.max() + 1) + people), people.max() + 1)
    return held, holder


def holders(codes: Ints, people: Ints, n_codes: int) -> Ints:
    """How many people hold each code."""
    return np.bincount(holdings(codes, people)[0], minlength=n_codes)


def headcount(people: Ints) -> int:
    return int(np.count_nonzero(np.bincount(people)))
