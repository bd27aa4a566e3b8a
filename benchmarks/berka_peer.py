"""MOSTLY AI's SDK on the Parquet tables in a folder. It runs in the peers' environment, and adds two samples."""

import json
import os
import resource
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
from mostlyai.sdk import MostlyAI

CONTEXTS = {"disp": "account", "loan": "account", "order": "account", "trans": "account", "card": "disp"}


def cpu_seconds():
    """The SDK trains and samples in processes that it never waits for, and a child counts only once waited for."""
    with suppress(ChildProcessError):
        while True:
            os.wait()
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def table(path):
    """A table can have one context parent, so a share's client is its other key. A district is a label."""
    name, rows = path.stem, pd.read_parquet(path)
    parents = {CONTEXTS[name]: True} if name in CONTEXTS else {}
    parents |= {"client": False} if name == "disp" else {}
    return {
        "name": name,
        "data": rows.astype({"district_id": str}) if "district_id" in rows else rows,
        "primary_key": f"{name}_id",
        "foreign_keys": [{"column": f"{p}_id", "referenced_table": p, "is_context": c} for p, c in parents.items()],
        "tabular_model_configuration": {"enable_model_report": False},
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    mostly = MostlyAI(local=True, local_dir=tempfile.mkdtemp(), quiet=True)
    generator = mostly.train(config={"name": "berka", "tables": [table(path) for path in folder.glob("*.parquet")]})
    cost = {"fit": cpu_seconds()}
    for sample in "first", "second":
        tables = mostly.generate(generator).data()
        cost.setdefault("sample", cpu_seconds() - cost["fit"])
        (folder / sample).mkdir()
        for name, rows in tables.items():
            rows.to_parquet(folder / sample / f"{name}.parquet")
    (folder / "cost.json").write_text(json.dumps(cost))
