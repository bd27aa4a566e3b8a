import numpy as np
import pandas as pd
import pytest
from privacy_stand_ins import HONEST, Trial
from scipy import stats

from rowloom.errors import InputError
from rowloom.expectations.fidelity import geometry
from rowloom.expectations.fidelity import scores as scores_module
from rowloom.expectations.fidelity.marginals import pair_errors, shape_errors
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.fidelity.utility import Task
from rowloom.expectations.space import Points
from rowloom.tables.inference import infer_schema
from rowloom.tables.schema import Kind

NUMBER = np.array([False])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cloud(values, is_label=False):
    return Points(values.astype(np.float32), np.full(values.shape[1], is_label), np.arange(values.shape[1]))


def test_shape_is_kolmogorov_smirnov_and_total_variation(rng):
    real = np.column_stack([rng.normal(size=400), np.arange(400) % 2, np.ones(400)])
    made = np.column_stack([rng.normal(0.3, size=200), np.arange(200) % 4, np.r_[np.ones(150), [np.nan] * 50]])
    expected = [stats.ks_2samp(real[:, 0], made[:, 0]).statistic, 0.5, 0.25]
    assert shape_errors(real, made, np.array([False, True, False])) == pytest.approx(expected)


@pytest.mark.parametrize("levels", [3, 60])
def test_pairs_agree_with_scipy(rng, levels):
    def table(strength):
        x, a = rng.normal(size=900), rng.integers(levels, size=900)
        b = np.where(rng.random(900) < strength, a, rng.integers(levels, size=900))
        return np.column_stack([x + strength * a, a, x + rng.normal(size=900), b])

    def associations(t):
        f = stats.f_oneway(*(t[t[:, 1] == a, 0] for a in range(levels))).statistic * (levels - 1)
        v = stats.contingency.association(pd.crosstab(t[:, 1], t[:, 3]).to_numpy())
        return np.array([stats.pearsonr(t[:, 0], t[:, 2]).statistic, v, np.sqrt(f / (f + 900 - levels))])

    real, made = table(0.8), table(0.1)
    errors, gaps = pair_errors(real, made, np.array([False, True, False, True]))
    assert gaps[[0, 1, 0], [2, 3, 1]] == pytest.approx(associations(made) - associations(real))
    a, b = (pd.DataFrame(t[:, [1, 3]]).value_counts(normalize=True) for t in (real, made))
    assert errors[[0, 3], [2, 1]] == pytest.approx([abs(gaps[0, 2]) / 2, a.sub(b, fill_value=0).abs().sum() / 2])


def test_trend_cuts_a_number_into_ten_bins_beside_a_label():
    real = np.column_stack([np.arange(100.0), np.arange(100) < 50])
    made = np.column_stack([np.arange(100.0), np.arange(100) < 70])
    assert pair_errors(real, made, np.array([False, True]))[0][0, 1] == pytest.approx(0.2)


def test_detection_reaches_the_best_auc_for_two_normals(rng):
    rows = pd.DataFrame({"x": rng.normal(size=20_000)})
    trial = Trial(rows, infer_schema(rows))
    for shift in (0, 1):
        scores = measure(trial.codec, *trial.sides, pd.DataFrame({"x": rng.normal(shift, size=20_000)})).scores
        assert scores["detection"] == pytest.approx(stats.norm.cdf(shift / 2**0.5), abs=0.02)


def test_alpha_precision_of_a_cloud_half_as_wide(rng):
    """Half the width doubles each ball's share until it is full, so the curve's area is off by a half."""
    real, other = (cloud(rng.uniform(-1, 1, (20_000, 1))) for _ in range(2))
    assert geometry.alpha_precision(real, other) == pytest.approx(1, abs=0.02)
    assert geometry.alpha_precision(real, cloud(other.values / 2)) == pytest.approx(0.5, abs=0.03)


def test_alpha_precision_treats_labels_as_one_hot_vectors(rng):
    real, made = (np.minimum(rng.geometric(p, (500, 6)), 5) - 1 for p in (0.5, 0.35))
    one_hot = [cloud(np.eye(5)[table].reshape(500, -1)) for table in (real, made)]
    as_labels = geometry.alpha_precision(cloud(real, True), cloud(made, True))
    assert as_labels == pytest.approx(geometry.alpha_precision(*one_hot), abs=0.005)


def test_beta_recall_of_fresh_rows_a_copy_and_a_far_cloud(rng):
    real, fresh = (cloud(rng.normal(size=(4_000, 3))) for _ in range(2))
    recalls = [geometry.beta_recall(real, made, rng) for made in (fresh, real, cloud(fresh.values + 50))]
    assert recalls == pytest.approx([0.5, 1, 0], abs=0.03)


