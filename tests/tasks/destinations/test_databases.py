"""What every database does as a destination. All rows are made up."""

import datetime as dt
import sys
from dataclasses import replace
from decimal import Decimal
from subprocess import PIPE, Popen
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from warehouse_tables import EVERY_TYPE, SHOP, definitions

from rowloom.errors import InputError, PassingError
from rowloom.tasks import sources
from rowloom.tasks.databases import duck
from rowloom.tasks.databases.definitions import ColumnDefinition
from rowloom.tasks.destinations.database import Database
from rowloom.tasks.sources import Definition, Reference, SourceTable


@pytest.fixture(params=["postgres", "sqlite_file", "duckdb_file"])
def target(request):
    database = request.getfixturevalue(request.param)
    url = database.url + "?schema=public" * (request.param == "postgres")
    return SimpleNamespace(url=url, run=database.run, connect=database.connect, kind=request.param)


@pytest.fixture
def shop(sqlite_file):
    source = replace(sqlite_file, path=sqlite_file.path.with_name("source.sqlite"))
    source.run(SHOP)
    return source


def test_keys_and_constraints_come_back_night_after_night(target, shop, publish):
    for _ in range(2):
        assert publish.copy(shop.url, target.url) == []
    real, made = (sources.read(url).tables for url in (shop.url, target.url))
    assert list(made) == list(real)
    for name, table in made.items():
        assert (table.key, table.unique) == (real[name].key, real[name].unique)
        assert set(table.references) == set(real[name].references)
        assert sorted(table.rows.to_pylist(), key=str) == sorted(real[name].rows.to_pylist(), key=str)
    for row in ["9, NULL, 1, 9, NULL", "9, 'a', 1, 0, NULL"]:
        with pytest.raises(Exception, match=r"(?i)not.null|check"):
            target.run(f"INSERT INTO a_lines VALUES ({row})")
    assert publish.at(target.url).holds(publish.last) and not publish.at(target.url).holds("night-1")
    assert target.run("SELECT snapshot, report FROM _rowloom") == [(publish.last, "<p>Made up.")]


def test_an_empty_table_is_published_with_its_keys(target, shop, publish):
    shop.run("DELETE FROM a_lines")
    assert publish.copy(shop.url, target.url) == []
    made = sources.read(target.url).tables["a_lines"]
    assert (made.rows.shape, made.key, len(made.references)) == ((0, 5), ("id",), 2)


def test_keys_that_were_inferred_or_lead_nowhere(target, publish):
    inferred = (Reference(("code",), "parents", ("code",)), Reference(("code",), "unpublished", ("id",)))
    children = SourceTable("children", pa.table({"code": ["a", None]}), ("gone",), inferred)
    assert publish(target.url, children, SourceTable("parents", pa.table({"code": ["a"]}))) == []
    made = sources.read(target.url).tables
    assert (made["children"].references, made["parents"].unique) == (inferred[:1], (("code",),))


def test_an_inferred_key_leaves_a_nullable_column_nullable(postgres, publish):
    postgres.run("CREATE TABLE t AS SELECT 1 AS id")
    publish(postgres.url, replace(sources.read(postgres.url).tables["t"], key=("id",)))
    assert definitions(postgres, "synthetic", "t") == (definitions(postgres, "public", "t")[0], ["UNIQUE id"])


def test_tables_in_a_cycle(target, publish):
    def table(name, other):
        return SourceTable(name, pa.table({"id": [1], "to": [1]}), ("id",), (Reference(("to",), other, ("id",)),))

    for _ in range(2):
        left_off = publish(target.url, table("a", "b"), table("b", "a"))
        n_references = sum(len(each.references) for each in sources.read(target.url).tables.values())
        assert (len(left_off), n_references) == ((1, 1) if target.kind == "duckdb_file" else (0, 2))


def test_what_the_rows_break_is_left_off_and_named_until_they_obey_it(target, publish):
    columns = {
        "id": ColumnDefinition(required=True),
        "code": ColumnDefinition(width=2),
        "n": ColumnDefinition(required=True),
    }
    definition = Definition(
        "mysql", columns | {"excluded": ColumnDefinition()}, ("`n` > 0", "`id` > 0", "`excluded` > 0")
    )

    def night(code, n, parent):
        rows = pa.table({"id": [1, 2], "code": code, "n": n, "parent": pa.array(parent, pa.int64())})
        own = (Reference(("parent",), "t", ("id",)),)
        return publish(target.url, SourceTable("t", rows, ("id",), own, (("code",),), definition))

    assert night(["a", "b"], [1, 2], [None, 1]) == []
    lines = night(["marker", "marker"], [None, -1], [None, 7])
    assert sorted(line.removeprefix("Table 't' is published without ").partition(":")[0] for line in lines) == [
        *("NOT NULL on 'n'", "a check on (n)", "the key (parent) into 't'", "the type of 'code'"),
        "the unique key (code)",
    ]
    assert target.run("SELECT left_off FROM _rowloom") == [("\n".join(lines),)] and "marker" not in str(lines)
    made = sources.read(target.url).tables["t"]
    assert (len(made.rows), made.key, len(made.definition.checks)) == (2, ("id",), 1)
    assert night(["a", "b"], [1, 2], [None, 1]) == []
    assert sources.read(target.url).tables["t"].unique == (("code",),)


