"""Does a row that few people share reappear more often for training people?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Forbidden
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.space import Points
from rowloom.tables.arrays import Mask

STRICT_PEOPLE = 13_000
STRICT_MATCHES = 3
STRICT_COLUMNS = 3


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.codec.learnt:
        return
    real, synthetic = evidence.rows
    hit, rare = np.isin(real, synthetic), evidence.rare(real)
    yield Test(evidence.ratio(hit, rare))

    # Rows made of common values match by chance, which can hide the copies among the others.
    rare_number = np.zeros(len(real), bool)
    for i, column in enumerate(evidence.codec.learnt):
        if not column.n_labels:
            rare_number |= evidence.rare(evidence.protected[0][:, i])
    yield Test(evidence.ratio(hit, rare & rare_number))

    if len(evidence.trained) < STRICT_PEOPLE and _strictly_copied(evidence, hit & rare):
        yield Test(Forbidden(True), detail="whole rows reappear, and nothing else comes close")


def _strictly_copied(evidence: Evidence, copied: Mask) -> bool:
    """The ratio test needs some 75 hits, which is much of a small table. A few do where chance comes nowhere near."""
    if len(np.unique(evidence.rows[0][copied])) < STRICT_MATCHES:
        return False
    codes = np.column_stack([pd.factorize(column)[0] for column in np.vstack(evidence.protected).T])
    # With every column a label, the squared distance counts the columns that differ.
    cells = Points(codes.astype(np.float32), np.ones(codes.shape[1], bool), np.arange(codes.shape[1]))
    real, synthetic = cells[: len(copied)], cells[len(copied) :]
    if len(evidence.control):
        by_chance = Index.build(synthetic).distance(real[len(evidence.training) :])
    else:
        by_chance = Index.build(real).distance(real, own=np.arange(len(real)))
    return bool((np.rint(by_chance**2) >= STRICT_COLUMNS).all())


CHECK = Check("exact", "Copied rows, even among chance matches", run, hashes=True)
