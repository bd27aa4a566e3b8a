"""The behaviour that is written once around all generators, and the cascade's own. All tables here are made up."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score

import rowloom
from rowloom.generators import critic, imputation
from rowloom.generators import model as model_module
from rowloom.generators.cascade.fitting import CascadeGenerator
from rowloom.generators.registry import GENERATORS
from rowloom.tables import storage


@pytest.fixture(scope="module")
def plans():
    rng = np.random.default_rng(0)
    plan = rng.choice(["gold", "silver", "basic"], 10_000, p=[0.01, 0.39, 0.6])
    spend = np.where(plan == "gold", rng.normal(900, 20, 10_000), rng.normal(100, 20, 10_000)).round(2)
    frame = pd.DataFrame(
        {"plan": plan, "spend": spend, "is_free": plan == "basic", "age": rng.integers(18, 80, 10_000)}
    )
    return rowloom.fit(frame)


def test_a_one_percent_class_is_drawn_in_full_with_its_own_values(plans):
    made = plans.sample(5000, seed=1, where={"plan": "gold"})
    assert len(made) == 5000
    assert (made["plan"] == "gold").all()
    assert made["spend"].between(820, 980).mean() > 0.95
    assert made[made["spend"] < made["spend"].max()].duplicated().mean() < 0.05  # the top tenth is clipped


@pytest.mark.filterwarnings("ignore::rowloom.FewRowsWarning")
def test_an_exact_number_is_kept_and_tells_the_label(plans):
    made = plans.sample(500, seed=1, where={"spend": 903.17})
    assert (made["spend"] == 903.17).all()
    assert (made["plan"] == "gold").mean() > 0.9


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"plan": "tin"}, "no label 'tin'"),
        ({"tier": "gold"}, "not in the table"),
        ({"spend": 5000}, "cannot be 5000"),
        ({"spend": 100.123}, "finer than the precision"),
        ({"spend": None}, "cannot be None"),
        ({"spend": "much"}, "'much' is not such a value"),
        ({"spend": (400, 500)}, "no value that matches"),
        ({"age": (40, 30)}, "no value that matches"),
        ({"age": (1, 2, 3)}, "a tuple is a range"),
        ({"plan": ("basic", "gold")}, "as a list"),
        ({"plan": []}, "no value that matches"),
        ({"plan": "silver", "is_free": True}, "do not occur together"),
    ],
)
def test_an_impossible_condition_is_an_error_that_names_it(plans, where, message):
    with pytest.raises(rowloom.InputError, match=message):
        plans.sample(10, where=where)


def test_shares_are_met_exactly_across_batches(plans, monkeypatch):
    monkeypatch.setattr(model_module, "BATCH_ROWS", 300)
    made = plans.sample(1000, seed=1, shares={"plan": {"gold": 0.5, "silver": 0.3, "basic": 0.2}})
    assert made["plan"].value_counts().to_dict() == {"gold": 500, "silver": 300, "basic": 200}
    assert made["plan"][:100].nunique() == 3
    with pytest.raises(rowloom.InputError, match="add up to 1"):
        plans.sample(10, shares={"plan": {"gold": 0.5}})


def test_shares_may_be_counted_by_pandas(plans):
    shares = pd.Series(["gold", "basic"]).value_counts(normalize=True)
    assert (plans.sample(10, shares={"plan": shares})["plan"] == "gold").sum() == 5


@pytest.mark.parametrize("slip", [{"where": "plan == 'gold'"}, {"shares": "plan"}, {"shares": ["plan"]}])
def test_a_condition_of_another_shape_is_shown_the_right_one(plans, slip):
    with pytest.raises(rowloom.InputError, match=r"takes .* as \{"):
        plans.sample(10, **slip)


def test_a_label_seen_once_is_neither_stored_nor_drawn(tmp_path):
    rng = np.random.default_rng(0)
    sku = np.r_[np.repeat([f"common-{c}" for c in "abcdefghij"], 3000), [f"zorvik-{i}" for i in range(30_000)]]
    frame = pd.DataFrame(rng.normal(size=(60_000, 5)), columns=list("vwxyz")).assign(sku=sku)
    model = rowloom.fit(frame, effort="quick")
    model.save(tmp_path)
    shares = model.sample(60_000, seed=1)["sku"].value_counts(normalize=True)
    assert shares.drop("(other)").to_dict() == pytest.approx({f"common-{c}": 0.05 for c in "abcdefghij"}, abs=0.005)
    assert all(b"zorvik" not in file.read_bytes() for file in tmp_path.iterdir())


def test_a_saved_model_holds_no_value_of_a_single_person(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.lognormal(size=1000), "b": np.where(rng.random(1000) < 0.5, 0, rng.normal(size=1000))}
    )
    rowloom.fit(frame, effort="quick").save(tmp_path)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    for value in frame.to_numpy()[frame != 0]:
        assert value.tobytes() not in stored
        assert repr(float(value)).encode() not in stored


def test_a_column_that_often_equals_another_does_so_as_often():
    rng = np.random.default_rng(0)
    billed = rng.lognormal(6, 1, 3000).round(2)
    frame = pd.DataFrame({"billed": billed, "paid": np.where(rng.random(3000) < 0.4, billed, (billed / 3).round(2))})
    made = rowloom.fit(frame, effort="quick").sample(3000, seed=1)
    assert (made["billed"] == made["paid"]).mean() == pytest.approx(0.4, abs=0.04)


def test_labels_of_many_kinds_keep_their_pairs():
    town = np.random.default_rng(0).integers(0, 150, 6000)
    frame = pd.DataFrame({"kind": town, "shade": town * 7 % 40}).astype("category")
    made = rowloom.fit(frame).sample(6000, seed=1).astype(int)
    assert (made["shade"] == made["kind"] * 7 % 40).mean() > 0.95


def test_the_critic_mends_a_generator_that_misses_a_dependence_and_keeps_its_columns(monkeypatch):
    class Unaware:
        def fit(self, rows, **work):
            return CascadeGenerator().fit(
                replace(rows, values=np.random.default_rng(0).permuted(rows.values, axis=0)), **work
            )

    monkeypatch.setitem(GENERATORS, "unaware", Unaware())
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 4000), columns=["x", "y"])
    assert abs(rowloom.fit(real, "unaware", critic=False).sample(4000, seed=1).corr().iloc[0, 1]) < 0.05
    made = rowloom.fit(real, "unaware").sample(4000, seed=1)
    assert made.corr().iloc[0, 1] > 0.35
    assert made.std().tolist() == pytest.approx([1, 1], abs=0.06)
    assert rowloom.fit(real[:1999], "unaware").critic is None
    monkeypatch.setattr(critic, "MIN_GAIN_A_ROW", 0.1)
    assert rowloom.fit(real, "unaware").critic is None


def test_independent_columns_stay_independent_and_need_no_critic():
    frame = pd.DataFrame(np.random.default_rng(0).random((4000, 4)) < 0.5)
    model = rowloom.fit(frame)
    assert model.critic is None
    assert np.abs(model.sample(4000, seed=1).corr() - np.eye(4)).max().max() < 0.07


def test_a_classifier_cannot_tell_a_curved_table_from_its_sample():
    def table(seed):
        rng = np.random.default_rng(seed)
        angle, side = rng.uniform(0, 6, 5000), rng.choice(["in", "out"], 5000)
        radius = np.where(side == "in", 1, 2) + rng.normal(0, 0.1, 5000)
        return pd.DataFrame({"x": radius * np.cos(angle), "y": radius * np.sin(angle), "out": side == "out"})

    both = pd.concat([table(1), rowloom.fit(table(0)).sample(5000, seed=1)])
    judge = HistGradientBoostingClassifier(max_iter=40, random_state=0)
    assert cross_val_score(judge, both, np.repeat([0, 1], 5000), cv=3, scoring="roc_auc").mean() < 0.56


@pytest.mark.parametrize("generator", ["forest", "forest-vp"])
def test_the_papers_form_diffuses_labels_and_learns_from_rows_with_nulls(generator):
    rng = np.random.default_rng(0)
    side = rng.random(30) < 0.5
    frame = pd.DataFrame({"side": side, "x": np.where(rng.random(30) < 0.2, np.nan, side * 10 + rng.random(30))})
    model = rowloom.fit(frame, generator, protect=False, critic=False, settings={"form": "paper"})
    made = model.sample(400, seed=1)
    assert model.sampler.axes[0].width == 1
    assert made["x"].isna().mean() == pytest.approx(frame["x"].isna().mean(), abs=0.08)
    assert ((made["x"] > 5) == made["side"])[made["x"].notna()].mean() > 0.95


@pytest.mark.parametrize("kind", [bool, int])
@pytest.mark.filterwarnings("ignore::rowloom.FewRowsWarning")
def test_a_rare_flag_keeps_its_own_values_whatever_its_type(kind):
    rng, is_rare = np.random.default_rng(0), np.arange(4000) < 12
    amount = (rng.lognormal(3, 0.6, 4000) * np.where(is_rare, 8, 1)).round(2)
    model = rowloom.fit(pd.DataFrame({"amount": amount, "flag": is_rare.astype(kind)}), protect=False, critic=False)
    assert model.sample(500, seed=1, where={"flag": kind(1)})["amount"].median() > np.quantile(amount, 0.95)


def test_unprotected_models_keep_a_class_of_five_rows():
    frame = pd.DataFrame({"kind": ["rare"] * 5 + ["usual"] * 495, "x": np.r_[np.arange(5) + 50.5, np.arange(495) / 99]})
    assert set(rowloom.fit(frame, effort="quick").sample(500, seed=1)["kind"]) == {"usual"}
    with pytest.warns(rowloom.FewRowsWarning):
        made = rowloom.fit(frame, protect=False).sample(100, seed=1, where={"kind": "rare"})
    assert made["x"].median() > 40


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame({"a": []}), {}, "0 rows"),
        (pd.DataFrame({"a": np.arange(9) / 2}), {}, "9 rows"),
        (pd.DataFrame([[1, 2]] * 20, columns=["a", "a"]), {}, "name of its own"),
        ([1, 2], {}, "takes a pandas DataFrame"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"generator": "gan"}, "cascade, forest"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"effort": "max"}, "quick, normal, best"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"seed": -1}, "seed must be"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"settings": {"form": "paper"}}, "does not take"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"generator": ["cascade"]}, "Unknown generator"),
        (pd.DataFrame({"a": [1, 2] * 20}), {"client": "tcp://127.0.0.1:1"}, "not its address"),
    ],
)
def test_bad_input_gets_a_plain_error(frame, options, message):
    with pytest.raises(rowloom.InputError, match=message):
        rowloom.fit(frame, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1, "part": (2, 2)}, "part takes"),
        ({"seed": 1, "part": 3}, "part takes"),
        ({"part": (1, 2)}, "share a seed"),
        ({"shares": {"plan": {"gold": "all"}}}, "add up to 1"),
        ({"shares": pd.Series({"gold": 0.5, "basic": 0.5})}, "shares takes"),
        ({"where": pd.DataFrame({"plan": ["gold"]})}, "where takes"),
        ({"where": {"plan": [["gold"]]}}, "flat list"),
    ],
)
def test_bad_arguments_to_sample_get_a_plain_error(plans, options, message):
    with pytest.raises(rowloom.InputError, match=message):
        plans.sample(10, **options)


def test_more_parts_than_batches_still_add_up_to_the_sample(plans):
    parts = [plans.sample(100, 1, part=(number, 3)) for number in range(3)]
    assert list(map(len, parts)) == [100, 0, 0]
    pd.testing.assert_frame_equal(pd.concat(parts), plans.sample(100, 1))


def test_impute_takes_a_frame_whose_columns_have_their_own_names(plans):
    rows = plans.sample(5)
    for wrong, message in (rows.to_numpy(), "DataFrame"), (pd.concat([rows, rows], axis=1), "name of its own"):
        with pytest.raises(rowloom.InputError, match=message):
            plans.impute(wrong)


def test_arrays_of_any_shape_and_order_are_stored_as_they_are(tmp_path):
    grid = np.arange(6.0).reshape(2, 3)
    arrays = (grid, grid.T, grid[:, ::2], np.empty((0, 5), np.uint16), np.array(7), grid > 2, grid.astype(np.float16))
    storage.write(arrays, tmp_path)
    for stored, array in zip(storage.read(tmp_path), arrays, strict=True):
        np.testing.assert_array_equal(stored, array, strict=True)
        assert np.isfortran(stored) == np.isfortran(array)


def test_a_future_or_damaged_model_is_refused(plans, tmp_path):
    plans.save(tmp_path)
    (tmp_path / storage.ARRAYS).write_bytes((tmp_path / storage.ARRAYS).read_bytes()[:999])
    with pytest.raises(rowloom.InputError, match="no whole rowloom model"):
        rowloom.load(tmp_path)
    (tmp_path / storage.STRUCTURE).write_text(json.dumps({"format": 99}))
    with pytest.raises(rowloom.InputError, match=f"format 99.*format {storage.FORMAT_VERSION}"):
        rowloom.load(tmp_path)


def test_a_best_guess_learns_what_the_frame_shows_and_the_model_never_saw():
    rng = np.random.default_rng(0)
    model = rowloom.fit(pd.DataFrame({"x": rng.random(1000), "side": rng.choice(["a", "b"], 1000)}), effort="quick")
    truth = pd.DataFrame({"x": rng.random(1000)}).assign(side=lambda f: np.where(f["x"] < 0.5, "a", "b"))
    filled = model.impute(truth.assign(side=truth["side"].mask(truth.index < 200)), seed=0)
    assert (filled["side"] == truth["side"])[:200].mean() > 0.95


def test_each_block_of_a_long_frame_learns_from_whole_rows_though_the_gaps_come_first(monkeypatch):
    monkeypatch.setattr(imputation, "BLOCK_ROWS", 600)
    rng = np.random.default_rng(0)
    model = rowloom.fit(pd.DataFrame({"x": rng.random(1000), "side": rng.choice(["a", "b"], 1000)}), effort="quick")
    truth = pd.DataFrame({"x": rng.random(5000)}).assign(side=lambda f: np.where(f["x"] < 0.5, "a", "b"))
    filled = model.impute(truth.assign(side=truth["side"].mask(truth.index < 1500)), seed=0)
    assert (filled["side"] == truth["side"])[:1500].mean() > 0.95
    assert filled[1500:].equals(truth[1500:])
