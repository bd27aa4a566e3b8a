"""`rowloom serve`, as the installed command."""

import re
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from flow_tables import countries
from programs import PATIENCE, Prefect, copy_database, environment, have_ended, running, until

from rowloom.tasks import mlflow_server, prefect_server


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("", "has no schedule"),
        ("schedule: nightly", "five cron fields"),
        ("schedule: 0 25 * * *", "not valid cron: bad hour"),
        ("schedule: 0 2 30 2 *", "not valid cron"),
        ("schedule: 0 2 * * *\ntimezone: Lisbon", "timezone: give a zone's name"),
        ("schedule: 0 2 * * *\nwebhook: hooks.test/hunter2", "webhook: give a URL"),
    ],
)
def test_a_bad_schedule_starts_nothing(offline, settings, cause):
    (offline.folder / "rowloom.yaml").write_text(f"source: a.csv\ndestination: out\n{settings}")
    result = offline("serve")
    assert result.status == 2 and cause in result.err and "hunter2" not in result.err
    assert not (offline.folder / ".rowloom").exists()


def test_it_runs_the_schedule_behind_a_password_and_leaves_nothing_when_killed(shop, prefect_home):
    private, hour = shop.folder / ".rowloom", (datetime.now(UTC) + timedelta(hours=12)).hour
    copy_database(prefect_home / "prefect.db", private / "prefect")
    shop.configure(schedule=f"0 {hour} * * *", timezone="Asia/Kolkata", tables={"countries": {"public": True}})
    shop.load(countries=countries())
    with ExitStack() as stack:
        for port in (prefect_server.PORT, mlflow_server.PORT):
            with suppress(OSError):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
        serve = stack.enter_context(running("rowloom serve rowloom.yaml", environment(), shop.folder))
        until(lambda: f"{hour:02}:00 IST" in serve.log.read_text(), serve)
        urls = dict(re.findall(r"(\w+): (http://127\.0\.0\.1:\d+)", serve.log.read_text()))
        login = tuple((private / "login").read_text().strip().split(":"))
        assert login[1] not in serve.log.read_text() and not (private / "login").stat().st_mode & 0o077
        for url in (
            f"{urls['Prefect']}/api/admin/version",
            f"{urls['MLflow']}/api/2.0/mlflow/registered-models/search",
        ):
            answers = [
                httpx.get(url, auth=auth, timeout=PATIENCE, trust_env=False) for auth in (None, ("a", "b"), login)
            ]
            assert [answer.status_code for answer in answers] == [401, 401, 200]
        prefect = Prefect(f"{urls['Prefect']}/api", serve, login)
        assert prefect("/admin/settings")["server"]["analytics_enabled"] is False

        night = prefect.next_scheduled("nightly")
        assert ":30:00" in night["expected_start_time"] and prefect.bring_forward(night).startswith("## Published")
        by_hand = ["rowloom", "run", "rowloom.yaml", "--refit"]
        assert subprocess.check_output(by_hand, env=environment(), text=True).startswith("Published")
        assert len(prefect("/flow_runs/filter", {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}})) == 2

        (shop.private / "staging").mkdir()
        started = serve.children(recursive=True)
        serve.kill()
        assert len(started) >= 3 and have_ended(started) and not (shop.private / "staging").exists()
    assert "Published" in serve.log.read_text() and "Traceback" not in serve.log.read_text()
    with closing(sqlite3.connect(private / "prefect" / "prefect.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        assert database.execute("select distinct paused from deployment").fetchall() == [(1,)]