def test_wasserstein_agrees_with_scipy_and_counts_labels(rng):
    a, b = rng.normal(size=(30, 1)), rng.gamma(2, size=(45, 1))
    assert geometry.wasserstein(a, b, NUMBER, rng) == pytest.approx(stats.wasserstein_distance(a[:, 0], b[:, 0]))
    assert geometry.wasserstein(np.arange(8.0)[:, None] % 2, np.arange(8.0)[:, None] % 4, ~NUMBER, rng) == 0.5


def test_coverage_of_fresh_rows_and_of_half_the_range(rng):
    real, fresh = rng.random((2, 2_000, 1))
    assert geometry.coverage(real, fresh, NUMBER, rng) == pytest.approx(1 - 2**-5, abs=0.015)
    assert geometry.coverage(real, fresh / 2, NUMBER, rng) == pytest.approx(0.5, abs=0.03)


def test_closest_record_is_the_median_distance():
    grid = np.arange(100.0)[:, None]
    assert geometry.closest_record(cloud(grid + 0.25), cloud(grid)) == 0.25


def test_regression_utility_and_coefficient_bias_in_closed_form():
    x = np.arange(200.0) % 2
    real, made = np.column_stack([x, 10 + 10 * x]), np.column_stack([x, 10 + 12 * x])
    task = Task(real, np.array([True, False]), target=1)
    assert task.scores(made, real, seed=0) == pytest.approx({"r2": 1 - 2 / 25, "mape": 5}, abs=0.01)
    assert task.coefficient_bias(real, made) == pytest.approx(20)


def test_classification_utility_in_closed_form():
    x = np.arange(200.0) % 2
    test = np.column_stack([x, np.where(np.arange(200) < 40, 1 - x, x)])
    task = Task(test, np.array([False, True]), target=1)
    assert task.scores(np.column_stack([x, x]), test, seed=0) == pytest.approx({"auc": 0.8, "f1": 0.8})


def test_scores_rank_fresh_rows_above_independent_columns(trial):
    fresh, marginals = (
        measure(trial.codec, *trial.sides, trial.output(HONEST[name]), full=True, target="plan").scores
        for name in ("Fresh real rows", "Independent marginals")
    )
    for name in ("detection", "correlation_distance", "trend", "wasserstein"):
        assert fresh[name] < marginals[name]
    for name in ("utility_auc", "utility_f1", "beta_recall"):
        assert fresh[name] > marginals[name]


def test_empty_and_constant_columns_give_no_nan(rng):
    rows = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300), "same": 7.5, "none": np.nan})
    trial = Trial(rows, infer_schema(rows))
    scores = measure(trial.codec, *trial.sides, trial.output(HONEST["Sequential trees"]), full=True, target="x").scores
    assert {"shape", "trend", "detection", "coverage", "utility_r2", "coefficient_bias"} <= set(scores)
    assert np.isfinite(list(scores.values())).all()


def test_an_unknown_target_is_named(trial, honest):
    with pytest.raises(InputError, match="'email'"):
        measure(trial.codec, *trial.sides, honest, target="email")


def test_a_wide_table_is_judged_by_some_of_its_pairs_on_the_scale_of_all(rng, monkeypatch):
    monkeypatch.setattr(scores_module, "PAIRED_COLUMNS", 4)
    rows = pd.DataFrame(rng.normal(size=(1000, 1)) + 0.01 * rng.normal(size=(1000, 12))).add_prefix("x")
    trial = Trial(rows, infer_schema(rows, find_rules=False))
    found = measure(trial.codec, *trial.sides, trial.output(HONEST["Independent marginals"]))
    assert np.isfinite(found.association_gaps).sum() == 4 * 4
    assert found.scores["trend"] == pytest.approx(50, abs=3)
    assert found.scores["correlation_distance"] == pytest.approx((12 * 11) ** 0.5, rel=0.05)


def test_detection_is_also_given_without_what_protection_hides(rng):
    def towns(n_rows):
        is_rare = rng.random(n_rows) < 0.6
        return pd.Series(np.where(is_rare, rng.integers(10, 10_000, n_rows), rng.integers(4, size=n_rows))).astype(str)

    rows = pd.DataFrame({"town": towns(5000), "x": rng.normal(size=5000)})
    trial = Trial(rows, infer_schema(rows, kinds={"town": Kind.LABEL}))
    made = pd.DataFrame({"town": towns(5000), "x": rng.normal(size=5000)})
    made["town"] = made["town"].where(made["town"].str.len() == 1, "(other)")
    scores = measure(trial.codec, *trial.sides, made).scores
    assert scores["detection"] == pytest.approx(1 - 0.4**2 / 2, abs=0.03)
    assert scores["detection_protected"] == pytest.approx(0.5, abs=0.04)
    assert measure(trial.codec, *trial.sides, made.assign(x=made["x"] + 2)).scores["detection_protected"] > 0.85
