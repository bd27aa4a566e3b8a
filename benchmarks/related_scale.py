"""CPU seconds and peak memory to fit and sample made-up patients and their admissions, at each size given."""

import resource
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from related_tables import hospital, relate

from rowloom.generators.related.fitting import fit_database

ROWS_A_PATIENT = 3.44

if __name__ == "__main__":
    fit_database(relate(hospital(300)), effort="quick").sample()
    for n_rows in map(int, sys.argv[1:]):
        frames, began = hospital(round(n_rows / ROWS_A_PATIENT)), time.process_time()
        model = fit_database(relate(frames))
        fitted = time.process_time()
        model.sample(seed=0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        size, times = (
            sum(map(len, frames.values())),
            f"fit {fitted - began:.1f} s, sample {time.process_time() - fitted:.1f} s",
        )
        print(f"{size:,} rows: {times}, {peak:.2f} GB", flush=True)
