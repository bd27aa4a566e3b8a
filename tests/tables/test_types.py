"""Types come back from `fit` and `sample` as they went in. All tables here are made up."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rowloom
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.privacy.gate import gate
from rowloom.expectations.report.page import render
from rowloom.expectations.report.section import describe

N = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sample_of(real):
    made = rowloom.fit(real, effort="quick").sample(N, seed=1)
    assert list(made.dtypes.items()) == list(real.dtypes.items())
    return made


def assert_same_shares(real, made):
    shares = [series.value_counts(normalize=True, dropna=False).to_dict() for series in (real, made)]
    assert list(shares[1].values()) == pytest.approx([shares[0][label] for label in shares[1]], abs=0.04)
    assert len(shares[0]) == len(shares[1])


def arrow(values, kind):
    return pd.Series(values, dtype=pd.ArrowDtype(kind))


def test_nullable_types_and_a_scale_with_an_unused_level(rng, tmp_path):
    levels = ["bronze", "silver", "gold", "platinum"]
    real = pd.DataFrame(
        {
            "visits": pd.Series(rng.integers(0, 41, N), dtype="Int64").mask(rng.random(N) < 0.2),
            "opted_in": pd.Series(rng.random(N) < 0.1, dtype="boolean").mask(rng.random(N) < 0.15),
            "floor": rng.integers(0, 9, N).astype("uint8"),
            "tier": pd.Categorical(rng.choice(levels[:3], N), levels, ordered=True),
        }
    )
    sample_of(real).to_parquet(tmp_path / "made.parquet")
    made = pd.read_parquet(tmp_path / "made.parquet")
    assert made.dtypes.equals(real.dtypes)
    for name in real:
        assert_same_shares(real[name], made[name])


@pytest.mark.parametrize("ordered", [False, True])
def test_levels_that_were_gathered_from_the_cells_are_dropped_if_rare(ordered):
    real = pd.DataFrame({"plan": pd.Categorical(["basic", "gold"] * 50 + ["zorvik", "quell"], ordered=ordered)[:-1]})
    assert list(rowloom.fit(real, effort="quick").sample(9)["plan"].cat.categories) == ["basic", "gold"]


def test_integers_past_the_reach_of_floats_and_uuids(rng):
    def uuids():
        return [str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(N)]

    batch = pd.Series(2**53 + rng.choice([1, 3, 5], N), dtype="Int64").mask(rng.random(N) < 0.1)
    real = pd.DataFrame({"id": 2**60 + np.arange(N), "batch": batch, "a": uuids(), "b": uuids()})
    made = sample_of(real)
    assert_same_shares(real["batch"], made["batch"])
    assert made["id"].is_unique
    assert {uuid.UUID(text).version for text in [*made["a"], *made["b"]]} == {4}
    assert len({*made["a"], *made["b"], *real["a"], *real["b"]}) == 4 * N


def test_precision(rng):
    price = arrow([Decimal(int(cents)).scaleb(-2) for cents in rng.integers(1, 10**6, N)], pa.decimal128(12, 2))
    made = sample_of(
        pd.DataFrame({"price": price, "mass": rng.normal(70, 9, N).round(1), "dose": rng.uniform(1e-9, 5e-9, N)})
    )
    assert made["mass"].round(1).equals(made["mass"]) and not made["mass"].round().equals(made["mass"])
    assert made["dose"].between(1e-9, 5e-9).all() and made["dose"].nunique() > 0.95 * N


def test_zones_far_dates_times_and_intervals(rng):
    seen = pd.Timestamp("2024-01-01", tz="Europe/Lisbon") + pd.to_timedelta(rng.integers(0, 366 * 86_400, N), "s")
    near = [dt.date(2025, 1, 1) + dt.timedelta(int(day)) for day in rng.integers(0, 365, N)]
    valid_to = np.select([(luck := rng.random(N)) < 0.3, luck < 0.35], [dt.date.max, dt.date(1601, 1, 1)], near)
    opens = arrow([dt.time(7 + quarter // 4, quarter % 4 * 15) for quarter in rng.integers(0, 16, N)], pa.time64("us"))
    real = pd.DataFrame({"seen_at": seen.as_unit("us"), "valid_to": arrow(valid_to, pa.date32()), "opens": opens})
    made = sample_of(real.assign(wait=pd.to_timedelta(rng.geometric(0.01, N), "min")))
    assert (made["seen_at"].dt.microsecond == 0).all() and made["seen_at"].dt.second.nunique() == 60
    assert made["seen_at"].dt.year.eq(2024).all()
    assert_same_shares(real["valid_to"].dt.year, made["valid_to"].dt.year)
    assert set(made["valid_to"][made["valid_to"].dt.year != 2025]) == {dt.date.max, dt.date(1601, 1, 1)}
    assert_same_shares(real["opens"], made["opens"])
    assert (made["wait"].dt.seconds % 60 == 0).all()


def test_a_lone_postcode_with_nulls_gets_no_more_of_them(rng):
    place = np.where(rng.random(N) < 0.7, rng.integers(0, 40, N) * 20, rng.integers(0, 800, N))
    real = pd.Series(10_000 + 97 * place).mask(rng.random(N) < 0.1)
    made = sample_of(real.to_frame("zip"))["zip"]
    assert made.isna().mean() == pytest.approx(0.1, abs=0.02)
    assert made.nunique() == 40 and made.isin(real).all()


@pytest.mark.parametrize("has_state", [False, True])
def test_integer_postcodes_are_real_ones_that_contradict_no_other_place(rng, has_state):
    place = np.where(rng.random(N) < 0.7, rng.integers(0, 40, N) * 20, rng.integers(0, 800, N))
    real = pd.DataFrame({"zip": 10_000 + 97 * place, "state": [f"state {i // 90}" for i in place]})
    made = sample_of(real := real[["zip", "state"][: 1 + has_state]])
    assert (made["zip"] == 0).mean() == pytest.approx(0.3 * has_state, abs=0.04)
    assert len(made.merge(real.drop_duplicates())) == (made["zip"] > 0).sum()
    assert made["zip"][made["zip"] > 0].isin(real["zip"].value_counts().index[:40]).all()
    assert_same_shares(*(rows["state"] if has_state else rows["zip"] // 30_000 for rows in (real, made)))


def judged(real, **options):
    """A model of most rows, its sample, and the operator's report on that."""
    training, control = real[:1600], real[1600:]
    model = rowloom.fit(training, effort="quick", **options)
    made = model.sample(N, seed=1)
    verdict, fidelity = (
        gate(model.codec, training, control, made, secret=b""),
        measure(model.codec, training, control, made),
    )
    assert verdict.passed, verdict.message
    assert {"shape", "trend", "detection"} <= set(fidelity.scores) and np.isfinite(list(fidelity.scores.values())).all()
    section = describe(model.codec, training, made, verdict=verdict, fidelity=fidelity, generator="cascade")
    return model, made, render("shop", [section], operator=True)


