"""Does the distance to the synthetic rows tell training people from control people?

Distances are taken relative to a person's isolation, which allows for the density of real people as DOMIAS does.
"""

from collections.abc import Iterator

import numpy as np

from rowloom.expectations.privacy.bounds import auc
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Distances, Evidence

LIMIT = 0.54


def run(evidence: Evidence) -> Iterator[Test]:
    if evidence.comparable:
        yield test(evidence.distances)


def test(d: Distances) -> Test:
    relative = np.divide(d.s, d.s + d.r, out=np.full(len(d.s), 0.5), where=d.s + d.r != 0)
    return Test(auc(-relative, d.trained, LIMIT))


CHECK = Check("membership", "Telling who was in the data", run)
