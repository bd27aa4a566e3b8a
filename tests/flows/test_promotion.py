"""Challengers and champions: promotion, rollback, retention and erasure, and the commands that show them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flow_tables import countries, members

from rowloom.generators import training
from rowloom.generators.registry import GENERATORS

ROWS = members(900)


def test_a_challenger_waits_for_promotion_and_a_rollback_lasts(shop, monkeypatch):
    shop.configure(promotion="manual", source="${SHOP}")
    monkeypatch.setenv("SHOP", "source")
    assert shop.night(members=ROWS[:800]).startswith("Waiting") and not shop.latest.exists()
    assert shop.aliases() == {"challenger": 1} and shop("report").status == 2
    assert Path(shop("report", "--operator").out.strip()).exists()
    assert shop("promote").status == 0 and shop.aliases() == {"champion": 1}
    first = shop.manifest
    assert "as promotion is manual" in shop.night(members=ROWS)
    assert shop.night().startswith("Waiting") and shop.manifest == first
    assert shop.aliases() == {"champion": 1, "challenger": 2}

    monkeypatch.delenv("SHOP")
    assert "Waiting for `rowloom promote`\n  members: 900 rows, version 2 by cascade" in shop("status").out
    stray = shop.registry.create_model_version("shop.members", str(shop.folder)).version
    shop.registry.set_registered_model_alias("shop.members", "challenger", stray)
    refused = shop("promote")
    assert refused.status == 4 and "Version 3 of 'members' has not passed" in refused.err and shop.manifest == first
    shop.registry.delete_registered_model_alias("shop.members", "challenger")
    assert shop("promote", "nobody").status == 2 and shop("promote", "members").status == 0
    second = shop.manifest
    assert second["tables"]["members"]["model_version"] == 2 and shop("promote").status == 2

    shop.configure()
    assert shop("rollback").status == 0 and shop.manifest == first and shop("rollback").status == 2
    assert "as it was rolled back" in shop.night() and shop.manifest == first
    assert shop.aliases() == {"champion": 1, "challenger": 2} and shop.versions() == [1, 2, 3]
    assert shop("promote").status == 0 and shop.manifest == second
    assert Path(shop("report").out.strip()).read_text() == (shop.latest / "report.html").read_text()


def test_a_worse_challenger_does_not_replace_the_champion(shop, monkeypatch):
    class Careless:
        def fit(self, rows, **work):
            shuffled = np.random.default_rng(0).permuted(rows.values, axis=0)
            return cascade.fit(replace(rows, values=np.asfortranarray(shuffled)), **work)

    rows = members(1_300)
    rows["paid"] = (rows["spend"] + np.random.default_rng(0).normal(0, 1, len(rows))).round(2)
    shop.night(members=rows[:1_200])
    first, cascade = shop.manifest, training.find("cascade")
    monkeypatch.setitem(GENERATORS, "cascade", Careless())
    assert "easier to detect than the champion" in shop.night(members=rows)
    assert shop.manifest == first and shop.aliases() == {"champion": 1, "challenger": 2}


@pytest.mark.parametrize("destination", ["out", "postgres", "bucket"])
def test_rollback_and_retention_in_each_kind_of_destination(shop, request, destination):
    def published():
        if destination == "postgres":
            return sorted(name for (name,) in place.run("select country from synthetic.countries"))
        if destination == "bucket":
            folder = f"{place.url}/{place.system.cat_file(f'{place.name}/latest').decode()}"
        return sorted(pd.read_parquet(f"{folder if place else shop.latest}/countries.parquet")["country"])

    place = None if destination == "out" else request.getfixturevalue(destination)
    shop.configure(destination=place.url if place else "out", keep=1, tables={"countries": {"public": True}})
    for name in "Axa", "Bex", "Cyr":
        shop.night("--scheduled", countries=countries().assign(country=[name, "Dun", "Eld"]))
    assert shop("rollback").status == 0 and published() == ["Bex", "Dun", "Eld"]
    assert "Snapshots deleted: 1. Kept: 2." in shop("prune").out and published() == ["Bex", "Dun", "Eld"]
    assert "pruned" in shop("rollback").err
    if destination != "postgres":
        left = place.system.glob(f"{place.name}/snapshots/*/*.json") if place else list(Path().glob("out/snapshots/*"))
        assert len(left) == 2
    assert shop("promote").status == 0 and published() == ["Cyr", "Dun", "Eld"]


def test_a_rollback_brings_back_nothing_that_was_excluded(shop):
    shop.configure(tables={"countries": {"public": True}})
    shop.night(countries=countries())
    shop.night("--exclude", "countries.code")
    refused = shop("rollback")
    assert refused.status == 4 and "'countries.code', which has been excluded since" in refused.err


def test_a_copy_that_waits_is_not_promoted_once_it_is_no_longer_public(shop):
    shop.configure(promotion="manual", tables={"countries": {"public": True}})
    shop.night(countries=countries())
    shop.configure(promotion="manual")
    refused = shop("promote")
    assert refused.status == 4 and "no longer makes public" in refused.err and not shop.latest.exists()


def test_without_a_file_a_public_table_is_rolled_back_and_a_wrong_destination_is_not_pruned(shop):
    Path("rowloom.yaml").unlink()
    for name in "Axa", "Bex", "Cyr":
        shop.load(countries=countries().replace("Cresta", name))
        shop.run("source", "--public", "countries")
    assert "nothing was deleted" in shop("prune", "--keep", 1, "--to", "uot").err
    assert shop("rollback", "--to", "out").status == 0
    assert "Snapshots deleted: 1." in shop("prune", "--keep", 1, "--to", "out").out


def test_tables_that_were_one_edition_are_promoted_together(shop):
    def configure(references):
        tables = {"countries": {"public": True}, "towns": {"public": True, "references": references}}
        shop.configure(promotion="manual", tables=tables)

    configure([{"columns": "code", "table": "countries", "to": "code"}])
    shop.night(countries=countries(), towns=pd.DataFrame({"town": ["Axa", "Bex"], "code": ["AR", "AR"]}))
    shop("promote")
    configure([])
    assert shop.night().count("waits for") == 2
    assert shop("promote", "towns").status == 0 and list(shop.manifest["tables"]) == ["countries", "towns"]


def test_a_refusal_is_not_told_as_lifted_by_a_snapshot_of_other_tables(shop, copier):
    shop.configure(tables={"countries": {"public": True}})
    shop.night(members=ROWS[:700], countries=countries())
    shop.night(*copier, status=4)
    assert shop("promote").status == 4
    assert shop.night(countries=countries().replace("Cresta", "Cyr")).startswith("Published")
    assert shop.manifest["tables"]["members"]["lifted_refusals"] == [] and "Refused at" in shop("status").out


def test_retention_spares_the_champion_and_erasure_spares_no_model(shop, monkeypatch):
    def models():
        return len(list(shop.private.rglob("arrays.npz")))

    monkeypatch.setattr("rowloom.tasks.tracking.PAGE", 1)
    shop.night(members=ROWS[:800])
    shop.night(members=ROWS[:850])
    shop.night(members=ROWS)
    shop.registry.set_registered_model_alias("shop.members", "ours", 2)
    assert shop("prune", "--keep", 1).status == 0
    assert shop.versions() == [2, 3] and shop.aliases()["champion"] == 3 and models() == 3
    assert len(list(shop.private.glob("editions/*/traces/*.parquet"))) == 3

    assert "Id number 2 is no 'member_id'" in shop("erase", "members", 7, 99_999).err and models() == 3
    erased = range(1, 21)
    assert shop("erase", "members", *erased).status == 0
    assert (shop.versions(), shop.aliases(), models()) == ([], {}, 0) and shop.latest.exists()
    assert "retired" in shop("sample", "members", "-o", "more.csv").err

    learnt, train = [], training.train
    monkeypatch.setattr(
        training, "train", lambda rows, *more, **named: learnt.append(rows) or train(rows, *more, **named)
    )
    assert "as a person was erased" in shop.night("--scheduled")
    assert len(learnt[0]) > 600 and not learnt[0]["member_id"].isin(erased).any()
    refused = shop("rollback")
    assert refused.status == 4 and "retired" in refused.err


def test_more_rows_come_from_the_champion_without_the_source(project):
    assert "No pipeline has run here" in project("status").err
    ROWS.to_parquet("members.parquet")
    project.run("members.parquet", "--generator", "cascade")
    Path("members.parquet").unlink()

    def sample(*conditions, output="more.parquet"):
        where = [word for condition in conditions for word in ("--where", condition)]
        return project("sample", "members", "--rows", 300, "--seed", 1, "-o", output, *where)

    assert sample("plan=gold", "age=30..60", "joined >= 2021-01-01", "joined<=2023-06-30").status == 0
    rows = pd.read_parquet("more.parquet")
    assert len(rows) == 300 and rows.dtypes.equals(ROWS.dtypes) and set(rows["plan"]) == {"gold"}
    assert rows["age"].between(30, 60).all() and rows["joined"].between("2021-01-01", "2023-06-30").all()
    assert sample("plan=gold, basic", "visits=", output="more.csv").status == 0
    assert pd.read_csv("more.csv").nunique()[["plan", "visits"]].tolist() == [2, 0]
    for conditions, cause in {
        ("age",): "Cannot read",
        ("size=3",): "no column 'size'",
        ("age=old",): "holds int64",
        ("plan=tin",): "no label 'tin'",
        ("plan=gold", "plan=basic"): "two conditions",
    }.items():
        result = sample(*conditions)
        assert result.status == 2 and cause in result.err
    assert pd.read_parquet("more.parquet").equals(rows) and not list(Path().glob(".more*"))
    assert project("sample", "guests", "-o", "more.csv").status == sample(output="more.txt").status == 2
