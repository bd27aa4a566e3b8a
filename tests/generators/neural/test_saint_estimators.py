"""SAINT as scikit-learn estimators. All tables here are made up."""

import functools
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, estimator_checks_generator

import rowloom
from rowloom import InputError, SaintClassifier, SaintRegressor
from rowloom.generators import registry

JUDGING_ACCURACY = {"check_classifiers_train", "check_classifiers_classes", "check_regressors_train"}


def customers(n, seed):
    """Churn rises with age on one plan and falls on the other, and is likelier where spend is null."""
    rng = np.random.default_rng(seed)
    is_gold, age, is_null = rng.random(n) < 0.5, rng.integers(18, 80, n), rng.random(n) < 0.2
    frame = pd.DataFrame(
        {
            "plan": np.where(is_gold, "gold", "basic"),
            "age": pd.array(age, "Int64"),
            "spend": np.where(is_null, np.nan, rng.lognormal(4, 1, n)),
            "tier": pd.Categorical(rng.choice([1, 2, 3], n)),
            "opted_in": pd.Series(rng.random(n) < 0.5, dtype="boolean").mask(rng.random(n) < 0.1),
            "joined": pd.Timestamp("2020-01-01", tz="Europe/Lisbon") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "waited": pd.to_timedelta(rng.integers(900, size=n), "s"),
            "price": [Decimal(int(cents)) / 100 for cents in rng.integers(9000, size=n)],
            "empty": None,
            "huge": rng.random(n) * 1e300,
        }
    )
    return frame, np.where(is_gold, 1, -1) * (age - 49) / 18 + 1.5 * is_null + rng.normal(0, 0.2, n)


@functools.cache
def fitted(variant):
    x, risk = customers(400, 0)
    return SaintClassifier(variant, batch_size=64, epochs=20, learning_rate=0.01).fit(
        x, np.where(risk > 0, "go", "stay")
    )


@pytest.mark.parametrize("kind", [SaintClassifier, SaintRegressor])
def test_scikit_learns_own_checks_pass(kind):
    brief = kind(d_token=4, d_row=4, heads=1, context=2, max_steps=1)
    for estimator, check in estimator_checks_generator(brief):
        if check.func.__name__ in JUDGING_ACCURACY:
            if check.keywords:  # the same again, on other kinds of array
                continue
            estimator = kind("saint-i", max_steps=24, d_row=16, learning_rate=0.02, batch_size=64)
        if check.func.__name__ != "check_array_api_input":
            check(estimator)
    check_dataframe_column_names_consistency(kind.__name__, brief)


@pytest.mark.parametrize("variant", ["saint", "saint-s", "saint-i"])
def test_each_variant_learns_an_interaction_and_scores_a_row_alike_in_any_batch(variant):
    (x, risk), model = customers(300, 1), fitted(variant)
    chances = model.predict_proba(x)
    assert roc_auc_score(risk > 0, chances[:, 0]) > 0.93
    for rows in [7], np.arange(300)[::-1], np.flatnonzero(risk > 0):
        np.testing.assert_allclose(model.predict_proba(x.iloc[rows]), chances[rows], atol=1e-12)
    columns, rows = model.attention(x[:5])
    assert (columns is None, rows is None) == (variant == "saint-i", variant == "saint-s")


def test_attention_maps_are_distributions_and_cls_reads_the_columns_that_matter():
    x = customers(100, 1)[0]
    columns, rows = fitted("saint").attention(x)
    among = fitted("saint").attention(x, among_rows=True).rows
    assert [a.shape for a in (columns, rows, among)] == [(100, 1, 2, 11, 11), (100, 1, 2, 33), (100, 1, 2, 132)]
    for weights in columns, rows, among:
        np.testing.assert_allclose(weights.sum(-1), 1)
    from_cls = fitted("saint-s").attention(x).columns[:, 0, :, 0, 1:].mean((0, 1))
    assert x.columns[from_cls.argmax()] in {"plan", "age", "spend"}


def test_the_regressor_answers_in_the_targets_units():
    (x, y), (x_test, y_test) = customers(400, 0), customers(300, 1)
    model = SaintRegressor(batch_size=64, epochs=20, learning_rate=0.01).fit(x, 1e6 + 1e4 * y)
    assert model.score(x_test, 1e6 + 1e4 * y_test) > 0.75


def test_a_new_label_or_null_is_read_as_not_given():
    x, model = customers(20, 1)[0], fitted("saint")
    new, null = (model.predict_proba(x.assign(plan=plan, age=None)) for plan in ("tin", None))
    np.testing.assert_array_equal(new, null)
    assert np.isfinite(new).all() and not np.allclose(new, model.predict_proba(x))


@pytest.mark.parametrize(("value", "cause"), [("zq-secret", "'spend' held numbers"), (np.inf, "'spend' holds an inf")])
def test_a_column_that_cannot_be_read_is_named_without_its_cells(value, cause):
    with pytest.raises(InputError, match=cause) as error:
        fitted("saint").predict(customers(5, 1)[0].assign(spend=value))
    assert "zq-secret" not in str(error.value)


def test_pretraining_carries_two_labelled_rows_to_rows_that_share_no_label_with_them():
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=600)
    x = pd.DataFrame({f"c{i}": pd.Categorical(4 * side + rng.integers(4, size=600)) for i in range(6)})
    known = [np.argmin(side), np.argmax(side)]
    unlike = ~((x == x.iloc[known[0]]) | (x == x.iloc[known[1]])).any(axis=1)
    model = SaintClassifier(batch_size=64, learning_rate=0.01, max_steps=10)
    start = model.pretrain(x, steps=120)
    assert not hasattr(model, "n_features_in_")
    assert model.fit(x.iloc[known], [0, 1], pretrained=start).score(x[unlike], side[unlike]) > 0.9
    assert model.fit(x.iloc[known], [0, 1]).score(x[unlike], side[unlike]) < 0.6
    assert cross_val_score(model, x[:40], side[:40], cv=2, params={"pretrained": start}).min() > 0.9
    with pytest.raises(InputError, match="other columns"):
        model.fit(x.iloc[known, ::-1], [0, 1], pretrained=start)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(registry, "NEURAL_EXTRA", ("no_such_library",))
    with pytest.raises(ImportError, match=r"\[neural\]"):
        rowloom.SaintClassifier()
