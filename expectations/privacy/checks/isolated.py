"""Do isolated training people have a synthetic row close by more often than isolated synthetic rows do?

Control people are so few that the near check takes some 75 hits to refuse. Synthetic rows are plentiful, and an
honest generator is no likelier to land beside a training person than beside another of its own rows. So here they
serve as decoys, and enlarge the control group.
"""

from collections.abc import Iterator
from dataclasses import replace

from rowloom.expectations.arrays import some
from rowloom.expectations.privacy.bounds import Ratio
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import TARGETS, Evidence

TIMES_NEARER = 12
CONFIRMATION = 0.01


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.comparable or not (d := evidence.distances).typical:
        return
    close, alone = d.typical / TIMES_NEARER, d.r >= d.typical
    test = Ratio.of(d.s[alone] <= close, d.trained[alone], evidence.ratio_limit)
    # Decoys stand in for people only as well as the generator does, so control people must point the same way.
    if replace(test, limit=1).margin(CONFIRMATION) > 0:
        rows = some(len(evidence.synthetic), TARGETS, evidence.rng("decoys"))
        rows = rows[evidence.people_index.distance(evidence.points[1][rows]) >= d.typical]
        hits = evidence.synthetic_index.distance(evidence.points[1][rows], own=rows) <= close
        test = replace(test, b=test.b + int(hits.sum()), m=test.m + len(rows))
    yield Test(test)


CHECK = Check("isolated", "A small share of rows copied with slight noise", run)
