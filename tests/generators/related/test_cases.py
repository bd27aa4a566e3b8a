"""Schemas on which other synthesizers fail. All of the data is made up."""

import numpy as np
import pandas as pd
import pytest
from related_tables import DAY, learn, positions, refers, synthesize


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def near(share, within=0.04):
    return pytest.approx(share, abs=within)


@pytest.mark.parametrize("is_declared", [True, False])
def test_composite_keys_are_unique_and_their_counters_restart(rng, is_declared):
    invoices = pd.DataFrame({"shop": rng.choice(list("ABCDE"), 2000), "paid": rng.random(2000) < 0.7})
    invoices.insert(1, "number", invoices.groupby("shop").cumcount() + 1)
    counts = rng.integers(1, 7, 2000)
    lines = invoices.loc[invoices.index.repeat(counts), ["shop", "number"]].reset_index(drop=True)
    lines = lines.assign(pos=positions(counts), amount=rng.lognormal(3, 1, counts.sum()).round(2))
    declared = {
        "invoices": {"key": ["shop", "number"]},
        "lines": {"key": ["shop", "number", "pos"], "references": [refers("invoices", "shop", "number")]},
    }
    made = synthesize({"invoices": invoices, "lines": lines}, **(declared if is_declared else {}))
    assert len(made.invoices) == 2000 and len(made.lines.merge(made.invoices)) == len(made.lines)
    for frame, group, counter in (made.invoices, ["shop"], "number"), (made.lines, ["shop", "number"], "pos"):
        ranked = frame.sort_values(counter)
        assert (ranked[counter] == ranked.groupby(group).cumcount() + 1).all()
    assert set(made.lines["pos"]) == set(range(1, 7)) and made.lines.dtypes.equals(lines.dtypes)


def test_a_nullable_key_keeps_its_nulls_and_its_type_and_loses_its_orphans(rng):
    vans = pd.DataFrame({"van_id": np.arange(300) + 1, "seats": rng.integers(2, 9, 300)})
    van = pd.array([None] * 400 + list(range(900, 940)) + list(rng.integers(1, 301, 1560)), "Int64")
    made = synthesize({"vans": vans, "trips": pd.DataFrame({"van_id": van, "km": rng.gamma(3, 9, 2000).round(1)})})
    assert made.trips["van_id"].dtype == "Int64" and made.trips["van_id"].isna().mean() == near(0.2)
    assert made.trips["van_id"].dropna().isin(made.vans["van_id"]).all() and len(made.trips) == near(2000, 100)


def test_a_self_reference_stays_a_tree_of_the_same_depth(rng):
    starts = np.cumsum([1, 30, 90, 180, 300])
    parents = [rng.integers(starts[i], starts[i + 1], starts[i + 2] - starts[i + 1]) for i in range(3)]
    parent = pd.array([None] * 30 + list(np.concatenate(parents)), "Int64")
    folders = pd.DataFrame({"folder_id": np.arange(600) + 1, "parent_id": parent, "files": rng.poisson(9, 600)})
    made = synthesize({"folders": folders}).folders
    assert made["parent_id"].isna().mean() == near(0.05, 0.02)
    above, lookup = made["parent_id"].dropna(), made.set_index("folder_id")["parent_id"]
    for _ in range(3):
        assert len(above)
        above = lookup.loc[above].dropna()
    assert above.empty


def test_two_keys_into_one_table_keep_their_roles_and_stay_apart(rng):
    accounts = pd.DataFrame({"account_id": np.arange(400) + 1, "type": ["business"] * 100 + ["private"] * 300})
    payer = rng.integers(1, 401, 2000)
    payee = np.where(rng.random(2000) < 0.8, rng.integers(1, 101, 2000), rng.integers(101, 401, 2000))
    transfers = pd.DataFrame({"payer_id": payer, "payee_id": payee, "amount": rng.lognormal(4, 1, 2000).round(2)})
    keys = [refers("accounts", "payer_id"), refers("accounts", "payee_id")]
    frames = {"accounts": accounts, "transfers": transfers[payer != payee].reset_index(drop=True)}
    made = synthesize(frames, transfers={"references": keys, "rules": ["payer_id != payee_id"]})
    is_business = made.accounts.set_index("account_id")["type"] == "business"
    assert (made.transfers["payer_id"] != made.transfers["payee_id"]).all()
    assert is_business.loc[made.transfers["payer_id"]].mean() == near(0.25, 0.08)
    assert is_business.loc[made.transfers["payee_id"]].mean() == near(0.8, 0.08)


