"""How the membership attack gains from pooling releases: refits of the cascade on the same people.

python benchmarks/privacy_pooled.py DATA
"""

import argparse
from pathlib import Path

from privacy_calibration import real_trial

from rowloom.expectations.privacy.pooled import audit
from rowloom.generators.training import train

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "magic"])
    parser.add_argument("--people", type=int, default=12_500)
    parser.add_argument("--releases", type=int, nargs="+", default=[1, 4, 12])
    args = parser.parse_args()
    for table in args.tables:
        trial = real_trial(args.data, table, args.people, 0)
        models = (train(trial.sides[0], trial.schema, generator="cascade", seed=n) for n in range(max(args.releases)))
        releases = [model.sample(args.people, seed=n) for n, model in enumerate(models)]
        for count in args.releases:
            result = audit(trial.codec, *trial.sides, releases[:count], trial.secret)
            print(table, count, result.outcome, result.figures, flush=True)
