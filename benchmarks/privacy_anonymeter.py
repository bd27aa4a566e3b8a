"""Print the CPU seconds of Anonymeter's three attacks on the tables in FOLDER. It runs in Anonymeter's environment."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from anonymeter.evaluators import InferenceEvaluator, LinkabilityEvaluator, SinglingOutEvaluator

folder = Path(sys.argv[1])
ori, syn, control = (pd.read_parquet(folder / f"{name}.parquet") for name in ("training", "synthetic", "control"))
columns = list(ori)
# It attacks equally many rows of each side, so it gets fewer targets than the gate takes.
tables = {"ori": ori, "syn": syn, "control": control, "n_attacks": min(len(control), 5_000)}


def inference(secrets, **options):
    for secret in secrets:
        known = [name for name in columns if name != secret]
        InferenceEvaluator(aux_cols=known, secret=secret, **tables | options).evaluate(n_jobs=1)


attacks = {
    "inference": lambda: inference(columns[:10]),
    "linkability": lambda: LinkabilityEvaluator(aux_cols=(columns[::2], columns[1::2]), **tables).evaluate(n_jobs=1),
    "singling out": lambda: SinglingOutEvaluator(n_cols=4, seed=0, **tables).evaluate(mode="multivariate"),
}
inference(columns[:1], n_attacks=10)  # compiles its kernel
seconds = {}
for name, attack in attacks.items():
    start = time.process_time()
    attack()
    seconds[name] = round(time.process_time() - start, 1)
print(json.dumps(seconds))
