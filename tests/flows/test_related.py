from uuid import NAMESPACE_OID, uuid5

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from related_tables import hospital


def write(project, frames):
    (source := project.folder / "source").mkdir()
    for name, frame in frames.items():
        frame.to_parquet(source / f"{name}.parquet")


def clinic():
    """With eight doctors, a list of departments, 40 admissions of no patient, and an empty table."""
    frames = hospital(900)
    frames["doctors"] = pd.DataFrame({"doctor_id": np.arange(8) + 1, "email": [f"dr{i}@example.org" for i in range(8)]})
    frames["doctors"]["salary"] = 91_357 + np.arange(8)
    frames["patients"]["doctor_id"] = np.arange(900) % 8 + 1
    frames["departments"] = pd.DataFrame(
        {"ward": ["general", "heart", "lungs", "surgery"], "name": ["One", "Two", "Six", "Ten"]}
    )
    frames["admissions"].loc[:39, "patient_id"] = 5000 + np.arange(40)
    return frames | {"complaints": frames["admissions"][["admission_id", "cost"]][:0]}


def test_related_files_load_into_postgresql_with_every_key_on(project, postgres, monkeypatch):
    import mlflow

    write(project, clinic())
    options = "--name", "shop", "--public", "departments", "--accept", "doctors", *project.options
    result = project("run", "source", "--to", postgres.url, *options)
    assert result.status == 0 and "without" not in result.out and "8 rows of placeholders" in result.out
    keys = postgres.run("select conrelid::regclass::text from pg_constraint where contype = 'f' and convalidated")
    assert sorted(table for (table,) in keys) == ["synthetic.admissions"] * 2 + ["synthetic.patients"]
    assert postgres.run("select count(*), count(salary) from synthetic.doctors") == [(8, 0)]
    assert postgres.run("select count(*) from synthetic.complaints") == [(0,)]
    (report,) = (project.private / "reports").glob("*analysts.html")
    assert "<td>admissions.patient_id</td><td>patients</td><td>40</td>" in report.read_text()
    assert "person-membership" in report.read_text() and "<svg" in report.read_text()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.mlflow_uri)
    served = mlflow.pyfunc.load_model("models:/shop.admissions@champion").predict(pd.DataFrame({"rows": [50]}))
    assert served.shape == (50, 6)


def test_tables_whose_keys_are_uuids_go_on_from_night_to_night(shop):
    def night(frames):
        for name, frame in frames.items():
            ids = {
                column: pa.array([uuid5(NAMESPACE_OID, f"{column}{number}").bytes for number in cells], pa.uuid())
                for column, cells in frame.filter(like="_id").items()
            }
            pq.write_table(pa.table(dict(frame.items()) | ids), f"source/{name}.parquet")
        assert shop.night().startswith("Published")

    frames = {
        name.replace("department", "ward"): frame.rename(columns={"ward": "ward_id"})
        for name, frame in clinic().items()
    }
    shop.configure(tables={"patients": {"key": "patient_id"}, "wards": {"public": True}, "doctors": {"accept": True}})
    night(frames)
    night(frames | {"admissions": frames["admissions"][:-9]})
    for key in "patient_id", "ward_id":
        held, wanted = (pq.read_table(shop.latest / f"{name}s.parquet")[key] for name in (key[:-3], "admission"))
        assert held.type == pa.uuid() and set(wanted.drop_null().to_pylist()) <= set(held.to_pylist())


def test_related_tables_are_refused_together(project, copier):
    frames = hospital(900)
    write(project, frames | {"patients": frames["patients"].assign(height=np.random.default_rng(0).normal(size=900))})
    result = project.run("source", *copier)
    assert result.status == 4 and "privacy gate refused" in result.err and not (project.folder / "out").exists()


def test_a_first_run_asks_about_related_tables_and_init_shows_their_keys(offline):
    write(offline, clinic())
    result = offline.run("source")
    assert result.status == 4 and result.err.strip().endswith("--public departments --accept doctors")
    assert offline("init", "source").status == 0
    text = (offline.folder / "rowloom.yaml").read_text()
    assert "#   patients  → doctors\n#   └─ admissions  → departments\n" in text
    keys = yaml.safe_load(text)["tables"]["admissions"]["references"]
    assert {"columns": ["patient_id"], "table": "patients", "to": ["patient_id"]} in keys
