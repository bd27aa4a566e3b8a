"""A database that is drawn in parts. Each is closed in itself, and makes its identifiers from a range of its own."""

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import pandas as pd

from rowloom.tables.identifiers import Replacement

HEADROOM = 1.25


@dataclass(frozen=True)
class Part:
    number: int
    count: int

    def share(self, n_rows: int) -> range:
        """This part's rows, of a table that has exactly `n_rows` in all."""
        return range(n_rows * self.number // self.count, n_rows * (self.number + 1) // self.count)

    def room(self, n_rows: float) -> range:
        """The rows that this part may use, of a table that is expected to have `n_rows` in all."""
        size = ceil(HEADROOM * n_rows / self.count + 5 * sqrt(n_rows / self.count)) if self.count > 1 else 2**62
        return range(size * self.number, size * (self.number + 1))

    def identifiers(self, replacement: Replacement, rows: range, seed: int, rng: np.random.Generator) -> pd.Series:
        """A value that several rows share never spans two parts."""
        gap = self.number * (int(replacement.repeats.max()) - 1)
        return replacement.make(range(rows.start + gap, rows.stop + gap), rng, seed)
