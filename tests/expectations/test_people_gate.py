"""The gate across tables, calibrated on 3,000 made-up patients and their admissions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from related_tables import DAY, SECRET, hospital, relate

from rowloom.expectations.privacy import persons
from rowloom.expectations.privacy.gate import Related, gate
from rowloom.generators.related.fitting import fit_database
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import PERSON, Side
from rowloom.tables.related.database import Database

REAL = relate(hospital())
PEOPLE = REAL.people(SECRET)
SIDES = REAL.sides(PEOPLE)


def real_rows(table, side):
    return REAL.frames[table].assign(**{PERSON: PEOPLE[table]})[SIDES[table] == side].reset_index(drop=True)


@pytest.fixture(scope="module")
def codecs():
    rows = {name: real_rows(name, Side.TRAINING) for name in REAL.frames}
    schemas = {name: replace(REAL.graph.schema(name), person=(PERSON,)) for name in rows}
    return {name: TableCodec.fit(rows[name], schemas[name], pd.factorize(rows[name][PERSON])[0]) for name in rows}


def failed(codecs, frames):
    """Stand-ins are protected first, or the audit would refuse them all."""
    rng, failures = np.random.default_rng(0), set()
    for name, codec in codecs.items():
        values = codec.protect(codec.encode(frames[name]), rng).T
        frames[name] = (
            frames[name]
            .reset_index(drop=True)
            .assign(**{c.name: c.decode(x) for c, x in zip(codec.learnt, values, strict=True)})
        )
    made = Database(REAL.graph, frames)
    for name, codec in codecs.items():
        checks = persons.checks(REAL, made, name, codecs, SECRET) if name == "patients" else []
        synthetic = frames[name].assign(**{PERSON: made.people(SECRET)[name]})
        sides = real_rows(name, Side.TRAINING), real_rows(name, Side.CONTROL)
        failures |= set(gate(codec, *sides, synthetic, secret=SECRET, related=Related("", (), checks)).failed)
    return failures


def with_histories(people, shift=0):
    """Other patients, some of whom have the admissions of these real ones."""
    made, admissions = hospital(seed=1), REAL.frames["admissions"]
    copied = admissions[admissions["patient_id"].isin(people)]
    copied = copied.assign(
        patient_id=pd.factorize(copied["patient_id"])[0] + 1, admitted=copied["admitted"] + shift * DAY
    )
    rows = pd.concat([copied, made["admissions"][made["admissions"]["patient_id"] > len(people)]])
    return made | {"admissions": rows.assign(admission_id=np.arange(len(rows)) + 1)}


def test_other_patients_pass(codecs):
    assert not failed(codecs, hospital(seed=1))


def test_the_cascade_passes(codecs):
    assert not failed(codecs, fit_database(REAL, effort="quick", secret=SECRET).sample(seed=0).frames)


@pytest.mark.parametrize("shift", [0, 3])
def test_one_long_history_under_a_new_key_is_refused_even_on_other_dates(codecs, shift):
    rows = real_rows("admissions", Side.TRAINING).groupby("patient_id")["admitted"].agg(["size", "min", "max"])
    inner = rows[(rows["min"] > "2022-02-01") & (rows["max"] < "2024-08-01")]
    assert "history" in failed(codecs, with_histories([inner["size"].idxmax()], shift))


def test_the_histories_of_one_person_in_a_hundred_are_refused(codecs):
    people = real_rows("admissions", Side.TRAINING)["patient_id"].unique()[:30]
    assert "history" in failed(codecs, with_histories(people))


def test_whole_people_with_noise_in_every_row_are_refused(codecs):
    rng, frames = (
        np.random.default_rng(0),
        {name: real_rows(name, Side.TRAINING).drop(columns=PERSON) for name in codecs},
    )
    rows = frames["admissions"]
    rows["cost"] = (rows["cost"] * rng.normal(1, 0.05, len(rows))).round(2)
    rows["admitted"] += rng.integers(-20, 21, len(rows)) * DAY
    assert {"person-near", "person-nearest-share", "person-membership"} <= failed(codecs, frames)
