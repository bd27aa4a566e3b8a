"""Columns that spell parts of a date, in made-up tables."""

import numpy as np
import pandas as pd
import pytest

import rowloom
from rowloom.errors import InputError

ZONE = "America/New_York"


def parts(at):
    local = at.dt.tz_convert(ZONE).dt
    return pd.DataFrame(
        {"year": local.year, "month": local.month, "day": local.day, "hour": local.hour, "weekday": local.day_name()}
        | {"quarter": "Q" + local.quarter.astype(str), "date": local.tz_localize(None).dt.normalize()}
    )


@pytest.fixture(scope="module")
def rides():
    rng = np.random.default_rng(0)
    at = pd.Series(pd.Timestamp("2023-01-01", tz="UTC") + pd.to_timedelta(rng.integers(700 * 1440, size=2000), "min"))
    rides = parts(at).assign(at=at)
    return rides.assign(fare=rng.normal(20 + 20 * (rides["weekday"] == "Friday"), 2).round(2))


@pytest.fixture(scope="module")
def model(rides):
    return rowloom.fit(rides, effort="quick")


def assert_agrees(made):
    pd.testing.assert_frame_equal(made[list(parts(made["at"]))], parts(made["at"]))


def test_local_parts_follow_a_timestamp_in_utc_and_keep_their_effects(model):
    assert list(map(str, model.codec.rules.found)) == ["calendar(at, year, month, day, hour, weekday, quarter, date)"]
    made = model.sample(4000, seed=1)
    assert_agrees(made)
    assert made.groupby(made["weekday"] == "Friday")["fare"].mean().tolist() == pytest.approx([20, 40], abs=2)
    assert made["weekday"].value_counts(normalize=True).between(0.12, 0.17).all()
    assert made["day"].value_counts(normalize=True).max() < 0.05


@pytest.mark.filterwarnings("ignore::rowloom.errors.FewRowsWarning")
def test_parts_agree_under_conditions_and_in_imputed_rows(model, rides):
    made = model.sample(200, seed=1, where={"month": 3, "weekday": "Monday"})
    assert_agrees(made)
    assert set(made["month"]) == {3} and set(made["weekday"]) == {"Monday"}
    filled = model.impute(rides[:50].assign(weekday=rides["weekday"][:50].mask(np.arange(50) > 0)), seed=1)
    assert filled["weekday"].equals(rides["weekday"][:50])


def test_the_parts_of_a_date_that_another_rule_moves_still_agree(rides):
    booked = rides["at"] - pd.to_timedelta(np.random.default_rng(1).integers(60, 5000, len(rides)), "min")
    made = rowloom.fit(rides.assign(booked=booked), effort="quick").sample(2000, seed=1)
    assert_agrees(made)
    assert (made["at"] - made["booked"]).between(pd.Timedelta(0), pd.Timedelta(days=5)).mean() > 0.98


def test_a_part_that_some_rows_get_wrong_is_kept_only_if_declared_and_those_are_counted(rides):
    faulty = rides[["date", "month", "fare"]].assign(month=rides["month"].mask(rides.index < 12, 13))
    assert not rowloom.fit(faulty, effort="quick").codec.rules.found
    model = rowloom.fit(faulty, effort="quick", rules=["calendar(date, month)"])
    made = model.sample(1000, seed=1)
    assert (made["date"].dt.month == made["month"]).all()
    assert [rows.sum() for rows in model.codec.breaches(faulty).values()] == [12]


@pytest.mark.parametrize(("rule", "message"), [("calendar(at, fare)", "most rows"), ("calendar(day, at)", "first")])
def test_a_calendar_that_cannot_hold_is_refused(rides, rule, message):
    with pytest.raises(InputError, match=message):
        rowloom.fit(rides, effort="quick", rules=[rule])
