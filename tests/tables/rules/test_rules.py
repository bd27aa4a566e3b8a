"""Rules hold in every row, whatever a generator draws. All tables here are made up."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rowloom
from rowloom.expectations.privacy.gate import gate
from rowloom.generators.registry import GENERATORS

N = 2000
START = pd.Timestamp("2024-01-01")
RULES = [
    "packed <= sent <= signed",
    "net == qty * unit",
    "gross == net + freight",
    "paid <= gross",
    "fixed(zone, depot)",
    "fixed(depot, carrier)",
    "null_together(coupon, saving)",
]
ZONES = {f"depot {letter}": f"zone {i % 4}" for i, letter in enumerate("abcdefghijkl")}
CARRIERS = {(depot, f"carrier {(i + step) % 6}") for i, depot in enumerate(ZONES) for step in (0, 1 + i // 6)}


def days(numbers):
    return pd.Series(pd.to_timedelta(numbers, "D"))


@functools.cache
def parcels():
    rng = np.random.default_rng(0)
    packed = START + days(rng.integers(0, 730, N))
    sent = packed + days(rng.integers(0, 10, N))
    dates = {"packed": packed, "sent": sent, "signed": sent + days(rng.integers(0, 10, N))}
    qty, unit, freight = rng.integers(1, 10, N), rng.integers(100, 9000, N), rng.integers(0, 1500, N)
    gross = qty * unit + freight
    paid = np.where(rng.random(N) < 0.6, gross, gross * rng.random(N) // 1)
    amounts = {"unit": unit, "net": qty * unit, "freight": freight, "gross": gross, "paid": paid}
    depot, carrier = rng.choice(sorted(CARRIERS), N).T
    no_coupon = rng.random(N) < 0.7
    return pd.DataFrame(
        {name: column.mask(rng.random(N) < 0.2) for name, column in dates.items()}
        | {"qty": qty}
        | {name: cents / 100 for name, cents in amounts.items()}
        | {"zone": pd.Series(depot).map(ZONES), "depot": depot, "carrier": carrier}
        | {"coupon": pd.Series(rng.choice(["spring", "loyal"], N)).mask(no_coupon)}
        | {"saving": pd.Series(rng.uniform(1, 9, N).round(1)).mask(no_coupon)}
    )


def assert_obeys(rows):
    cents = (rows[["unit", "net", "freight", "gross"]] * 100).round()
    assert (cents / 100).equals(rows[list(cents)])
    assert (cents["net"] == rows["qty"] * cents["unit"]).all()
    assert (cents["gross"] == cents["net"] + cents["freight"]).all()
    for low, high in [("packed", "sent"), ("sent", "signed"), ("packed", "signed"), ("paid", "gross")]:
        assert not (rows[low] > rows[high]).any()
    assert (rows["depot"].map(ZONES) == rows["zone"]).all()
    assert set(zip(rows["depot"], rows["carrier"], strict=True)) <= CARRIERS
    assert rows["coupon"].isna().equals(rows["saving"].isna())


@dataclass(frozen=True)
class Independent:
    """The worst of generators: it gets each column right and nothing else."""

    values: np.ndarray = None

    def fit(self, rows, **work):
        return Independent(rows.values)

    def draw(self, n_rows, rng):
        return np.array([rng.choice(column, n_rows) for column in self.values.T]).T


@pytest.fixture(autouse=True, scope="module")
def independent():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(GENERATORS, "independent", Independent())
        yield


@functools.cache
def fitted(generator, is_declared=True):
    return rowloom.fit(parcels(), generator, effort="quick", rules=RULES * is_declared, find_rules=not is_declared)


@pytest.mark.parametrize(("generator", "is_declared"), [("cascade", True), ("cascade", False), ("forest", True)])
def test_rules_that_share_columns_hold_and_leave_the_table_as_it_was(generator, is_declared, tmp_path):
    fitted(generator, is_declared).save(tmp_path)
    real, made = parcels(), rowloom.load(tmp_path).sample(N, seed=1)
    assert_obeys(made)
    assert len(made) == N
    assert made.dtypes.equals(real.dtypes)
    assert len(made[["packed", "sent", "signed"]].isna().drop_duplicates()) == 8
    assert set(zip(made["depot"], made["carrier"], strict=True)) == CARRIERS
    for feature in (
        lambda rows: (rows["sent"] - rows["packed"]).dt.days.clip(upper=10),
        lambda rows: (rows["signed"] - rows["sent"]).dt.days.clip(upper=10),
        lambda rows: rows["paid"] == rows["gross"],
        lambda rows: rows["qty"],
        lambda rows: rows["coupon"],
    ):
        shares = [feature(rows).value_counts(normalize=True, dropna=False) for rows in (real, made)]
        assert shares[0].sub(shares[1], fill_value=0).abs().max() < 0.04


def test_rules_hold_by_construction_even_for_a_generator_that_learnt_nothing():
    model = fitted("independent")
    rng = np.random.default_rng(0)
    assert model.codec.rules.mend(model.sampler.draw(N, rng), rng)[1].mean() > 0.99
    assert_obeys(model.sample(N, seed=1))


@pytest.mark.filterwarnings("ignore::rowloom.FewRowsWarning")
@pytest.mark.parametrize(
    "where",
    [
        {"gross": 123.45, "zone": "zone 1"},
        {"net": 120, "carrier": ["carrier 0", "carrier 3"]},
        {"gross": (100, 150), "coupon": "loyal"},
        {"signed": pd.Timestamp("2024-06-03"), "saving": None},
        {"sent": (pd.Timestamp("2025-01-01"), pd.Timestamp("2025-01-31")), "paid": 50},
    ],
)
def test_rules_hold_under_conditions(where):
    made = fitted("cascade").sample(100, seed=1, where=where)
    assert len(made) == 100
    assert_obeys(made)
    assert (made["signed"] - made["packed"]).dt.days.quantile(0.95) < 19
    for name, wanted in where.items():
        if isinstance(wanted, tuple):
            assert made[name].between(*wanted).all()
        else:
            assert made[name].isna().all() if wanted is None else made[name].isin(np.ravel(wanted)).all()


@pytest.mark.filterwarnings("ignore::rowloom.FewRowsWarning")
@pytest.mark.parametrize("where", [{"paid": 200, "gross": 100}, {"qty": 2, "unit": 10, "net": 21}])
def test_conditions_that_break_a_rule_are_refused(where):
    with pytest.raises(rowloom.InputError, match=r"breaking the table's rules|do not occur together"):
        fitted("cascade").sample(10, where=where)


@pytest.mark.parametrize("draws", [None, 2])
def test_rules_hold_in_imputed_rows_and_known_cells_stay(draws):
    truth = parcels().dropna()[:80]
    hidden = np.random.default_rng(0).random(truth.shape) < 0.25
    gappy = truth.astype({"qty": "Int64"}).mask(hidden)
    filled = fitted("cascade").impute(gappy, seed=1, draws=draws)
    for rows in filled if draws else [filled]:
        assert_obeys(rows)
        assert rows.notna().all().all()
        assert ((rows == gappy) | hidden).all().all()


def test_the_gate_passes_derived_values_beyond_the_bounds_but_no_other():
    training, control = parcels()[:1600], parcels()[1600:]
    model = rowloom.fit(training, effort="quick", rules=RULES)
    made = model.sample(N, seed=1)
    assert made["gross"].max() > training["gross"].nlargest(10).min()
    assert gate(model.codec, training, control, made, secret=b"").passed
    for extreme in training.nlargest(1, "gross")[["gross"]], training.nlargest(1, "unit"):
        planted = made.copy()
        planted.loc[0, list(extreme)] = extreme.iloc[0]
        assert "beyond the bounds" in gate(model.codec, training, control, planted, secret=b"").message


def test_a_combination_of_under_ten_people_is_never_published(tmp_path):
    real = parcels()[["zone", "depot", "qty"]].copy()
    real.loc[real.index[real["depot"] == "depot a"][:9], "zone"] = "zone 3"
    model = rowloom.fit(real, "independent", effort="quick", rules=["fixed(zone, depot)"])
    made = model.sample(20_000, seed=1)
    assert set(zip(made["depot"], made["zone"], strict=True)) == set(ZONES.items())
    assert model.codec.rules.combinations[0].counts.min() >= 10


def test_rare_places_keep_their_region_and_rare_products_their_prices():
    rng = np.random.default_rng(0)
    item = np.where(rng.random(N) < 0.5, rng.integers(0, 20, N), rng.integers(20, 900, N))
    real = pd.DataFrame({"town": [f"t{i}" for i in item], "state": [f"s{i % 7}" for i in item], "price": item + 0.5})
    model = rowloom.fit(real, effort="quick")
    made = model.sample(N, seed=1)
    assert list(map(str, model.codec.rules.found)) == ["fixed(town, state, price)"]
    named = made[made["town"] != "(other)"]
    assert len(named.merge(real.drop_duplicates())) == len(named) == pytest.approx(N / 2, rel=0.08)
    assert made["state"].value_counts().to_dict() == pytest.approx(real["state"].value_counts().to_dict(), abs=50)
    assert made["price"].nunique() > 300


def test_a_date_that_means_never_stays_itself():
    rng = np.random.default_rng(0)
    start = (START + days(rng.integers(0, 730, N))).dt.as_unit("us")
    never = pd.Timestamp("9999-12-31")
    real = pd.DataFrame({"start": start, "end": (start + days(rng.integers(1, 9, N))).mask(rng.random(N) < 0.3, never)})
    made = rowloom.fit(real, effort="quick", rules=["start < end"]).sample(N, seed=1)
    assert (made["end"] == never).mean() == pytest.approx(0.3, abs=0.04)
    assert (made["end"] - made["start"])[made["end"] < never].dt.days.between(1, 8).mean() > 0.99


def test_dates_count_in_days_and_rounded_results_stay_rounded():
    rng = np.random.default_rng(0)
    arrival, nights, net = (
        START + days(rng.integers(0, 300, N)),
        rng.integers(1, 15, N),
        rng.integers(50, 9000, N) / 100,
    )
    real = pd.DataFrame(
        {"in": arrival, "out": arrival + days(nights), "nights": nights, "due": arrival + days([30] * N)}
    )
    real = real.assign(net=net, tax=(net * 0.19).round(2), a=rng.integers(0, 50, N), b=rng.integers(0, 50, N))
    rules = ["nights == out - in", "due == in + 30", "tax == 0.19 * net", "a + b <= 80", "a != b"]
    made = rowloom.fit(real, "independent", effort="quick", rules=rules).sample(N, seed=1)
    assert ((made["out"] - made["in"]).dt.days == made["nights"]).all()
    assert made["nights"].between(1, 14).all()
    assert ((made["due"] - made["in"]).dt.days == 30).all()
    assert (made["tax"] - 0.19 * made["net"]).abs().max() < 0.00501
    assert made["tax"].round(2).equals(made["tax"])
    assert ((made["a"] + made["b"] <= 80) & (made["a"] != made["b"])).all()


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.sets(st.tuples(st.integers(0, 3), st.integers(1, 4), st.booleans()), min_size=1), st.integers(0, 99))
def test_any_orderings_hold_on_any_grids(edges, seed):
    rng = np.random.default_rng(seed)
    steps = rng.uniform(1, rng.choice([3, 300]), (5, 300))
    columns = [x.round(rng.choice([0, 2, 17])) for x in rng.uniform(0, 500, 300) + np.cumsum(steps + 1, axis=0)]
    real = pd.DataFrame(dict(zip("abcde", columns, strict=True))).mask(rng.random((300, 5)) < rng.choice([0, 0.2]))
    pairs = [("abcde"[low], "abcde"[min(low + step, 4)], is_strict) for low, step, is_strict in edges]
    rules = [f"{low} {'<' if is_strict else '<='} {high}" for low, high, is_strict in pairs]
    made = rowloom.fit(real, "independent", effort="quick", rules=rules, find_rules=False).sample(300, seed=1)
    for low, high, is_strict in pairs:
        assert not (made[low] >= made[high] if is_strict else made[low] > made[high]).any()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["sent <= packed"], "most rows break the rule 'sent <= packed'"),
        (["paid <= gross", "gross <= paid"], "circle"),
        (["fixed(unit, freight)"], "no combination.*shared by 10"),
        (["net == sum(lines.amount)"], "another table"),
    ],
)
def test_rules_that_cannot_be_meant_are_refused(rules, message):
    with pytest.raises(rowloom.InputError, match=message):
        rowloom.fit(parcels(), rules=rules)
