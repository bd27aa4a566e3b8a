"""The cheap fingerprint stays while the source does, and follows every change to it. All rows are made up."""

import os

import pytest
import servers

from rowloom.tasks import glance as module
from rowloom.tasks import intake


@pytest.fixture
def glance(opened):
    def glance(source, **settings):
        with opened(source, **settings) as run:
            return module.glance(run)

    return glance


def test_a_file_that_is_rewritten_at_once_with_its_size_and_times_is_seen_to_change(glance, tmp_path):
    (folder := tmp_path / "in" / "sales" / "year=2024").mkdir(parents=True)
    (path := folder / "part-0.parquet").write_text("0")
    seen, before = [glance(tmp_path / "in")], path.stat()
    for digit in "12345":
        path.write_text(digit)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append(glance(tmp_path / "in"))
    (tmp_path / "in" / "towns.csv").write_text("town\nKiel\n")
    seen.append(glance(tmp_path / "in"))
    assert len({None, *seen}) == 8 and glance(tmp_path / "in") == seen[-1]
    assert glance(tmp_path / "absent.csv") is None


def test_a_change_that_is_only_in_a_journal_is_seen(glance, opened, sqlite_file, monkeypatch):
    sqlite_file.run("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS x")
    first = glance(sqlite_file.url)
    with opened(sqlite_file.url) as run:
        intake.ingest(run)
    assert first and glance(sqlite_file.url) == first
    with sqlite_file.connect() as writer:
        writer.execute("UPDATE t SET x = 2")
        assert glance(sqlite_file.url) is None
        monkeypatch.setattr(module, "SETTLED", 0)
        second = glance(sqlite_file.url)
        writer.execute("UPDATE t SET x = 3")
        assert len({None, first, second, glance(sqlite_file.url)}) == 4


def test_a_query_on_a_file_may_read_anything_so_it_has_no_fingerprint(glance, duckdb_file):
    duckdb_file.run("CREATE TABLE t AS SELECT 1 AS x")
    assert glance(duckdb_file.url) and glance(duckdb_file.url, queries={"q": "SELECT now()"}) is None


def test_objects_are_known_by_their_tags(glance, bucket):
    seen = []
    for name, text in [("a.csv", b"x\n1"), ("a.csv", b"x\n2"), ("b.csv", b"x\n2")]:
        bucket.system.pipe_file(f"{bucket.name}/in/{name}", text)
        seen += [glance(f"{bucket.url}/in")]
    assert len({None, *seen}) == 4 and glance(f"{bucket.url}/in") == seen[-1]
    one = glance(f"{bucket.url}/in/a.csv")
    bucket.system.pipe_file(f"{bucket.name}/in/a.csv", b"x\n3")
    assert len({None, one, glance(f"{bucket.url}/in/a.csv")}) == 3


def test_postgres_sums_up_its_rows_and_definitions(glance, postgres):
    postgres.run("CREATE TABLE t (x int, y text, z json, pay int); INSERT INTO t VALUES (1, NULL), (2, 'b')")
    seen = [glance(postgres.url, exclude=["t.pay"])]
    postgres.run("UPDATE t SET pay = 9 WHERE x = 1")
    assert glance(postgres.url, exclude=["t.pay"]) == seen[0]
    for change in [
        "UPDATE t SET y = '' WHERE x = 1",
        "UPDATE t SET x = 3 - x",
        "INSERT INTO t SELECT * FROM t UNION ALL SELECT * FROM t",
        "ALTER TABLE t ALTER x TYPE bigint",
        "ALTER TABLE t RENAME y TO w",
        "ALTER TABLE t ADD more int",
        "ALTER TABLE t ADD CHECK (x > 0)",
        "CREATE TABLE u (x int)",
    ]:
        postgres.run(change)
        seen.append(glance(postgres.url, exclude=["t.pay"]))
    assert len({None, *seen}) == 10


def test_a_source_that_fails_has_none(glance):
    with servers.unanswered_port() as port:
        assert glance(f"postgresql://ann@127.0.0.1:{port}/shop") is None