def test_empty_and_constant_columns(rng):
    real = pd.DataFrame(
        {"closed": arrow([None] * N, pa.date32()), "note": pd.Series([None] * N, dtype="str"), "rate": 7.5}
    )
    real = real.assign(currency=pd.Series(["EUR", None] * (N // 2)), x=rng.normal(size=N), y=rng.integers(0, 9, N))
    _, made, _ = judged(real)
    assert list(made.dtypes.items()) == list(real.dtypes.items())
    for name in real.columns[:4]:
        assert_same_shares(real[name].astype(str), made[name].astype(str))


def test_odd_column_names_in_rules_conditions_checks_and_the_report(rng):
    names = ["net.total", "net total", "Größe", "order", 'a"b', "x[0]<1", 3]
    real = pd.DataFrame({name: rng.integers(0, 5, N) for name in names})
    real["net.total"] = real['a"b'] + real[3]
    model, made, page = judged(real, rules=['net.total == "a""b" + "3"'])
    assert list(made) == names
    assert (made["net.total"] == made['a"b'] + made[3]).all()
    assert (model.sample(9, where={3: 2, "x[0]<1": 2})[[3, "x[0]<1"]] == 2).all().all()
    assert "x[0]&lt;1" in page and "Größe" in page


def test_names_and_emails_are_in_no_output_and_one_that_is_planted_stops_it(rng, tmp_path):
    real = pd.DataFrame(
        {"name": [f"Zorvik Quell {i:04}" for i in range(N)], "email": [f"zq{i:04}@example.org" for i in range(N)]}
    )
    real = real.assign(note="Write to " + real["email"], x=rng.normal(size=N), y=rng.integers(0, 9, N))
    model, made, page = judged(real)
    model.save(tmp_path)
    for blob in made.to_csv().encode(), page.encode(), *(path.read_bytes() for path in tmp_path.iterdir()):
        assert not any(word in blob for word in (b"Zorvik Quell", b"zq00", b"zq01", b"zq19"))
    for name in "name", "email":
        planted = made.assign(**{name: [real[name][7], *made[name][1:]]})
        assert not gate(model.codec, real[:1600], real[1600:], planted, secret=b"").passed


@pytest.mark.parametrize("n_rows", [0, 1, 4, 9])
def test_a_tiny_table_is_refused_with_its_size(n_rows):
    real = pd.DataFrame({"day": pd.date_range("2025", periods=9), "plan": "gold", "ok": True, "x": np.arange(9) / 2})
    with pytest.raises(rowloom.InputError, match=f"has {n_rows} rows"):
        rowloom.fit(real[:n_rows])
