"""The `saint` generator without the critic, on one thread, and what SAINT as a judge says of its rows."""

import argparse
import json
import time
from pathlib import Path

import pandas as pd
from scorer import score
from threadpoolctl import threadpool_limits

import rowloom
from rowloom.expectations.fidelity.scores import measure
from rowloom.tasks import judging

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("tables", nargs="*", default=["shoppers", "telco", "loan"])
    args = parser.parse_args()
    for table in args.tables:
        real, unseen = (pd.read_parquet(args.data / table / f"{side}.parquet") for side in ("train", "test"))
        target = json.loads((args.data / table / "about.json").read_text())["target"]
        with threadpool_limits(1):
            began = time.process_time()
            model = rowloom.fit(real, "saint", critic=False)
            fitted = time.process_time()
            made = model.sample(len(real), seed=0)
            sampled = time.process_time()
            judged = measure(model.codec, real, unseen, made, target=target, judge=judging.saint()).scores
            cost = {"fit": fitted - began, "sample": sampled - fitted, "judging": time.process_time() - sampled}
            result = {name: round(seconds, 1) for name, seconds in cost.items()} | score(table, made, args.data)
        result |= {name: x for name, x in judged.items() if name.startswith("saint_")}
        print(json.dumps({"table": table} | result), flush=True)
