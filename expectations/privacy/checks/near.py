"""Is a synthetic row much nearer to a person than any other real person is, more often for training people?"""

from collections.abc import Iterator

from rowloom.expectations.privacy.bounds import Ratio
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence


def run(evidence: Evidence) -> Iterator[Test]:
    if evidence.comparable:
        d = evidence.distances
        for times in (4, 16):
            yield Test(Ratio.of((d.r > 0) & (d.s <= d.r / times), d.trained, evidence.ratio_limit))


CHECK = Check("near", "Copies with noise added", run)
