"""Which tables a later run makes again."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from flow_tables import countries, members

from rowloom import config
from rowloom.expectations.contest import Score, choose
from rowloom.flows.opening import opened, survey
from rowloom.generators.registry import GENERATORS
from rowloom.tasks import intake, modelling
from rowloom.tasks.releases.archive import Shelf
from rowloom.tasks.run import Request

ROWS = members(1_300)


def reasons(shop, days=0, is_scheduled=True, **frames):
    """Why a run after so many days would make each table again."""
    shop.load(**frames)
    with opened(
        config.parse(config.read(Path("rowloom.yaml"))), shop.folder, Request(is_scheduled=is_scheduled)
    ) as run:
        run.started_at += timedelta(days)
        return {bundle.name: bundle.why for bundle in survey(run) if bundle.is_due}


def test_a_scheduled_run_refits_on_growth_drift_or_age_and_only_those_tables(shop, monkeypatch):
    before, guests = ROWS[:1_200], members(700, seed=5).drop(columns="member_id")
    shop.night(members=before, guests=guests)
    first = shop.manifest

    later = ROWS[:1_223].assign(joined=ROWS["joined"] + pd.Timedelta(days=900))
    assert shop.night("--scheduled", members=later).startswith("Kept") and shop.manifest == first
    with monkeypatch.context() as patch:
        patch.setattr(intake, "ingest", lambda run: pytest.fail("the source was staged"))
        assert shop.night("--scheduled").startswith("Kept")
    assert reasons(shop, days=6) == {}
    assert reasons(shop, days=7) == {"members": "the snapshot has reached max_age"}
    assert reasons(shop, is_scheduled=False) == {"members": "the source has changed"}
    assert reasons(shop, days=99, members=before) == {}
    assert reasons(shop, members=ROWS[:1_176]) == {"members": "the size of 'members' has moved by 2%"}
    assert reasons(shop, members=before.assign(spend=before["spend"] * 1.5)) == {
        "members": "'members' has drifted in 'spend'"
    }
    shop.configure(max_age=0)
    assert reasons(shop, members=ROWS[:1_201]) == {"members": "the snapshot has reached max_age"}

    shop.configure()
    assert "Made members again, as the size" in shop.night("--scheduled", members=ROWS[:1_224])
    tables = shop.manifest["tables"]
    assert tables["guests"] == first["tables"]["guests"] and tables["members"]["model_version"] == 2
    assert tables["members"]["run"] == shop.manifest["snapshot"] != tables["guests"]["run"]
    assert tables["members"]["source_fingerprint"] != first["tables"]["members"]["source_fingerprint"]
    assert shop.registry.get_run(tables["members"]["mlflow_run"]).data.params["run"] == tables["members"]["run"]
    assert "guests" in (shop.latest / "report.html").read_text()

    shop.configure(exclude=["guests"])
    assert shop.night("--scheduled").startswith("Published")
    assert shop.manifest["tables"] == {"members": tables["members"]} and not shop.aliases("guests")


def test_the_champions_generator_is_refitted_alone_and_challenged_in_a_contest(shop):
    def candidates():
        return shop.registry.get_run(shop.manifest["tables"]["members"]["mlflow_run"]).data.params["candidates"]

    shop.configure(generators=[])
    shop.night(members=ROWS[:1_200])
    winner = shop.manifest["tables"]["members"]["generator"]
    shop.night(members=ROWS)
    assert candidates() == winner
    second, said = shop.manifest, shop.night("--contest", "--scheduled")
    assert "The 2 releases of members passed the pooled audit" in said and "No generator beat" in said
    assert shop.manifest == second


def test_a_contest_does_not_make_again_what_was_rolled_back(shop, monkeypatch):
    monkeypatch.setitem(GENERATORS, "rival", GENERATORS["cascade"])
    shop.configure(generators=["cascade", "rival"])
    for winner, options in ("cascade", []), ("rival", ["--contest"]):
        monkeypatch.setattr(modelling, "choose", lambda *_, winner=winner, **__: choose({winner: Score()}))
        assert shop.night(*options, members=ROWS[:700]).startswith("Published")
    assert shop("rollback").status == 0 and shop.night("--contest").startswith("Waiting")


def test_a_table_is_refitted_when_its_people_come_to_have_many_rows(shop):
    visits = members(2_100).drop(columns=["member_id", "email"]).assign(patient_id=ROWS.index[:700].repeat(3))
    shop.configure(tables={"visits": {"person": "patient_id", "key": []}})
    shop.night(visits=visits[::3])
    assert "Made visits again" in shop.night(visits=visits)


def test_a_changed_query_is_a_changed_configuration(shop):
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        ROWS.to_sql("members", connection, index=False)
    shop.configure(source="shop.sqlite", queries={"willing": "select * from members"})
    shop.night()
    shop.configure(source="shop.sqlite", queries={"willing": "select * from members where member_id > 3"})
    assert reasons(shop) == {"willing": "the configuration or the columns have changed"}


def test_releases_that_together_tell_too_much_freeze_the_refits(shop):
    shop.night(members=ROWS[:1_200])
    shop.night(members=ROWS)
    # As if between them the two had come close to every training person.
    with opened(config.parse(config.read(Path("rowloom.yaml"))), shop.folder, Request(refit=True)) as run:
        trained = ROWS[survey(run)[0].units[0].sides["members"] == 0]
    for number, trace in enumerate(shop.private.glob("editions/*/traces/members.parquet")):
        trained[number::2].to_parquet(trace, index=False)
        (shelf := Shelf(trace.parents[1])).seal(shelf.read())
    shop.configure(promotion="manual")
    shop.night("--refit")
    assert "refits are frozen" in shop.night("--contest", status=4)
    shop.configure()
    assert "as the pooled audit has frozen it" in shop.night() and shop("promote").status == 4
    shop.configure(effort="normal")
    assert "refits are frozen" in shop.night(status=4)
    shop.configure()
    assert shop("clear", "rowloom.yaml", "--table", "members").status == 0
    assert shop.night("--contest").startswith("Published")


def test_a_users_suite_stops_a_run_and_quotes_no_value(shop):
    import great_expectations as gx
    import great_expectations.expectations as gxe

    expectations = [
        gxe.ExpectTableRowCountToBeBetween(min_value=3),
        gxe.ExpectColumnValuesToBeInSet(column="country", value_set=["Arland", "Borovia", "Cresta"]),
    ]
    Path("suite.json").write_text(json.dumps(gx.ExpectationSuite("known", expectations).to_json_dict()))
    shop.configure(tables={"countries": {"public": True, "suites": "suite.json"}})
    shop.night(countries=countries())
    said = shop.night("--accept-changes", status=3, countries=countries().replace("Cresta", "Zorvik"))
    assert "suite suite.json: expectation 2, expect_column_values_to_be_in_set on column 'country', is not met." in said
    assert not any(word in said for word in ("Zorvik", "Arland", "--accept-changes", "expectation 1"))
    for text in "{", "[]", '{"expectations": [{"type": "expect_nothing", "kwargs": {}}]}':
        Path("suite.json").write_text(text)
        assert "is no suite" in shop.night(status=2)
    Path("suite.json").unlink()
    assert "does not exist" in shop.night(status=2)
