"""Daily and weekly rhythms of made-up timestamps."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import rowloom

WEEKDAYS = np.array([3, 3, 3, 3, 5, 1, 0]) / 18


def visits(n_rows, n_weeks, zone="Europe/Lisbon"):
    rng = np.random.default_rng(0)
    day = 7 * rng.integers(0, n_weeks, n_rows) + rng.choice(7, n_rows, p=WEEKDAYS)
    second = rng.integers(9 * 3600, 18 * 3600, n_rows)
    local = pd.Timestamp("2024-01-01") + pd.to_timedelta(day * 86_400 + second, "s")
    meal = np.where(second < 12 * 3600, "breakfast", "lunch")
    return pd.DataFrame({"seen_at": local.as_unit("s").tz_localize(zone), "meal": meal})


def shares(values):
    return values.value_counts(normalize=True).reindex(range(24), fill_value=0)


@pytest.mark.parametrize(
    ("n_rows", "n_weeks", "zone"), [(2000, 104, "Europe/Lisbon"), (8000, 52, "America/St_Johns"), (2000, 30, "+05:30")]
)
def test_hours_and_weekdays_keep_their_shares_on_the_local_clock(n_rows, n_weeks, zone):
    real = visits(n_rows, n_weeks, zone)
    made = rowloom.fit(real, effort="quick").sample(n_rows, seed=1)
    assert made.dtypes.equals(real.dtypes)
    assert made["seen_at"].dt.hour.between(9, 17).all()
    assert (made["seen_at"].dt.day_of_week == 6).mean() < 0.002
    for part in "hour", "day_of_week":
        assert (
            shares(getattr(made["seen_at"].dt, part)) - shares(getattr(real["seen_at"].dt, part))
        ).abs().max() < 0.03
    assert ((made["seen_at"].dt.hour < 12) == (made["meal"] == "breakfast")).mean() > 0.95


def test_one_busy_day_stays_busy_and_a_range_of_minutes_can_be_asked_for():
    real = visits(3000, 104)
    real.loc[:99, "seen_at"] = pd.Timestamp("2024-11-29 10:00", tz="Europe/Lisbon") + pd.to_timedelta(range(100), "min")
    model = rowloom.fit(real, effort="quick")
    assert (model.sample(3000, seed=1)["seen_at"].dt.date == dt.date(2024, 11, 29)).sum() == pytest.approx(105, abs=15)
    for ends in ("2024-11-29 10:00", "2024-11-29 10:05"), ("2024-11-28 15:00", "2024-12-20 10:00"):
        made = model.sample(200, seed=1, where={"seen_at": ends})["seen_at"]
        assert made.between(*ends).all()
        assert made.dt.hour.between(9, 17).all()


def test_a_later_timestamp_keeps_both_its_gap_and_its_own_rhythm():
    rng = np.random.default_rng(0)
    ordered = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700 * 86_400, 3000), "s"))
    day = np.busday_offset(ordered.to_numpy("datetime64[D]"), rng.integers(2, 6, 3000), "forward")
    real = pd.DataFrame({"ordered": ordered, "delivered": day + pd.to_timedelta(rng.integers(540, 1020, 3000), "min")})
    made = rowloom.fit(real, effort="quick").sample(3000, seed=1)
    gaps = [(rows["delivered"] - rows["ordered"]) / pd.Timedelta(days=1) for rows in (real, made)]
    assert gaps[1].min() > 0
    assert gaps[1].mean() == pytest.approx(gaps[0].mean(), abs=0.3)
    assert made["delivered"].dt.hour.between(9, 16).mean() > 0.98
    assert (made["delivered"].dt.day_of_week > 4).mean() < 0.02
