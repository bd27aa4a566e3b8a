"""The installed command in a process of its own, with the embedded Prefect server and local Dask workers."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

ROWLOOM = Path(sys.executable).with_name("rowloom")


def test_the_demo_publishes_with_clean_output(tmp_path):
    for name in ("user", "tmp"):
        (tmp_path / name).mkdir()
    ours = ("PREFECT_", "MLFLOW_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {"HOME": str(tmp_path / "user"), "TMPDIR": str(tmp_path / "tmp")}
    result = subprocess.run(
        [ROWLOOM, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")

    demo = tmp_path / "rowloom-demo"
    learnt = [start for name in ("customers", "order_lines", "orders") for start in (f"{name}:", "  A person")]
    starts = ["The shop in", "Published", *learnt, "products:", "Report:", "Operator's"]
    lines = result.stdout.splitlines()
    assert len(lines) == len(starts) and all(map(str.startswith, lines, starts)), result.stdout
    assert "made up" in lines[0] and Path(lines[-2].removeprefix("Report: ")).exists()
    tables = json.loads((demo / "published/latest/manifest.json").read_text())["tables"]
    statuses = {name: (table["status"], table["rows"]) for name, table in tables.items()}
    assert (statuses["products"], statuses["customers"]) == (("public", 60), ("passed", 3_000))
    assert statuses["orders"][0] == statuses["order_lines"][0] == "passed"

    with closing(sqlite3.connect(demo / ".rowloom/prefect/prefect.db")) as prefect:
        assert prefect.execute("select state_type from flow_run").fetchall() == [("COMPLETED",)]
        states = dict(prefect.execute("select name, state_type from task_run"))
    assert {"ingest", "gate orders", "publish"} <= set(states) and set(states.values()) == {"COMPLETED"}
    assert not list((tmp_path / "tmp").iterdir()) and not (tmp_path / "user/.prefect").exists()


def test_help_and_bad_options_load_no_heavy_library():
    script = (
        "import sys; from rowloom.cli.main import main; "
        "statuses = main(['run', '--help']), main(['run', 'a.csv', '--to', 'out', '--scale', '0']); "
        "print(*statuses, {'pandas', 'prefect', 'mlflow', 'distributed'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-1] == "0 2 set()"


def test_the_opening_steps_load_no_library_that_only_later_ones_need():
    later = {"xgboost", "sklearn", "matplotlib", "great_expectations", "prefect", "mlflow", "distributed"}
    code = f"import sys, rowloom.flows.foreground; print(*sys.modules.keys() & {later})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
