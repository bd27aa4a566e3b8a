"""Are the most isolated training people hit more often than isolated control people?

This assumes that the former are no easier to hit by chance.
"""

from collections.abc import Iterator

import numpy as np

from rowloom.expectations.arrays import Floats, Ints, some
from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Ratio
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import TARGETS, Evidence

FEWEST, MOST = 10, 1_000
ALL_PAIRS = 50_000
"""Above this many people, isolation is measured against a sample."""


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.comparable or not (d := evidence.distances).typical:
        return
    people, r = _isolation(evidence)
    top = people[np.argsort(-r, kind="stable")[: np.clip(len(r) // 100, FEWEST, MOST)]]
    hits = evidence.synthetic_index.distance(evidence.people[top]) <= d.typical / 16
    control = np.flatnonzero(~d.trained)
    control = control[np.argsort(-d.r[control], kind="stable")[: (len(control) + 1) // 2]]
    chance = d.s[control] <= d.typical / 16
    yield Test(Ratio(int(hits.sum()), len(hits), int(chance.sum()), len(chance), evidence.ratio_limit))


def _isolation(evidence: Evidence) -> tuple[Ints, Floats]:
    """Every training person, and their `r`."""
    n_people, training = len(evidence.trained), np.flatnonzero(evidence.trained)
    if len(training) <= TARGETS:
        d = evidence.distances
        return evidence.targets()[d.trained], d.r[d.trained]
    sample = some(n_people, n_people if n_people <= ALL_PAIRS else TARGETS, evidence.rng("outliers"))
    own = np.full(n_people, -1)
    own[sample] = np.arange(len(sample))
    return training, Index.build(evidence.people[sample]).distance(evidence.people[training], own=own[training])


CHECK = Check("outliers", "A few copied outliers", run)
