"""A few of the kills benchmark's kills, in the steps that change what lasts."""

import kills
import pytest


@pytest.fixture(scope="module")
def line(prefect_home):
    with kills.host() as line:
        yield line


@pytest.mark.parametrize(("place", "steps"), [("folder", ["register", "publish"]), ("postgres", ["store", "publish"])])
def test_killed_runs_break_no_snapshot(line, scheduler, tmp_path, request, place, steps):
    database = request.getfixturevalue("postgres") if place == "postgres" else None
    trial = kills.Trial(tmp_path, line, scheduler, seed=0, database=database)
    trial.suffer(len(steps), spared=0, targets=steps)
    assert trial.kills.total() == len(steps) and trial.counts["left staged data"] and trial.counts["polls"]

    if database:
        database.run("UPDATE synthetic.orders SET total = total + 1 WHERE order_id = 1")
    else:
        (tmp_path / "out/latest/orders.parquet").write_bytes(b"")
    with pytest.raises(kills.BrokenError, match="orders"):
        trial.read()
