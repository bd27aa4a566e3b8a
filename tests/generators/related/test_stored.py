"""Related tables that a release stored must open in every later one. They are made up; never refit them."""

from pathlib import Path

import pytest

import rowloom


@pytest.mark.parametrize("folder", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_database_still_draws_its_tables(folder):
    model = rowloom.load(folder)
    made = model.database.sample(seed=0).frames
    patients, admissions = made["patients"].set_index("patient_id"), made["admissions"]
    assert len(patients) == 300 and patients["doctor_id"].isin(made["doctors"]["doctor_id"]).all()
    assert len(admissions.merge(made["departments"])) == len(admissions) > 600
    assert (
        admissions.groupby("patient_id")["nights"].sum().reindex(patients.index, fill_value=0) == patients["nights"]
    ).all()
    assert (admissions["first"] == (admissions["stay"] == 1)).all()
    assert (admissions["weekday"] == admissions["admitted"].dt.day_name()).all()
    assert admissions["admitted"].dt.hour.between(8, 17).mean() > 0.95
    assert len(model.sample(50, seed=0)) == 50