def test_names_and_text_stay_text(target, publish):
    name, texts = 'x"; DROP TABLE y; -- %s ?', ["'); --", "", None, "\\.", 'a,"b"\n', "\\N", "ü"]
    names = ['a"b', "net.total", "net", "order", "50%s"]
    definition = Definition("mysql", {"order": ColumnDefinition(labels=(*filter(None, texts), ""))})
    rows = pa.table(dict.fromkeys(names, texts))
    for _ in range(2):
        assert publish(target.url, SourceTable(name, rows, unique=(("50%s",),), definition=definition)) == []
    made = sources.read(target.url).tables[name].rows
    assert made.to_pydict() == rows.to_pydict()


def test_types_from_files(target, publish):
    kept = {
        "big": [2**63 - 1, None],
        "price": pa.array([Decimal("-0.10"), None], pa.decimal128(12, 2)),
        "dose": [1e-9 / 3, None],
        "ok": [False, None],
        "day": [dt.date(9999, 12, 31), None],
        "opens": pa.array([dt.time(9, 30), None], pa.time32("ms")),
        "sent": pa.array([dt.datetime(2024, 1, 31, 9, 30, 0, 250_000), None], pa.timestamp("ns")),
        "seen": pa.array([dt.datetime(2024, 6, 1, tzinfo=dt.UTC), None], pa.timestamp("ms", "Asia/Kolkata")),
        "tier": pa.array(["0042", None]).dictionary_encode(),
        "photo": [b"\0\xff", None],
        "nothing": pa.nulls(2),
    }
    others = {
        "wait": pa.array([dt.timedelta(days=40, seconds=1.5), None], pa.duration("ns")),
        "tags": [['a "b"', None], None],
        "point": [{"x": 1}, None],
    }
    assert publish.columns(target.url, **kept, **others) == []
    made = sources.read(target.url).tables["t"].rows
    assert made.select(list(kept)).to_pydict() == pa.table(kept).to_pydict()
    wanted = {
        "postgres": [dt.timedelta(days=40, seconds=1.5), ['a "b"', None], '{"x": 1}'],
        "duckdb_file": [dt.timedelta(days=40, seconds=1.5), ['a "b"', None], {"x": 1}],
        "sqlite_file": [40 * 86_400 + 1.5, '["a \\"b\\"", null]', '{"x": 1}'],
    }
    assert [made[name][0].as_py() for name in others] == wanted[target.kind]


def test_postgres_checks_and_types_reach_the_other_databases(postgres, duckdb_file, sqlite_file, publish):
    postgres.run(EVERY_TYPE.format(rows=12))
    query = "SELECT count(*), sum(visits), max(plan), sum(CASE WHEN born < '1970-01-01' THEN 1 END) FROM everything"
    for each in (duckdb_file, sqlite_file):
        assert publish.copy(postgres.url, each.url) == []
        assert each.run(query) == postgres.run(query)
        with pytest.raises(Exception, match="CHECK"):
            each.run("UPDATE everything SET plan = 'tin'")
    real, made = (sources.read(each.url).tables["everything"].rows for each in (postgres, duckdb_file))
    assert (
        made.drop_columns("raw").drop_columns("details").to_pydict()
        == real.drop_columns(["raw", "details"]).to_pydict()
    )


@pytest.mark.parametrize(
    ("kind", "columns", "describe"),
    [
        (
            "sqlite_file",
            "b NVARCHAR(9), c DATETIME, d NUMERIC(6,2), e INTEGER PRIMARY KEY",
            "SELECT * FROM pragma_table_info('t')",
        ),
        ("duckdb_file", "b ENUM('x', 'y'), c TIMESTAMP_S, d DECIMAL(6,2), e HUGEINT", "DESCRIBE t"),
    ],
)
def test_a_file_keeps_the_definitions_of_its_own_kind(request, publish, kind, columns, describe):
    real = request.getfixturevalue(kind)
    real.run(
        f"CREATE TABLE t (a INT NOT NULL, {columns}); INSERT INTO t VALUES (1, 'x', '2024-01-31T09:30:00', 1.5, 2)"
    )
    made = replace(real, path=real.path.with_stem("made"))
    assert publish.copy(real.url, made.url) == []
    assert (made.run(describe), made.run("SELECT * FROM t")) == (real.run(describe), real.run("SELECT * FROM t"))