def test_skewed_numbers_of_children_follow_the_parent_at_any_scale(rng):
    counts = np.r_[[0] * 1400, [1] * 500, rng.integers(20, 41, 100)]
    members = pd.DataFrame({"member_id": np.arange(2000) + 1, "plan": np.where(counts > 1, "fleet", "single")})
    claims = pd.DataFrame({"member_id": members["member_id"].repeat(counts).to_numpy()})
    model = learn({"members": members, "claims": claims.assign(paid=rng.lognormal(5, 1, len(claims)).round(2))})
    for scale in 1, 3:
        made = model.sample(scale, seed=1).frames
        n = made["members"]["member_id"].map(made["claims"]["member_id"].value_counts()).fillna(0)
        assert len(n) == 2000 * scale and n.sum() == pytest.approx(counts.sum() * scale, rel=0.2)
        assert [(n == 0).mean(), (n == 1).mean(), (n >= 20).mean()] == near([0.7, 0.25, 0.05], 0.02)
        assert (made["members"]["plan"][n >= 20] == "fleet").mean() > 0.95


@pytest.mark.parametrize("is_public", [False, True])
def test_a_link_table_repeats_no_pair_and_keeps_its_favourite(rng, is_public):
    chosen = [[*rng.choice(79, rng.integers(2, 7) - i % 2, replace=False) + 2, *[1] * (i % 2)] for i in range(300)]
    pairs = pd.DataFrame(
        [(i + 1, s) for i, spices in enumerate(chosen) for s in spices], columns=["recipe_id", "spice_id"]
    )
    recipes = pd.DataFrame({"recipe_id": np.arange(300) + 1, "minutes": rng.integers(5, 90, 300)})
    spices = pd.DataFrame({"spice_id": np.arange(80) + 1, "heat": rng.integers(4, size=80)})
    made = synthesize({"recipes": recipes, "spices": spices, "uses": pairs}, spices={"public": is_public})
    assert not made.uses.duplicated().any() and len(made.uses.merge(made.recipes).merge(made.spices)) == len(made.uses)
    assert made.recipes["recipe_id"].map(made.uses["recipe_id"].value_counts()).between(2, 6).all()
    assert made.uses["spice_id"].value_counts().max() / 300 == near(0.5, 0.15)


@pytest.mark.parametrize(("last", "days_early"), [(pd.NaT, 0), (pd.Timestamp("9999-12-31"), 1)])
def test_a_persons_versions_follow_each_other_and_only_the_last_is_current(rng, last, days_early):
    counts = rng.integers(1, 5, 1500)
    frame = pd.DataFrame({"customer_id": np.repeat(np.arange(1500) + 1, counts)})
    days = pd.Series(rng.integers(10, 400, len(frame))).groupby(frame["customer_id"]).cumsum()
    frame["valid_from"] = (pd.Timestamp("2020-01-01") + days * DAY).astype("datetime64[s]")
    following = frame.groupby("customer_id")["valid_from"].shift(-1)
    frame["valid_to"], frame["is_current"] = (following - days_early * DAY).fillna(last), following.isna()
    frame["born"] = np.repeat(rng.integers(1940, 2000, 1500), counts)
    frame["tier"] = rng.choice(["basic", "gold"], len(frame))
    made = synthesize({"versions": frame}).versions.sort_values(["customer_id", "valid_from"])
    people = made.groupby("customer_id")
    following = people["valid_from"].shift(-1)
    assert people.ngroups == 1500 and people.size().max() == 4 and (people["born"].nunique() == 1).all()
    assert (made["is_current"] == following.isna()).all()
    assert (made["valid_to"] + days_early * DAY == following)[following.notna()].all()
    assert made["valid_to"][following.isna()].equals(
        pd.Series(last, made.index[following.isna()], made["valid_to"].dtype)
    )


def test_orders_keep_the_calendar_and_follow_their_sign_up(rng):
    days = pd.date_range("2023-01-01", "2024-12-31")
    demand = np.where(days.day_of_week >= 5, 2.0, 1.0) * np.where(days == "2024-03-13", 5, 1)
    joined = rng.integers(-300, 500, 3000)
    whose, day = np.nonzero(
        (rng.random((3000, len(days))) < demand * 0.012) & (np.arange(len(days)) >= joined[:, None])
    )
    customers = pd.DataFrame({"customer_id": np.arange(3000) + 1, "joined": days[0] + joined * DAY})
    orders = pd.DataFrame({"customer_id": whose + 1, "placed": days[day], "total": rng.gamma(4, 10, len(day)).round(2)})
    model = learn({"customers": customers, "orders": orders})

    def monthly(frame):
        return frame.groupby(frame["placed"].dt.to_period("M"))["total"].sum()

    for seed in 1, 2:
        made = model.sample(seed=seed).frames
        joined = made["orders"].merge(made["customers"])
        assert (joined["placed"] >= joined["joined"]).all()
        assert (joined["placed"].dt.day_of_week >= 5).mean() == near(
            (orders["placed"].dt.day_of_week >= 5).mean(), 0.02
        )
        assert (joined["placed"] == "2024-03-13").sum() == pytest.approx(
            (orders["placed"] == "2024-03-13").sum(), rel=0.3
        )
        assert (monthly(joined) / monthly(orders)).between(0.9, 1.1).all()
