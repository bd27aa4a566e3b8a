"""Releases add up. This attacks all of a table's at once, as an analyst who kept every snapshot could."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.checks import membership
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.privacy.gate import MAX_ALPHA, judge
from rowloom.expectations.privacy.verdict import Result
from rowloom.expectations.space import embed
from rowloom.tables.codec import TableCodec


def audit(
    codec: TableCodec, training: pd.DataFrame, control: pd.DataFrame, releases: Iterable[pd.DataFrame], secret: bytes
) -> Result:
    """The membership attack, with each person's distance to the nearest row of any release. One is held at a time.

    `training` and `control` are the people who were on that side in every release.
    """
    releases = iter(releases)
    evidence = Evidence(codec, training, control, next(releases), secret)
    if not evidence.comparable:
        return judge(membership.CHECK, [], MAX_ALPHA)
    distances, targets = evidence.distances, evidence.people[evidence.targets()]
    for release in releases:
        protected = codec.protect(codec.encode(release), evidence.rng("protection"))
        index = Index.build(embed(codec, evidence.protected[0], protected)[1])
        distances = replace(distances, s=np.minimum(distances.s, index.distance(targets)))
    return judge(membership.CHECK, [membership.test(distances)], MAX_ALPHA)
