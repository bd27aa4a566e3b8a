"""What every registered generator must do. All tables here are made up."""

import functools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import Client

import rowloom
from rowloom.generators import model as model_module
from rowloom.generators.registry import GENERATORS, is_neural

pytestmark = pytest.mark.parametrize("generator", GENERATORS)
N = 2000


@functools.cache
def members():
    rng = np.random.default_rng(0)
    tenure = rng.choice(["renter", "owner"], N, p=[0.7, 0.3])
    height = rng.normal(170, 9, N).round(1)
    return pd.DataFrame(
        {
            "member_id": np.arange(N) + 5000,
            "tenure": tenure,
            "loan": np.where(tenure == "renter", np.nan, rng.lognormal(11, 0.5, N).round()),
            "loan_start": pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, N), "D")).mask(
                tenure == "renter"
            ),
            "score": np.where(rng.random(N) < 0.1, np.nan, rng.uniform(0, 100, N).round(1)),
            "height": height,
            "weight": (0.9 * height - 80 + rng.normal(0, 4, N)).round(1),
            "visits": pd.Series(rng.integers(0, 41, N), dtype="Int64").mask(rng.random(N) < 0.2),
            "opted_in": pd.Series(rng.random(N) < 0.1, dtype="boolean").mask(rng.random(N) < 0.15),
            "tier": pd.Categorical(rng.choice(["low", "mid", "top"], N), ["top", "mid", "low"], ordered=True),
            "rate": 7.5,
            "closed": pd.Series([pd.NaT] * N, dtype="datetime64[us]"),
            3: rng.integers(0, 9, N).astype("uint8"),
        }
    )


@functools.cache
def fitted(generator):
    return rowloom.fit(members(), generator, effort="quick")


def test_samples_have_the_frames_columns_types_and_shares(generator):
    real, made = members(), fitted(generator).sample(N, seed=1)
    assert list(made.dtypes.items()) == list(real.dtypes.items())
    assert (made.isna().mean() - real.isna().mean()).abs().max() < 0.04
    assert made["member_id"].is_unique
    assert (made["rate"] == 7.5).all()
    assert made["height"].round(1).equals(made["height"])
    assert made["height"].corr(made["weight"]) == pytest.approx(real["height"].corr(real["weight"]), abs=0.05)
    made.loc[0, "height"] = 1.0  # a sample is the user's to edit


def test_columns_that_are_null_together_stay_so(generator):
    made = fitted(generator).sample(N, seed=1)
    is_renter = made["tenure"] == "renter"
    assert ((made["loan"].isna() == is_renter) & (made["loan_start"].isna() == is_renter)).mean() >= 0.99
    assert made["score"].value_counts().max() < 0.015 * N


def test_exact_zeros_and_a_long_tail_survive(generator):
    rng = np.random.default_rng(0)
    payout = np.where(rng.random(10_000) < 0.85, 0, rng.lognormal(5, 1.5, 10_000).round(2))
    real = pd.DataFrame({"payout": payout, "age": rng.integers(18, 80, 10_000)})
    made = rowloom.fit(real, generator, effort="quick").sample(10_000, seed=1)["payout"]
    assert (made == 0).mean() == pytest.approx(0.85, abs=0.02)
    assert made.min() == 0
    assert made[made > 0].median() == pytest.approx(np.median(payout[payout > 0]), rel=0.2)
    assert made[made > 0].quantile(0.95) == pytest.approx(np.quantile(payout[payout > 0], 0.95), rel=0.35)


def test_the_frame_is_untouched_and_threads_and_dask_give_the_same_model(generator, scheduler):
    frame, expected = members().copy(), fitted(generator).sample(300, seed=1)
    with Client(scheduler) as client:
        for options in {"threads": 3}, {"client": client}:
            again = rowloom.fit(frame, generator, effort="quick", **options)
            pd.testing.assert_frame_equal(again.sample(300, seed=1), expected, check_exact=True)
    pd.testing.assert_frame_equal(frame, members())


def test_a_saved_model_repeats_its_seed_in_a_fresh_process_without_the_heavy_libraries(generator, tmp_path):
    fitted(generator).save(tmp_path / "model")
    heavy = {"prefect", "mlflow", "great_expectations", "xgboost", *([] if is_neural(generator) else ["torch"])}
    script = (
        "import sys, rowloom; rowloom.load('model').sample(300, seed=1).to_pickle('rows');"
        f"assert not {heavy} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(pd.read_pickle(tmp_path / "rows"), fitted(generator).sample(300, seed=1))
    assert not fitted(generator).sample(300, seed=2).equals(fitted(generator).sample(300, seed=1))


def test_parallel_batches_repeat_no_row_or_key(generator, monkeypatch):
    monkeypatch.setattr(model_module, "BATCH_ROWS", 2500)
    made = fitted(generator).sample(10_000, seed=1, threads=4)
    pd.testing.assert_frame_equal(made, fitted(generator).sample(10_000, seed=1))
    assert made["member_id"].is_unique
    assert not made.drop(columns="member_id").duplicated().any()


@pytest.mark.parametrize("n_rows", [0, 1, 7])
def test_tiny_samples_have_exactly_the_rows_asked_for(generator, n_rows):
    for where in {}, {"tenure": "owner"}:
        made = fitted(generator).sample(n_rows, seed=1, where=where)
        assert len(made) == n_rows
        pd.testing.assert_series_equal(made.dtypes, members().dtypes)


def test_conditions_hold_and_reach_the_other_columns(generator):
    where = {"weight": (82, 90), "tier": ["top", "mid"], "loan_start": ("2021-01-01", None), "visits": None}
    with pytest.warns(rowloom.FewRowsWarning, match="'weight'"):
        made = fitted(generator).sample(200, seed=1, where=where)
    assert len(made) == 200
    assert made["weight"].between(82, 90).all()
    assert set(made["tier"]) == {"top", "mid"}
    assert (made["loan_start"] >= "2021-01-01").all()
    assert made["visits"].isna().all()
    assert (made["tenure"] == "owner").mean() > 0.95
    real = members()
    assert made["height"].mean() == pytest.approx(real["height"][real["weight"].between(82, 90)].mean(), abs=2)


def test_imputation_fills_gaps_from_the_known_cells_and_leaves_those_alone(generator):
    truth = members()[:200].set_axis(range(400, 0, -2))
    gappy = truth.assign(weight=truth["weight"].mask(truth.index > 200), tenure=None)
    filled = fitted(generator).impute(gappy, seed=1)
    assert filled.drop(columns="closed").notna().all().all()
    assert ((filled == gappy) | gappy.isna()).all().all()
    assert (filled["weight"] - truth["weight"])[:100].abs().mean() < 4.5  # 3.2 is the best possible, 7 a guess
    assert (filled["tenure"][truth["loan"].notna()] == "owner").all()
    first, second = fitted(generator).impute(gappy[:50], seed=1, draws=2)
    assert (first["weight"] != second["weight"]).mean() > 0.8


@pytest.mark.parametrize("columns", [["tenure"], ["height"], ["rate"], ["member_id"], ["closed", "rate"]])
@pytest.mark.parametrize("n_rows", [12, 300])
def test_degenerate_tables_sample_in_their_types(generator, columns, n_rows):
    real = members()[columns][:n_rows].assign(**({"tenure": "owner"} if n_rows == 12 else {}))
    made = rowloom.fit(real, generator, effort="quick").sample(20, seed=1)
    assert len(made) == 20
    assert list(made.dtypes.items()) == list(real.dtypes.items())
