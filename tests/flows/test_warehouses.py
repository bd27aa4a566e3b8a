"""Whole runs from and to databases and buckets. All rows are made up."""

import json
import logging
import shlex
from pathlib import Path

import duckdb
import pytest
import servers
from flow_tables import members
from warehouse_tables import EVERY_TYPE, definitions

CASCADE = ("--generator", "cascade")


def test_a_table_of_every_type_goes_from_postgres_to_postgres(project, postgres, prefect_home, caplog):
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    caplog.set_level(logging.DEBUG, "psycopg")
    postgres.run(f"ALTER DATABASE {postgres.name} SET TimeZone = 'Australia/Sydney'")
    postgres.run(EVERY_TYPE.format(rows=1_200))
    command = ("run", postgres.url, "--to", postgres.url, *CASCADE, *project.options)
    result = project(*command)
    assert result.status == 0, result.err
    assert "published without" not in result.out
    assert definitions(postgres, "synthetic", "everything") == definitions(postgres, "public", "everything")

    def both(selected):
        return [postgres.run(f"SELECT {selected}".format(f"{each}.everything")) for each in ("public", "synthetic")]

    for column in ("batch", "opted_in", "mood", "branch", "region", "term", "opens"):
        real, made = both(f"DISTINCT {column}::text FROM {{}} ORDER BY 1")
        assert made == real, column
    for measure in (
        "(valid_to = 'infinity')::int",
        "(ends = 'infinity')::int",
        "price / 900",
        "extract(epoch FROM wait) / 540000",
    ):
        real, made = both(f"avg({measure})::float FROM {{}}")
        assert made[0][0] == pytest.approx(real[0][0], abs=0.05), measure
    assert both("avg((extract(hour FROM seen) BETWEEN 9 AND 16)::int) > 0.9 FROM {}") == [[(True,)]] * 2
    assert both("count(*) FROM {} t WHERE t::text ~ 'marker|Zorvik|quellmail|6d61726b6572'") == [[(1_200,)], [(0,)]]
    (report,) = project.folder.glob(".rowloom/pipelines/*/reports/*-for-analysts.html")
    assert str(report) in result.out and postgres.run("SELECT report FROM synthetic._rowloom") == [
        (report.read_text(),)
    ]

    again = project(*command)
    assert again.out.startswith("Unchanged")
    APILogWorker.drain_all()
    EventsWorker.drain_all()
    written = [path for folder in (project.folder, prefect_home) for path in folder.rglob("*") if path.is_file()]
    said = [result.out, result.err, again.out, again.err]
    said += [caplog.text, str(postgres.run("SELECT * FROM synthetic._rowloom")), *map(str, written)]
    assert {"mlflow.db", "prefect.db", "state.json"} <= {path.name for path in written}
    assert not [path for path in written if servers.PASSWORD.encode() in path.read_bytes()]
    assert servers.PASSWORD not in "".join(said)


def test_a_query_in_a_configuration_goes_from_mariadb_to_duckdb(project, mariadb, monkeypatch):
    mariadb.run("CREATE TABLE members (member_id int PRIMARY KEY, plan varchar(5), age int)")
    rows = members(900)[["member_id", "plan", "age"]].to_numpy().tolist()
    mariadb.run(f"INSERT INTO members VALUES {', '.join(str(tuple(row)) for row in rows)}")
    monkeypatch.setenv("SHOP_URL", mariadb.url)
    queries = "queries: {adults: 'SELECT * FROM members WHERE member_id <= 800'}"
    Path("rowloom.yaml").write_text(f"source: ${{SHOP_URL}}\ndestination: made.duckdb\n{queries}\n")
    result = project("run", "rowloom.yaml", *CASCADE, *project.options)
    assert result.status == 0, result.err
    with duckdb.connect("made.duckdb", read_only=True) as made:
        assert made.sql("SELECT count(DISTINCT member_id), max(plan) FROM adults").fetchall() == [(800, "gold")]


def test_a_file_in_a_bucket_is_published_to_the_bucket(project, bucket):
    bucket.system.pipe_file(f"{bucket.name}/in/members.csv", members(700).to_csv(index=False).encode())
    command = ("run", f"{bucket.url}/in/members.csv", "--to", f"{bucket.url}/out", *CASCADE, *project.options)
    result = project(*command)
    assert result.status == 0, result.err
    folder = f"{bucket.name}/out/{bucket.system.cat_file(f'{bucket.name}/out/latest').decode()}"
    manifest = json.loads(bucket.system.cat_file(f"{folder}/manifest.json"))
    stored = {Path(path).name for path in bucket.system.ls(folder)}
    assert stored == {"manifest.json", "report.html", "members.csv", "members.parquet"}
    assert manifest["tables"]["members"]["rows"] == 700 and f"s3://{folder}/report.html" in result.out
    assert project(*command).out.startswith("Unchanged")


def test_the_printed_command_works_and_has_no_password(offline, postgres, monkeypatch):
    postgres.run("CREATE TABLE visits AS SELECT n % 50 AS minutes, n % 3 AS floor FROM generate_series(1, 200) AS n")
    target = f"--to={postgres.url}?schema=made"
    result = offline("run", postgres.url, target)
    assert result.status == 4 and servers.PASSWORD not in result.err
    assert "with ROWLOOM_SOURCE_PASSWORD and ROWLOOM_DESTINATION_PASSWORD set to the password" in result.err
    for variable in ("ROWLOOM_SOURCE_PASSWORD", "ROWLOOM_DESTINATION_PASSWORD"):
        monkeypatch.setenv(variable, servers.PASSWORD)
    with pytest.raises(pytest.fail.Exception, match="a service was started"):
        offline(*shlex.split(result.err.splitlines()[-1])[1:])

    monkeypatch.setenv("SHOP_URL", postgres.url)
    assert 'rowloom run "$SHOP_URL" --to out --accept visits' in offline("run", postgres.url, "--to", "out").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("URL URL", "unexpected extra argument"),
        ("URL --too=URL", "--too"),
        ("URL --to URL?schema=public", "holds 'visits', which rowloom did not create"),
        ("URL --schema public --to URL?schema=public", "overlaps the source"),
        ("URL --to URL --include visit", "no table or view 'visit'"),
        ("URL --to URL --query SELECT", "a name for its table"),
        ("URL --to URL?sslmod=require", "sslmod"),
        ("URL --to WRONG", "password authentication failed"),
        ("WRONG --to URL", "ROWLOOM_SOURCE_PASSWORD"),
        ("URL --to nosuchdb://ann:hunter2@/shop", "cannot publish to nosuchdb://"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(offline, postgres, arguments, cause):
    postgres.run("CREATE TABLE visits AS SELECT 'marker' AS x")
    for word, url in {"URL": postgres.url, "WRONG": postgres.url.replace(servers.PASSWORD, "hunter2")}.items():
        arguments = arguments.replace(word, url)
    result = offline("run", *arguments.split())
    (line,) = result.err.splitlines()
    assert result.status == 2 and cause in line
    assert not any(secret in line for secret in (servers.PASSWORD, "hunter2", "marker"))
    assert postgres.run("SELECT x, to_regnamespace('synthetic') FROM visits") == [("marker", None)]
