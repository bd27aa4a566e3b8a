"""Bad nights. Kills are in test_kills.py, and lost database connections beside the sources and destinations."""

import itertools
import json
import shutil

import pandas as pd
import pytest
from flow_tables import countries, members
from servers import unanswered_port

from rowloom.errors import PassingError
from rowloom.generators import training
from rowloom.tasks import files, home, step
from rowloom.tasks.destinations.folder import Folder


def is_whole(shop):
    tables = shop.manifest["tables"].values()
    return all(files.checksum(shop.latest / name) == known for t in tables for name, known in t["files"].items())


def test_a_disk_that_fills_at_any_write_loses_nothing(shop, monkeypatch):
    shop.configure(tables={"countries": {"public": True}})
    shop.night(countries=countries())
    sync = files.sync
    for room in itertools.count():
        left = itertools.count(room, -1)

        def fill(path, left=left):
            if next(left) <= 0:
                raise OSError(28, "No space left on device")
            sync(path)

        shop.load(countries=countries().assign(country=["Axa", "Bex", f"Number {room}"]))
        with monkeypatch.context() as patch:
            patch.setattr(files, "sync", fill)
            result = shop("run", "rowloom.yaml")
        assert is_whole(shop) and not (shop.private / "staging").exists()
        if not result.status:
            break
        assert result.status == 1 and "No space left on device" in result.err
    assert room > 20 and f"Number {room}" in set(pd.read_parquet(shop.latest / "countries.parquet")["country"])
    assert not list(shop.folder.glob("out/**/*.partial"))


def test_a_passing_fault_is_tried_again_after_longer_pauses(shop, monkeypatch):
    def flaky(*arguments, publish=Folder.publish):
        if next(tries) < 3:
            raise PassingError("The connection was lost.")
        return publish(*arguments)

    pauses = []
    monkeypatch.setattr(Folder, "publish", flaky)
    monkeypatch.setattr(step, "time", type("Clock", (), {"sleep": pauses.append, "perf_counter": float}))
    shop.configure(tables={"countries": {"public": True}})
    tries = itertools.count()
    assert "The connection was lost." in shop.night(countries=countries(), status=1)
    tries, pauses[:] = itertools.count(), []
    assert shop.night("--scheduled").startswith("Published") and pauses == [2, 10, 60]


def test_an_unreachable_mlflow_costs_no_fit_and_no_snapshot(shop, monkeypatch):
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    def lost(*arguments, **options):
        raise MlflowException("API request to http://ann:hunter2@mlflow failed")

    with unanswered_port() as port, monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@127.0.0.1:{port}")
        said = shop.night(members=members(700), status=1)
    assert "Cannot use the MLflow store at MLFLOW_TRACKING_URI" in said and "hunter2" not in said

    for call in "create_model_version", "set_registered_model_alias":
        with monkeypatch.context() as patch:
            patch.setattr(MlflowClient, call, lost)
            assert "hunter2" not in shop.night(status=1)
        monkeypatch.setattr(training, "train", lambda *given, **named: pytest.fail("a finished fit was repeated"))
    assert is_whole(shop) and not shop.aliases()
    assert shop.night().startswith("Unchanged") and shop.aliases() == {"champion": 1}
    assert not list(shop.private.glob("fits/*"))


def test_damaged_files_are_named_and_made_again(shop):
    shop.night(members=members(700))
    first = shop.manifest
    shutil.rmtree("out")
    assert shop.night().startswith("Published") and shop.manifest == first

    (arrays,) = shop.private.glob("editions/*/models/*/arrays.npz")
    arrays.write_bytes(arrays.read_bytes()[:-99])
    damaged = shop("sample", "members", "-o", "more.csv")
    assert damaged.status == 1 and "damaged. The next run refits it" in damaged.err
    assert "the stored copy is damaged" in shop.night("--scheduled")
    assert shop.manifest["tables"]["members"]["checksum"] == first["tables"]["members"]["checksum"]
    assert shop("sample", "members", "-o", "more.csv").status == 0


def test_a_second_run_at_once_is_turned_away_and_the_state_can_still_be_read(shop, monkeypatch):
    def publish_and_meanwhile(*arguments, publish=Folder.publish):
        meanwhile.extend([shop("run", "rowloom.yaml"), shop("rollback"), shop("status")])
        return publish(*arguments)

    meanwhile = []
    monkeypatch.setattr(home, "LOCK_PATIENCE", 0)
    monkeypatch.setattr(Folder, "publish", publish_and_meanwhile)
    shop.configure(tables={"countries": {"public": True}})
    shop.night(countries=countries())
    assert [(each.status, "already running" in each.err) for each in meanwhile] == [(1, True), (1, True), (0, False)]
    assert meanwhile[-1].out.rstrip().endswith("running") and is_whole(shop)
    assert [run["status"] for run in json.loads((shop.private / "state.json").read_text())["runs"]] == ["published"]


def test_a_rollback_undoes_a_switch_that_its_run_never_noted(shop, monkeypatch):
    def switch_and_die(*arguments, publish=Folder.publish):
        publish(*arguments)
        raise OSError(28, "No space left on device")

    shop.configure(tables={"countries": {"public": True}})
    shop.night(countries=countries())
    first = shop.manifest
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "publish", switch_and_die)
        shop.night(countries=countries()[:2], status=1)
    assert shop.manifest != first and shop("rollback").status == 0 and shop.manifest == first
    assert "as it was rolled back" in shop.night() and shop.manifest == first
