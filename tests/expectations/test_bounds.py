import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from rowloom.expectations.privacy.bounds import Ratio, Risk, auc, share


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 400), st.integers(0, 40), st.integers(400, 9_000), st.integers(40, 3_000))
def test_the_ratio_bound_refuses_exactly_when_the_binomial_test_does(a, b, n, m):
    tail = stats.binom.sf(a - 1, a + b, 1.5 * n / (1.5 * n + m))
    assert (Ratio(a, n, b, m, 1.5).margin(1e-5) > 0) == (tail < 1e-5)


def test_without_chance_hits_the_ratio_test_takes_75():
    assert [Ratio(a, 10_000, 0, 2_500, 1.5).margin(1e-5) > 0 for a in (74, 75)] == [False, True]


def test_figures_hide_fewer_than_ten_hits():
    figures = Ratio(9, 10_000, 0, 2_500, 1.5).figures(1e-5)
    assert (figures.excess, figures.bound, figures.detectable) == (None, None, 80)


def test_the_share_error_is_its_spread_over_random_splits():
    rng = np.random.default_rng(0)
    landings, trained = rng.zipf(1.3, 3_000) % 1_000, np.arange(1_000) < 800
    shares = [share(landings, rng.permutation(trained), 10) for _ in range(2_000)]
    assert np.std([s.excess for s in shares]) == pytest.approx(shares[0].error, rel=0.06)
    assert np.mean([s.excess for s in shares]) == pytest.approx(0, abs=shares[0].error / 10)
    assert share(np.arange(800), trained, 10).excess == pytest.approx(100)


def test_auc_counts_ties_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    positive = rng.random(500) < 0.8
    scores = rng.integers(5, size=500) + positive * 1.0
    assert auc(scores, positive).excess == pytest.approx(roc_auc_score(positive, scores))


def test_risk_joins_two_wilson_intervals():
    success, trained = np.r_[np.arange(70) < 56, np.arange(80) < 48], np.arange(150) < 70
    p, q = (stats.binomtest(*side).proportion_ci(0.95, "wilson") for side in ((56, 70), (48, 80)))
    lower = 0.2 - np.hypot(0.8 - p.low, q.high - 0.6)
    assert Risk(success, trained, 0).margin(0.025) == pytest.approx(100 * lower / 0.4)


def test_a_person_who_is_hit_in_two_partitions_counts_once():
    one, other, trained = np.random.default_rng(0).random((3, 999)) < 0.4
    assert Ratio.of(one, trained, 1.5) | Ratio.of(other, trained, 1.5) == Ratio.of(one | other, trained, 1.5)
