"""The deployments' flows, called in this process on the shared Prefect server."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
import yaml
from flow_tables import countries, members
from markdown_it import MarkdownIt

from rowloom.config import Config
from rowloom.errors import DecisionError, InputError
from rowloom.tasks import home


@pytest.fixture
def deployments(prefect_home):
    from rowloom.flows import deployments

    return deployments


@pytest.fixture
def stored(prefect_home):
    """Asks Prefect's database."""
    with closing(sqlite3.connect(prefect_home / "prefect.db")) as database:
        yield database


def last_summary():
    from prefect.artifacts import Artifact

    return Artifact.get("rowloom-summary")


def test_the_work_pool_gets_the_deployments_that_are_served(deployments):
    listed = yaml.safe_load((Path(__file__).parents[2] / "prefect.yaml").read_text())["deployments"]
    assert {each["name"]: (each["entrypoint"], each["parameters"], each.get("schedules")) for each in listed} == {
        name: (
            f"{flow.fn.__module__}.{flow.fn.__name__}",
            {"config": "{{ $ROWLOOM_CONFIG }}", **parameters},
            cron and [{"cron": cron, "timezone": "UTC"}],
        )
        for name, (flow, parameters, cron) in deployments.DEPLOYMENTS.items()
    }


def test_a_second_pipeline_leaves_the_deployments_of_the_first_alone(deployments, tmp_path):
    config = Config(source="a.csv", destination="out", schedule="30 1 * * *", timezone="Europe/Lisbon")

    def nightly(pipeline):
        return deployments.served(tmp_path / f"{pipeline}.yaml", config, pipeline)[0]

    (first := nightly("shop")).apply()
    assert (first.schedules[0].schedule.cron, first.schedules[0].schedule.timezone) == ("30 1 * * *", "Europe/Lisbon")
    assert [nightly(name).full_name for name in ("shop", "bank")] == ["rowloom/nightly", "rowloom/bank-nightly"]
    config = config.model_copy(update={"schedule": "0 2 LW * *"})
    with pytest.raises(InputError, match="does not take the schedule"):
        nightly("shop")


def test_a_failed_run_leaves_a_summary_in_which_names_stay_text(deployments, shop):
    name = "``` <img src=x> [a](b) *c*"
    shop.load(**{name: countries()})
    with pytest.raises(DecisionError):
        deployments.synthesize("rowloom.yaml")
    *heading, block = MarkdownIt().parse(last_summary().data)
    assert [token.content for token in heading] == ["", "Needs a decision", ""]
    assert block.type == "code_block" and name in block.content


def test_a_run_waits_for_the_lock(deployments, shop, monkeypatch):
    shop.configure(tables={"countries": {"public": True}})
    shop.load(countries=countries())
    is_held, is_wanted, acquire = threading.Event(), threading.Event(), home.FileLock.acquire

    def hold():
        with home.open_pipeline(shop.folder / ".rowloom", "shop"):
            is_held.set()
            is_wanted.wait()

    def acquire_after_a_miss(lock, timeout=None, **options):
        try:
            return acquire(lock, 0)
        except home.Timeout:
            if timeout > home.LOCK_PATIENCE:
                is_wanted.set()
            return acquire(lock, timeout)

    threading.Thread(target=hold, daemon=True).start()
    is_held.wait()
    monkeypatch.setattr(home.FileLock, "acquire", acquire_after_a_miss)
    assert deployments.synthesize("rowloom.yaml", scheduled=True).status == "published" and is_wanted.is_set()


def test_sampling_and_retention_need_no_source_and_prefect_sees_no_condition(deployments, shop, stored):
    from prefect.logging.handlers import APILogWorker

    shop.night(members=members(600))
    shop.configure(source="${NOT_SET_ANYWHERE}")
    assert deployments.prune("rowloom.yaml").text in last_summary().data
    Path("where.txt").write_text("plan=gold\n\nage=31..47\n")
    deployments.sample("rowloom.yaml", "members", "more.csv", rows=20, where_file="where.txt")
    rows = pd.read_csv("more.csv")
    assert len(rows) == 20 and set(rows["plan"]) == {"gold"} and rows["age"].between(31, 47).all()
    assert "have not met the privacy gate" in last_summary().data

    Path("where.txt").write_text("plan=zorvik-7f3a")
    with pytest.raises(InputError, match="with the conditions in"):
        deployments.sample("rowloom.yaml", "members", "more.csv", where_file="where.txt")
    APILogWorker.drain_all()
    records = "".join(stored.iterdump())
    assert "with the conditions in" in records and "zorvik-7f3a" not in records and "31..47" not in records
