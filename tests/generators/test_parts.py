"""The generators' arithmetic, against XGBoost, finite differences and closed forms."""

from functools import partial

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.generators import balance, selection
from rowloom.generators.cascade import heads
from rowloom.generators.cascade.ladder import Ladder, balanced
from rowloom.generators.cascade.network import Inputs, Network
from rowloom.generators.forest.paths import Path, paper_angles, tuned_angles
from rowloom.generators.marginal import Marginal
from rowloom.generators.trees import Trees
from rowloom.generators.views import View

seeded = settings(derandomize=True, max_examples=40, deadline=None)


@pytest.mark.parametrize(("objective", "depth"), [("binary:logistic", 3), ("reg:squarederror", 8)])
def test_compiled_trees_equal_xgboosts_own(objective, depth):
    rng = np.random.default_rng(0)
    bins = rng.integers(0, [[3], [40], [200], [256], [2], [64]], (6, 5000)).astype(np.uint8)
    target = (bins[0] == 1) + np.sin(bins[1] * 7.0) + np.cos(bins[2] * 3.0) + bins[3] / 99 * bins[4] > rng.normal(
        1, 1, 5000
    )
    start = rng.normal(size=5000).astype(np.float32)
    matrix = partial(xgboost.DMatrix, feature_types=list("cccqqq"), enable_categorical=True)
    options = {"objective": objective, "max_depth": depth, "nthread": 1}
    booster = xgboost.train(options, matrix(bins.T[:3000], target[:3000], base_margin=start[:3000]), 30)
    expected = booster.predict(matrix(bins.T, base_margin=start), output_margin=True)
    np.testing.assert_array_equal(Trees.from_xgboost(booster.save_raw("json")).add(bins, start.copy()), expected)


@seeded
@given(st.integers(0, 2**32), st.integers(30, 3000), st.sampled_from([0, 0.01, 1]), st.sampled_from([1, 5]))
def test_cells_are_in_order_and_each_covers_ten_people(seed, n_people, spacing, rows_each):
    rng = np.random.default_rng(seed)
    x = np.where(rng.random(n_people) < 0.3, rng.choice([0, 50, 51], n_people), rng.lognormal(3, 1.5, n_people))
    x = np.repeat(np.rint(x / spacing) * spacing if spacing else x, rows_each)
    people = np.repeat(np.arange(n_people), rows_each)
    marginal = Marginal.of_numbers(x, people, spacing=spacing, phase=0, crowd=10)
    assert (marginal.low <= marginal.high).all()
    assert (marginal.high[:-1] <= marginal.low[1:]).all()
    assert marginal.counts.sum() == len(x)
    assert marginal.counts.min() >= 10 * rows_each
    for low, high in zip(marginal.low, marginal.high, strict=True):
        assert len(set(people[(x >= low - 1e-9) & (x <= high + 1e-9)])) >= 10


def test_no_range_reaches_across_a_wide_gap():
    x = np.r_[np.random.default_rng(0).normal(0, 1, 507), np.random.default_rng(1).normal(1000, 1, 493)]
    marginal = Marginal.of_numbers(x, np.arange(1000), spacing=0, phase=0, crowd=10)
    assert (marginal.high - marginal.low).max() < 5


def test_the_networks_gradient_is_that_of_the_likelihood_it_samples_from():
    rng = np.random.default_rng(0)
    marginal = Marginal.of_numbers(
        np.r_[rng.normal(size=200), [np.nan] * 20], np.arange(220), spacing=0, phase=0, crowd=10
    )
    n_known, view = marginal.n_known, View.of(marginal)
    ladder = Ladder.grow(
        marginal.counts, n_known, lambda s: (s, n_known if len(s) > n_known else balanced(marginal.counts[s]))
    )
    inputs, positions = Inputs.of([view], [rng.integers(0, len(marginal), 50)]), rng.integers(0, len(marginal), 50)
    shapes = [(view.n_knots + 1, 8), (8,), (8, 8), (8,), (heads.N_OUTPUTS, 8), (heads.N_OUTPUTS, 1)]
    shapes.append((len(ladder.spans), heads.RANK + 1))
    network = Network(*(rng.normal(0, 0.2, shape).astype(np.float32) for shape in shapes))
    gradient = Network(*(np.zeros(shape, np.float32) for shape in shapes))

    def sampled_loss():
        outputs, nodes, total = network.outputs(inputs), np.zeros(50, np.int32), 0.0
        while (going := nodes >= 0).any():
            at = np.maximum(nodes, 0)
            right, margins = positions >= ladder.cuts[at], heads.log_odds(outputs, network.planes, ladder, at)
            total += np.logaddexp(0, np.where(right, -1.0, 1.0) * margins)[going].sum()
            nodes = np.where(going, ladder.children[at, right * 1], nodes)
        return total

    outputs, activations = network.forward(inputs)
    loss, slopes = heads.learn(outputs, network.planes, ladder, positions, gradient.planes)
    network.backward(inputs, activations, slopes, gradient)
    assert loss == pytest.approx(sampled_loss(), rel=1e-4)
    for weights, slopes in zip(vars(network).values(), vars(gradient).values(), strict=True):
        nudge = (2e-3 * np.sign(slopes)).astype(np.float32)
        weights += nudge
        above = sampled_loss()
        weights -= 2 * nudge
        assert (above - sampled_loss()) / 2 == pytest.approx((nudge * slopes).sum(), rel=0.03)
        weights += nudge


