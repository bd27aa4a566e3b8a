"""Do two halves of a person's row lead to the same synthetic row more often for training people?"""

from collections.abc import Iterator

import numpy as np

from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Risk
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import FEW_TARGETS, Evidence

LIMIT = 5


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.comparable or len(columns := evidence.people.columns) < 2:
        return
    rng, targets = evidence.rng("linkability"), evidence.targets(FEW_TARGETS)
    people, synthetic = evidence.people[targets], evidence.points[1]
    left, right = (
        Index.build(synthetic.only(half)).nearest(people.only(half), rng)
        for half in np.array_split(rng.permutation(columns), 2)
    )
    yield Test(Risk(left == right, evidence.trained[targets], LIMIT))


CHECK = Check("linkability", "Joining two records of one person", run)
