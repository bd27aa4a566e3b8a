"""Is the real row nearest to a synthetic row a training person's more often than their numbers explain?"""

from collections.abc import Iterator

from rowloom.expectations.arrays import some
from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Normal, share
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence

PROBES = 5_000
LIMIT = 10


def measure(evidence: Evidence, probes: int = PROBES) -> Normal:
    rng, (real, synthetic) = evidence.rng("nearest share"), evidence.points
    rows = Index.build(real).nearest(synthetic[some(len(synthetic), probes, rng)], rng)
    return share(evidence.owner[rows], evidence.trained, LIMIT)


def run(evidence: Evidence) -> Iterator[Test]:
    if evidence.comparable:
        yield Test(measure(evidence))


CHECK = Check("nearest-share", "Broad memorising", run)