@pytest.mark.parametrize("kind", ["flow", "vp"])
@pytest.mark.parametrize("is_tuned", [True, False])
def test_solvers_recover_a_normal_from_its_exact_regression(kind, is_tuned):
    rng, mean, spread = np.random.default_rng(0), 0.3, 0.5
    path = Path(kind, tuned_angles(14) if is_tuned else paper_angles(kind, 50))

    def predict(level, y):
        cos, sin = np.cos(path.angles[level]), np.sin(path.angles[level])
        excess = (y - cos * mean) / (cos**2 * spread**2 + sin**2)
        return path.target(mean + cos * spread**2 * excess, sin * excess)

    y = rng.standard_normal(50_000, np.float32)
    for level in range(len(path.angles)):
        y = path.heun(predict, level, y) if is_tuned else path.euler(predict, level, y, rng)
    assert (y.mean(), y.std()) == pytest.approx((mean, spread), abs=0.025)


@seeded
@given(st.integers(0, 2**32), st.integers(1, 200), st.floats(0, 30))
def test_thinning_keeps_exactly_as_many_distinct_possible_rows(seed, n_rows, spread):
    rng = np.random.default_rng(seed)
    log_weights = np.r_[rng.normal(0, spread, 200), [-np.inf] * 50]
    kept = selection.thin(log_weights, rng.integers(5, size=(3, 250), dtype=np.uint16), n_rows, rng)
    assert len(set(kept)) == n_rows
    assert kept.max() < 200


def test_thinning_follows_the_weights():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100_000)
    kept = selection.thin(0.5 * x, np.empty((0, len(x)), np.uint16), 10_000, rng)
    assert x[kept].mean() == pytest.approx(0.5, abs=0.03)


def test_balanced_decisions_keep_each_chance_even_among_a_few_rows():
    rng, chances = np.random.default_rng(0), np.array([0, 0.01, 0.01, 0.06, 0.3, 0.5, 0.9, 0.995, 1])
    codes = np.array([[0, 0, 0, 1, 1, 0, 1, 0, 1]], np.uint16)
    shares = np.mean([balance.decide(chances, codes, np.array([(0, 0)]), rng) for _ in range(20_000)], axis=0)
    assert (np.abs(shares - chances) <= 4 * np.sqrt(chances * (1 - chances) / 20_000)).all()


def test_balanced_decisions_leave_a_cross_table_little_noise():
    rng = np.random.default_rng(0)
    chances, codes = rng.random(20_000), rng.integers(12, size=(4, 20_000), dtype=np.uint16)
    luck = balance.decide(chances, codes, np.array([(0, 1), (2, 3), (0, 3)]), rng) - chances
    cells = codes[0] * 12 + codes[1]
    assert abs(luck.sum()) < 1
    assert (np.bincount(cells, luck) ** 2).sum() < 0.15 * (chances * (1 - chances)).sum()


def test_the_cells_of_a_long_table_keep_the_mean_of_a_long_tail():
    x = np.random.default_rng(0).lognormal(0, 2, 200_000)
    x = np.minimum(x, np.sort(x)[-10])
    cells = Marginal.of_numbers(x, np.arange(len(x)), spacing=0, phase=0, crowd=10)
    assert np.average(cells.middles, weights=cells.counts) == pytest.approx(x.mean(), rel=0.02)
