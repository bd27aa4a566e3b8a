"""Erased people are not learnt again, and no model of theirs is left, whatever else has happened to the pipeline."""

import shutil
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
from flow_tables import members
from related_tables import hospital

from rowloom import config
from rowloom.flows.opening import opened, survey
from rowloom.tables.related.database import UNUSED
from rowloom.tasks.run import Request

ROWS = members(700)


def unused(shop, table, column, **frames):
    """Whose rows the next run would leave out."""
    shop.load(**frames)
    with opened(config.parse(config.read(Path("rowloom.yaml"))), shop.folder, Request(accept_changes=True)) as run:
        (unit,) = (unit for bundle in survey(run) for unit in bundle.units if table in unit.sides)
        return set(unit.frame(table)[column][unit.sides[table] == UNUSED])


def models(folder):
    return list(folder.rglob("arrays.npz"))


def test_rows_that_outlive_their_person_are_left_out_and_a_relatives_own_models_go(shop):
    patients, admissions = hospital(800).values()
    shop.night(admissions=admissions)
    shop.night("--accept-changes", patients=patients)
    gone = admissions["patient_id"][0]
    assert shop("erase", "patients", gone).status == 0 and not models(shop.private)
    assert unused(shop, "admissions", "patient_id", patients=patients[patients["patient_id"] != gone]) == {gone}
    shop.configure(exclude=["patients"])
    assert unused(shop, "admissions", "patient_id") == {gone}


def test_people_are_named_by_uuid_and_stay_erased_when_their_key_is_declared_a_person(shop):
    ids = [UUID(int=7919**9 * number) for number in range(1, 701)]
    keys = pd.arrays.ArrowExtensionArray(pa.array([each.bytes for each in ids], pa.uuid()))
    shop.configure(tables={"members": {"key": "member_id"}})
    shop.night(members=ROWS.assign(member_id=keys))
    assert shop("erase", "members", ids[4]).status == 0
    shop.configure(tables={"members": {"key": "member_id", "person": "member_id"}})
    assert unused(shop, "members", "email") == {ROWS["email"][4]}


def test_an_alias_does_not_save_a_challenger_that_was_replaced(shop):
    shop.configure(promotion="manual")
    shop.night(members=ROWS[:650])
    shop.registry.set_registered_model_alias("shop.members", "ours", 1)
    shop.night(members=ROWS)
    assert shop.versions() == [1, 2]
    assert shop("erase", "members").status == 0 and not shop.versions() and not models(shop.private)


def test_a_registration_that_failed_leaves_no_model(shop, monkeypatch):
    from mlflow import MlflowClient

    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "create_model_version", lambda *_, **__: 1 / 0)
        shop.night(members=ROWS, status=1)
    shop.registry.delete_experiment(shop.registry.get_experiment_by_name("shop").experiment_id)
    shop.night()
    assert shop("erase", "members").status == 0 and not models(shop.private)


def test_a_copied_project_keeps_its_models_to_itself(shop, tmp_path_factory, monkeypatch):
    shop.night(members=ROWS)
    before, copy = models(shop.private), tmp_path_factory.mktemp("copy") / "shop"
    monkeypatch.chdir(shutil.copytree(shop.folder, copy, symlinks=True))
    shop.night("--refit")
    assert models(shop.private) == before
    assert shop("erase", "members").status == 0 and not models(copy) and models(shop.private) == before


def test_a_lost_edition_stops_nothing_once_it_is_made_again(shop):
    shop.night(members=ROWS)
    shutil.rmtree(shop.private / "editions")
    shop.night()
    assert "lacks 1 of its releases" in shop.night("--contest") and shop("erase", "members", 7).status == 0
