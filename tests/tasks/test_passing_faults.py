"""Which faults of sources and destinations are worth another try, and that another try works. All rows are made up."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import servers

from rowloom.errors import InputError, PassingError, UnreachableError
from rowloom.tasks import intake, sources, step
from rowloom.tasks.sources import postgres as postgres_source

CUT_OFF = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'rowloom'
"""


def test_a_connection_that_is_lost_while_reading_is_made_again(postgres, opened, monkeypatch):
    postgres.run("CREATE TABLE t AS SELECT n, repeat('x', 500) AS note FROM generate_series(1, 40000) AS n")
    cuts, parsed = [], postgres_source._parsed

    def cut_once(*arguments):
        cuts.extend([] if cuts else postgres.run(CUT_OFF))
        return parsed(*arguments)

    monkeypatch.setattr(postgres_source, "PART_BYTES", 2**20)
    monkeypatch.setattr(postgres_source, "_parsed", cut_once)
    monkeypatch.setattr(step, "PAUSES", (0,))
    with opened(postgres.url) as run:
        heard = []
        run.progress = lambda doing, *_: heard.append(doing)
        assert intake.ingest(run).tables["t"].frame().n.tolist() == list(range(1, 40_001))
    assert len(cuts) == 1 and "Trying again" in heard[1]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_server_that_is_down_may_come_back_but_a_wrong_login_will_not(server, request):
    database = request.getfixturevalue(server)
    with servers.unanswered_port() as port, pytest.raises(UnreachableError):
        sources.read(replace(database, port=port).url)
    for wrong in (replace(database, user="nobody"), replace(database, name="absent")):
        with pytest.raises(InputError) as caught:
            sources.read(wrong.url)
        assert not isinstance(caught.value, PassingError)


def test_a_locked_file_may_be_free_soon(sqlite_file, monkeypatch):
    monkeypatch.setattr("rowloom.tasks.databases.sqlite.LOCK_PATIENCE", 0)
    with sqlite_file.connect() as writer:
        writer.executescript("CREATE TABLE t AS SELECT 1 AS x; BEGIN EXCLUSIVE")
        with pytest.raises(PassingError, match="locked"):
            sources.read(sqlite_file.url)


@pytest.mark.parametrize(("status", "cause"), [(503, "busy"), (429, "busy"), (403, "denied"), (200, "lost")])
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_store_that_is_busy_or_breaks_off_may_recover(scheme, status, cause, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Length", "99" if status == 200 else "0")
            self.end_headers()

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        for name, value in servers.s3_environment(site).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
        with pytest.raises((InputError, PassingError), match=cause) as caught:
            sources.read(f"{site}/t.csv" if scheme == "http" else "s3://made-up/t.csv")
        server.shutdown()
    assert isinstance(caught.value, PassingError) == (cause != "denied")
