"""Does a number or identifier that few people hold reappear more often for training people?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.arrays import Mask
from rowloom.tables.schema import CROWD, Name


def run(evidence: Evidence) -> Iterator[Test]:
    if evidence.control.empty:
        return
    for column, real, synthetic in zip(evidence.codec.learnt, evidence.raw[0].T, evidence.raw[1].T, strict=True):
        if not column.n_labels:
            yield from _test(evidence, column.name, real, synthetic, ~np.isnan(real))
    for name, (real, synthetic) in evidence.identifiers.items():
        if name in evidence.synthetic and not _counts_up(evidence.synthetic[name]):
            yield from _test(evidence, name, real, synthetic, real != 0)


def _test(evidence: Evidence, name: Name, real: Floats, synthetic: Floats, present: Mask) -> Iterator[Test]:
    """A leaked column also hits the control people who share a value, so values with one holder are tested apart."""
    hit = pd.Series(real).isin(synthetic).to_numpy()
    for crowd in (CROWD, 2):
        if (rare := evidence.rare(real, crowd) & present).any():
            yield Test(evidence.ratio(hit, rare), name, "column")


def _counts_up(keys: pd.Series) -> bool:
    """Whole numbers without a gap say nothing of who is present, whichever real keys they happen to equal."""
    if not pd.api.types.is_integer_dtype(keys) or keys.isna().all():
        return False
    return bool(int(keys.max()) - int(keys.min()) + 1 == keys.nunique())


CHECK = Check(
    "rare-values",
    "A leaked column",
    run,
    "Real values were carried over. Declare these columns as identifiers or exclude them, or choose another generator.",
    hashes=True,
)
