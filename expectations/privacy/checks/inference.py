"""Guess one column from the synthetic row that is nearest on the others. Is that easier for training people?"""

from collections.abc import Iterator

import numpy as np

from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Risk
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import FEW_TARGETS, Evidence

COLUMNS = 10
HIDDEN_SHARE = 0.05
"""A wide table hides up to this share of its columns at once, so that they share one search."""
TOLERANCE = 0.05
LIMIT = 10


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.comparable or len(columns := evidence.people.columns) < 2:
        return
    rng, targets = evidence.rng("inference"), evidence.targets(FEW_TARGETS)
    people, synthetic = evidence.people[targets], evidence.points[1]
    names = [column.name for column in evidence.codec.learnt]
    sensitive = {column.name for column in evidence.codec.schema.columns if column.sensitive}
    chosen = sorted(rng.permutation(columns), key=lambda i: names[i] not in sensitive)[:COLUMNS]
    together = max(1, int(len(columns) * HIDDEN_SHARE))
    for start in range(0, len(chosen), together):
        hidden = chosen[start : start + together]
        known = set(columns) - set(hidden)
        guess = synthetic[Index.build(synthetic.only(known)).nearest(people.only(known), rng)]
        for i in hidden:
            right = np.abs(guess.only([i]).values - people.only([i]).values).max(axis=1) <= TOLERANCE
            yield Test(Risk(right, evidence.trained[targets], LIMIT), names[i], "column")


CHECK = Check("inference", "Learning a person's value from their other values", run)
