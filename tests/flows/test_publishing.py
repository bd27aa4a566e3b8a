import hashlib
import re
import shutil
import sqlite3
import stat
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from flow_tables import countries, members

CASCADE = ("--generator", "cascade")


def last_flow_run():
    """The newest flow run and the names of its tasks. Those arrive a little after the run has ended."""
    from prefect import get_client
    from prefect.client.schemas.filters import FlowRunFilter
    from prefect.client.schemas.sorting import FlowRunSort, TaskRunSort

    with get_client(sync_client=True) as client:
        (run,) = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC, limit=1)
        for _ in range(300):
            of_run = FlowRunFilter(id={"any_": [run.id]})
            tasks = client.read_task_runs(flow_run_filter=of_run, sort=TaskRunSort.EXPECTED_START_TIME_ASC)
            if tasks and tasks[-1].name == "update_registry":
                break
            time.sleep(0.1)
    return run, [task.name for task in tasks]


def test_a_run_publishes_and_its_champion_samples(project, monkeypatch):
    import mlflow

    real = members()
    real.to_parquet("members.parquet")
    result = project.run("members.parquet")
    assert result.status == 0, result.err

    made = pd.read_parquet(project.latest / "members.parquet")
    assert len(made) == 1_230
    assert made.dtypes.equals(real.dtypes)
    assert made["member_id"].is_unique and not made["email"].isin(real["email"]).any()
    assert abs(made["age"].corr(made["spend"]) - real["age"].corr(real["spend"])) < 0.15
    entry = project.manifest["tables"]["members"]
    assert (entry["status"], entry["rows"], entry["model_version"]) == ("passed", 1_230, 1)
    assert (
        entry["checksum"] == "sha256:" + hashlib.sha256((project.latest / "members.parquet").read_bytes()).hexdigest()
    )
    assert project.latest.readlink().parts == ("snapshots", project.manifest["snapshot"])
    assert {path.name for path in project.latest.iterdir()} == {"members.parquet", "manifest.json", "report.html"}
    assert stat.S_IMODE((project.folder / ".rowloom").stat().st_mode) == 0o700
    assert not (project.private / "staging").exists()
    (operators,) = (project.private / "reports").iterdir()
    assert operators.read_text() != (project.latest / "report.html").read_text()

    run, tasks = last_flow_run()
    assert run.state.is_completed() and run.parameters == {"pipeline": "shop"}
    steps = ["train members cascade", "train members forest", "choose members", "sample members"]
    assert tasks[:10] == ["look", "ingest", "validate_source", "decide", "plan", "start_services", *steps]
    assert tasks.count("gate members") == 1

    tracked = mlflow.MlflowClient(project.mlflow_uri).get_run(entry["mlflow_run"]).data
    assert tracked.params["generator"] == entry["generator"]
    assert {"gate.passed", "shape", "contest.forest.detection", "seconds.train.cascade"} <= set(tracked.metrics)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.mlflow_uri)
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    champion = mlflow.pyfunc.load_model("models:/shop.members@champion")
    ask = pd.DataFrame({"rows": [25], "seed": [1]})
    assert champion.predict(ask).shape == (25, len(real.columns))
    assert champion.predict(ask).equals(champion.predict(ask))
    assert len(champion.predict(ask[["rows"]])) == 25


def test_types_and_spellings_come_back(project):
    rows, rng = members(800).drop(columns="member_id"), np.random.default_rng(0)
    seen = rows["joined"] + pd.to_timedelta(rng.integers(86_400, size=800), "s")
    typed = pa.table(
        {
            "price": pa.array(rows["spend"]).cast(pa.decimal128(12, 2)),
            "seen": pa.array(seen).cast(pa.timestamp("ms", "Europe/Lisbon")),
            "day": pa.array(rows["joined"]).cast(pa.date32()),
            "tier": pa.array(pd.Categorical(rows["plan"], ["gold", "basic"], ordered=True)),
            "opted_in": pa.array(rows["visits"] > 30),
            "floor": pa.array(rows["age"], pa.uint8()),
            "tags": [[f"tag{number}"] for number in range(800)],
            "nothing": pa.nulls(800, pa.string()),
        }
    )
    (source := project.folder / "source").mkdir()
    pq.write_table(typed, source / "typed.parquet")
    spelt = {
        "branch": rng.choice(["0042", "0107"], 800),
        "at": seen.dt.strftime("%d.%m.%Y %H:%M:%S"),
        "kg": rows["spend"],
    }
    pd.DataFrame(spelt).to_csv(source / "spelt.csv", sep=";", decimal=",", index=False)
    result = project.run("source", *CASCADE)
    assert result.status == 0, result.err
    assert pq.read_schema(project.latest / "typed.parquet").equals(pq.read_schema(source / "typed.parquet"))
    header, *lines = (project.latest / "spelt.csv").read_text().splitlines()
    assert (header, len(lines)) == ("branch;at;kg", 800)
    assert all(re.fullmatch(r"0\d{3};\d\d\.\d\d\.\d{4} \d\d:\d\d:\d\d;\d+(,\d\d?)?", line) for line in lines)


def test_the_same_source_is_unchanged_and_would_give_the_same_rows(project):
    members().to_parquet("members.parquet")
    project.run("members.parquet", *CASCADE)
    first, rows = project.manifest["snapshot"], pd.read_parquet(project.latest / "members.parquet")

    members().sample(frac=1, random_state=0).to_parquet("members.parquet", index=False)
    again = project.run("members.parquet", *CASCADE)
    assert (again.status, project.manifest["snapshot"]) == (0, first) and again.out.startswith("Unchanged")

    members().to_parquet("members.parquet")
    shutil.rmtree("out")
    assert project.run("members.parquet", *CASCADE).status == 0
    assert pd.read_parquet(project.latest / "members.parquet").equals(rows)

    assert project.run("members.parquet", *CASCADE, "--scale", "2").status == 0
    assert pq.read_metadata(project.latest / "members.parquet").num_rows == 2_470
    assert len(list(project.folder.glob("out/snapshots/*"))) == 2


