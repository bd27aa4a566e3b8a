"""Take combinations of four values that one synthetic row and one real person have. Is that a training person?"""

from collections.abc import Iterator

import numpy as np

from rowloom.expectations.arrays import row_codes
from rowloom.expectations.privacy.bounds import share
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.crowds import holdings

SETS = 30
WIDTH = 4
BIN = 0.1
LIMIT = 15


def run(evidence: Evidence) -> Iterator[Test]:
    if not evidence.comparable or len(columns := evidence.people.columns) < WIDTH:
        return
    rng, n_real = evidence.rng("singling out"), len(evidence.owner)
    landings = []
    for chosen in sorted({tuple(sorted(rng.choice(columns, WIDTH, replace=False))) for _ in range(SETS)}):
        real, synthetic = (points.only(chosen) for points in evidence.points)
        values = np.vstack([real.values, synthetic.values])
        codes = row_codes(np.where(real.is_label, values, np.floor(values / BIN)))
        held, holder = holdings(codes[:n_real], evidence.owner)
        single = [np.bincount(side, minlength=len(codes)) == 1 for side in (held, codes[n_real:])]
        landings.append(holder[(single[0] & single[1])[held]])
    if len(probes := np.concatenate(landings)):
        yield Test(share(probes, evidence.trained, LIMIT))


CHECK = Check("singling-out", "Partly copied rows", run)
