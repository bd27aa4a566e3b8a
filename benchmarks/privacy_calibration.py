"""Put stand-ins, or rowloom's generators, through the privacy gate on real tables and count the refusals.

    python benchmarks/privacy_calibration.py DATA
    python benchmarks/privacy_calibration.py DATA --generator cascade --generator forest --seeds 10

DATA holds NAME/train.parquet and NAME/test.parquet. Each seed draws other people and splits them anew.
"""

import argparse
from collections import Counter
from pathlib import Path

import pandas as pd
from privacy_stand_ins import HONEST, LEAKY, Trial, fresh_rows

from rowloom.generators.training import train
from rowloom.tables.inference import infer_schema

TABLES = ["adult", "default", "magic", "beijing", "bank"]


def real_trial(data, table, people, seed):
    """Duplicates are dropped, or a spare row could be a training person's own."""
    rows = pd.concat([pd.read_parquet(data / table / f"{part}.parquet") for part in ("train", "test")])
    rows = rows.drop_duplicates().sample(frac=1, random_state=seed, ignore_index=True)
    return Trial(rows[:people], infer_schema(rows, table), seed, spare=rows[people:])


def outputs(trial, generators):
    for name in generators:
        model = train(trial.sides[0], trial.schema, generator=name, seed=trial.seed)
        yield name, model.sample(len(trial.source), seed=trial.seed)
    for name, stand_in in ({} if generators else LEAKY | HONEST).items():
        if stand_in is not fresh_rows or len(trial.spare):
            yield name, trial.output(stand_in)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=TABLES)
    parser.add_argument("--people", type=int, default=12_500)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--generator", action="append", default=[])
    args = parser.parse_args()

    runs = []
    for table in args.tables:
        for seed in range(args.seeds):
            trial = real_trial(args.data, table, args.people, seed)
            for name, synthetic in outputs(trial, args.generator):
                verdict = trial.verdict(synthetic, accepted=True)
                print(table, seed, name, verdict.status, *verdict.failed, flush=True)
                excess = {result.check: result.figures.excess for result in verdict.results if result.figures}
                runs.append({"table": table, "output": name, "failed": verdict.failed} | excess)

    runs = pd.DataFrame(runs)
    refusals = runs.groupby(["output", "table"], sort=False)["failed"].agg(lambda f: f"{f.map(bool).sum()}/{len(f)}")
    print("\nRefusals", refusals.unstack(sort=False).to_string(), "\nChecks that fired", sep="\n")
    for name, failed in runs.groupby("output", sort=False)["failed"]:
        print(f"{name}: {dict(Counter(failed.explode().dropna()))}")
    honest = runs[~runs["output"].isin(LEAKY)].drop(columns=["table", "failed"]).dropna(axis=1, how="all")
    print("\nExcess of honest output", honest.groupby("output").agg(["mean", "max"]).T.round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