def test_analysts_views_and_tables_outlast_a_snapshot(target, publish):
    publish(target.url, *(SourceTable(name, pa.table({"x": [1]})) for name in ("t", "gone")))
    target.run("CREATE VIEW total AS SELECT sum(x) AS x FROM t; CREATE TABLE notes AS SELECT 5 AS x")
    publish.columns(target.url, x=[2, 3], y=["new", "column"])
    assert target.run("SELECT * FROM total UNION ALL SELECT * FROM notes") == [(5,), (5,)]
    assert list(sources.read(target.url).tables) == ["notes", "t"]
    with pytest.raises(InputError, match="holds a 'notes' that rowloom did not create"):
        publish.columns(target.url, "notes", x=[1])
    target.run("DROP VIEW total; DROP TABLE t; CREATE TABLE t AS SELECT 7 AS x")
    assert not publish.at(target.url).holds("night-2")
    with pytest.raises(InputError, match="holds a 't' that rowloom did not create"):
        publish.columns(target.url, x=[1])
    assert target.run("SELECT * FROM t UNION ALL SELECT * FROM notes ORDER BY 1") == [(5,), (7,)]


def test_only_an_empty_place_or_the_pipelines_own_is_written_to(target, publish, stranger):
    target.run("CREATE TABLE theirs AS SELECT 1 AS x")
    with pytest.raises(InputError, match="holds 'theirs', which rowloom did not create"):
        publish.columns(target.url, x=[1])
    target.run("DROP TABLE theirs")
    publish.columns(target.url, x=[1])
    with pytest.raises(InputError, match="belongs to the pipeline 'shop'"):
        stranger.columns(target.url, x=[2])
    assert target.run("SELECT * FROM t") == [(1,)]


def test_names_that_the_database_would_confuse_are_refused(target, publish):
    names = ["x" * 63 + end for end in "aA"]
    with pytest.raises(InputError, match="cannot tell apart"):
        publish.at(target.url).check({"t": names})
    for _ in range(2):
        assert publish.columns(target.url, names[0], **{names[0]: [1]}) == []
    assert publish.at(target.url).holds(publish.last)


def test_a_failure_at_the_last_moment_changes_nothing(target, publish, monkeypatch, tmp_path):
    publish.columns(target.url, x=[1])
    monkeypatch.setattr(Database, "_record", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        publish.columns(target.url, x=["retyped"], y=[2])
    assert target.run("SELECT * FROM t") == [(1,)] and publish.at(target.url).holds("night-1")
    assert not list(tmp_path.glob(".*partial*"))


def test_a_reader_keeps_the_snapshot_that_it_began_with(target, publish):
    def night(x):
        publish(target.url, *(SourceTable(name, pa.table({"x": [x]}), ("x",)) for name in "ab"))

    night(1)
    with target.connect(**{"read_only": True} if target.kind == "duckdb_file" else {}) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if target.kind == "postgres" else "BEGIN")
        assert reader.execute("SELECT * FROM a").fetchall() == [(1,)]
        night(2)
        assert reader.execute("SELECT * FROM b").fetchall() == [(1,)]
    assert target.run("SELECT * FROM a, b") == [(2, 2)]


def test_a_file_that_is_being_written_is_left_alone(sqlite_file, publish):
    publish.columns(sqlite_file.url, x=[1])
    sqlite_file.path.chmod(0o640)
    with sqlite_file.connect() as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (x)")
        with pytest.raises(PassingError, match="open for writing"):
            publish.columns(sqlite_file.url, x=[2])
    publish.columns(sqlite_file.url, x=[3])
    assert sqlite_file.run("SELECT * FROM t LEFT JOIN notes") == [(3, None)]
    assert sqlite_file.path.stat().st_mode & 0o777 == 0o640


def test_a_duckdb_file_that_another_program_may_write_to_is_left_alone(duckdb_file, publish):
    publish.columns(duckdb_file.url, x=[1])
    hold = "import duckdb, sys; database = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with Popen([sys.executable, "-c", hold, duckdb_file.url], stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(PassingError, match="open for writing"):
            publish.columns(duckdb_file.url, x=[2])
    assert duckdb_file.run("SELECT * FROM t") == [(1,)]


def test_a_file_that_is_no_database_is_not_replaced(tmp_path, publish):
    for name in ("notes.sqlite", "notes.duckdb"):
        (path := tmp_path / name).write_text("theirs" * 1000)
        with pytest.raises(InputError, match="it is not a"):
            publish.columns(str(path), x=[1])
        assert path.read_text() == "theirs" * 1000


def test_duckdb_gets_the_memory_that_its_keys_need(duckdb_file, publish, monkeypatch):
    monkeypatch.setattr(duck, "MEMORY", 8)
    rows = pa.table({"code": np.random.default_rng(0).integers(2**62, size=400_000)})
    assert publish(duckdb_file.url, SourceTable("t", rows, ("code",))) == []
    made = sources.read(duckdb_file.url).tables["t"]
    assert made.key == ("code",) and made.rows.equals(rows)
    everything = sources.Choice(queries={"q": "SELECT len(list(code::text || code::text)) AS n FROM t"})
    assert sources.read(duckdb_file.url, choice=everything).tables["q"].rows["n"].to_pylist() == [400_000]