def test_the_contract_follows_the_last_good_run(project):
    (source := project.folder / "source").mkdir()

    def night(frame, *options):
        frame.to_parquet(source / "members.parquet")
        return project.run("source", *CASCADE, *options)

    night(members())
    first = project.manifest["snapshot"]
    lost = night(members().drop(columns="age").astype({"spend": str}))
    assert lost.status == 3 and project.manifest["snapshot"] == first
    assert "'age' is gone" in lost.err and "'spend' was double and is now string" in lost.err
    assert lost.err.rstrip().endswith("--accept-changes")

    countries().to_parquet(source / "countries.parquet")
    wider = members(1_300).assign(diagnosis="flu")
    grown = night(wider)
    assert grown.status == 0 and "left out: countries, members.diagnosis" in grown.out
    assert set(project.manifest["left_out"]) == {"countries", "members.diagnosis"}
    assert pq.read_schema(project.latest / "members.parquet").names == list(members().columns)
    assert "members.diagnosis" in night(wider).out

    assert night(wider.drop(columns="age"), "--accept-changes", "--public", "countries").status == 0
    assert "diagnosis" in pq.read_schema(project.latest / "members.parquet").names
    (source / "countries.parquet").unlink()
    assert "'countries' is gone" in night(wider.drop(columns="age")).err


def test_a_public_table_is_copied_but_for_emails_and_phones(project):
    depots = pd.DataFrame(
        {
            "depot": ["North", "South", "East"],
            "email": ["ann@depots.test", None, "eve@depots.test"],
            "phone": ["+44 20 7946 1111", "+44 20 7946 2222", "+44 20 7946 3333"],
            "hours": ["9 to 5", "ring +44 20 7946 4444 first", "closed"],
            "bays": [4, 7, 2],
        }
    )
    depots.to_csv("depots.csv", index=False)
    assert project.run("depots.csv", "--public", "depots").status == 0
    copy = pd.read_parquet(project.latest / "depots.parquet")
    assert copy[["depot", "bays"]].equals(depots[["depot", "bays"]])
    assert copy["email"].isna().tolist() == [False, True, False]
    text = (project.latest / "depots.csv").read_text()
    assert "depots.test" not in text and not any(digits in text for digits in ("1111", "2222", "3333", "4444"))
    assert project.manifest["tables"]["depots"]["status"] == "public"


def test_people_are_still_counted_when_their_column_is_excluded(project):
    visits = members(1_500).drop(columns=["member_id", "email"]).assign(customer_id=lambda rows: rows.index // 5)
    visits.to_parquet("visits.parquet")
    stopped = project.run("visits.parquet", "--exclude", "visits.customer_id")
    assert stopped.status == 4 and "has 300 people" in stopped.err
    assert project.run("visits.parquet", "--exclude", "visits.customer_id", "--accept", "visits", *CASCADE).status == 0
    assert "customer_id" not in pq.read_schema(project.latest / "visits.parquet").names
    assert project.manifest["tables"]["visits"]["status"] == "accepted, unverified"


def test_a_tables_name_cannot_lead_out_of_the_snapshot(project, monkeypatch):
    import mlflow

    with closing(sqlite3.connect("shop.sqlite")) as connection:
        members(700).to_sql("../a b?", connection, index=False)
    assert project.run("sqlite:///shop.sqlite", *CASCADE).status == 0
    entry = project.manifest["tables"]["../a b?"]
    assert list(entry["files"]) == ["%2E.%2Fa b%3F.parquet"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.mlflow_uri)
    assert len(mlflow.pyfunc.load_model(f"models:/{entry['model']}@champion").predict({"rows": 3})) == 3


def test_the_deployed_flow_runs_from_a_file_and_tracks_where_it_is_told(project, empty_mlflow_store, monkeypatch):
    import mlflow

    from rowloom.flows.synthesis import synthesize

    (folder := project.folder / "elsewhere").mkdir()
    members().to_parquet(folder / "members.parquet")
    uri = f"sqlite:///{shutil.copy(empty_mlflow_store, project.folder / 'team.db')}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("SHOP", "members.parquet")
    settings = f"name: team\nsource: ${{SHOP}}\ndestination: out\neffort: quick\ncluster: {project.options[-1]}\n"
    (folder / "rowloom.yaml").write_text(settings + "generators: [cascade]")
    assert synthesize(str(folder / "rowloom.yaml")).status == "published"
    assert synthesize(str(folder / "rowloom.yaml")).status == "unchanged"
    assert (folder / "out/latest/members.parquet").exists() and (folder / ".rowloom/pipelines/team").exists()
    assert mlflow.MlflowClient(uri).get_model_version_by_alias("team.members", "champion").version == 1


@pytest.mark.parametrize("workers", [None, 0], ids=["no scheduler", "no workers"])
def test_an_unusable_cluster_is_named(project, monkeypatch, workers):

    from rowloom.tasks import cluster

    monkeypatch.setattr(cluster, "PATIENCE", 1)
    members().to_parquet("members.parquet")
    with servers.dask_cluster(n_workers=0) as idle:
        address = idle.scheduler_address
        if workers is None:
            idle.close()
        result = project.run("members.parquet", "--cluster", address)
    assert result.status == 2 and address in result.err
    assert ("has no workers" if workers == 0 else "No Dask scheduler answers") in result.err
