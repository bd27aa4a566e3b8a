"""Keys and rules hold whatever the schema. All of the data is made up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from related_tables import DAY, SECRET, hospital, learn, refers, relate, synthesize

import rowloom
from rowloom.errors import InputError
from rowloom.generators.related import breaches
from rowloom.generators.related.fitting import fit_database
from rowloom.generators.related.served import TableModel
from rowloom.generators.runner import Runner
from rowloom.tables.related.database import UNUSED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_schema(rng):
    """Up to four tables. Keys may be composite, null, orphaned, one to one, into their own table, or in a cycle."""
    sizes = rng.choice([3, 25, 140, 400], rng.integers(2, 5))
    frames, tables = {}, {}
    for i, n in enumerate(sizes):
        ids = [
            {"id": rng.permutation(n) + 1},
            {"id": [f"K{j:04}" for j in range(n)]},
            {"zone": np.arange(n) % 3, "no": np.arange(n) // 3 + 1},
        ]
        key = ids[rng.integers(3)]
        own = {"size": rng.poisson(5, n), "seen": pd.Timestamp("2024-01-01") + rng.integers(300, size=n) * DAY}
        frames[f"t{i}"] = pd.DataFrame(key | dict(list(own.items())[: rng.integers(3)]))
        tables[f"t{i}"] = {"key": list(key), "references": [], "public": bool(i == 0 and rng.random() < 0.3)}
    for j in range(rng.integers(1, 6)):
        child, parent = f"t{rng.integers(1, len(sizes))}", f"t{rng.integers(len(sizes))}"
        n, m, to = len(frames[child]), len(frames[parent]), tables[parent]["key"]
        rows = rng.permutation(m)[:n] if n <= m and rng.random() < 0.3 else rng.integers(m, size=n)
        values = frames[parent][to].iloc[rows].reset_index(drop=True).convert_dtypes().add_prefix(f"k{j}_")
        if rng.random() < 0.3:
            last = values.iloc[:, -1]
            values[last.name] = last.mask(last.index < n // 10, last + (1000 if last.dtype == "Int64" else "?"))
        frames[child] = frames[child].join(values[rng.random(n) >= rng.choice([0, 0.3])])
        tables[child]["references"].append(refers(parent, *values, to=to))
    return frames, tables


def assert_keys_hold(made, frames, tables, private):
    for name in frames.keys() & private:
        assert list(made[name])[: frames[name].shape[1]] == list(frames[name])
        assert not made[name].duplicated(tables[name]["key"]).any()
        for key in tables[name]["references"]:
            columns, parents = list(key["columns"]), made[key["table"]][key["to"]]
            pointing = made[name][columns].dropna()
            assert set(pointing.itertuples(index=False)) <= set(parents.itertuples(index=False))
            assert frames[name][columns].isna().any(axis=None) or len(pointing) == len(made[name])


def in_parts(model, scale, count):
    """The frames of each part, and then of all together."""
    parts = [model.sample(scale, seed=0, part=(number, count)).frames for number in range(count)]
    return *parts, parts[0] | {name: pd.concat([part[name] for part in parts]) for name in model.graph.private}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([0.5, 1, 2]))
def test_every_key_resolves_in_any_schema_whole_or_in_parts(seed, scale):
    frames, tables = random_schema(np.random.default_rng(seed))
    for group in relate(frames, every=True, **tables):
        model = fit_database(group, effort="quick", secret=SECRET)
        for made in (model.sample(scale, seed=0).frames, *(in_parts(model, scale, 3) if model.is_divisible else ())):
            assert_keys_hold(made, frames, tables, set(group.graph.private))


def test_parts_add_up_to_the_whole_with_keys_that_count_up_and_identifiers_of_their_own():
    frames = hospital(400)
    frames["patients"]["email"] = [f"made.up{i}@example.com" for i in range(400)]
    model = learn(frames)
    *parts, whole = in_parts(model, {"patients": 2.5}, 3)
    assert sorted(whole["patients"]["patient_id"]) == list(range(1, 1001)) and whole["patients"]["email"].is_unique
    assert len(whole["admissions"]) == pytest.approx(2.5 * len(frames["admissions"]), rel=0.02)
    assert all(np.ptp(part["admissions"]["admission_id"]) + 1 == len(part["admissions"]) for part in parts)
    assert sorted(parts[1]["patients"]["weight"]) != sorted(parts[0]["patients"]["weight"])


def test_a_private_table_keyed_by_dates_cannot_be_drawn_in_parts_or_at_any_size(rng):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "rain": rng.random(200) < 0.3})
    sales = pd.DataFrame({"day": days["day"].sample(600, replace=True, random_state=0), "n": rng.poisson(3, 600)})
    references = [refers("days", "day", to=["day"])]
    model = learn({"days": days, "sales": sales.reset_index(drop=True)}, sales={"references": references})
    assert not model.is_divisible
    with pytest.raises(ValueError, match="divisible"):
        model.sample(seed=0, part=(0, 2))
    with pytest.raises(InputError, match="too few distinct keys"):
        TableModel(model, "days").sample(5000, seed=0)


def test_people_who_are_marked_unused_leave_no_trace_in_the_model():
    frames = hospital(400)
    real = relate(frames)
    people = real.people(SECRET)
    sides = {name: np.where(frames[name]["patient_id"] > 350, UNUSED, s) for name, s in real.sides(people).items()}
    marked = fit_database(real, people=people, sides=sides, effort="quick", secret=SECRET)
    absent = learn({name: frame[frame["patient_id"] <= 350] for name, frame in frames.items()})
    for name, frame in marked.sample(seed=1).frames.items():
        pd.testing.assert_frame_equal(frame, absent.sample(seed=1).frames[name])


@pytest.fixture(scope="module")
def shop():
    rng, n = np.random.default_rng(0), 1500
    customers = pd.DataFrame(
        {"customer_id": np.arange(n) + 1, "joined": pd.Timestamp("2023-01-01") + rng.integers(400, size=n) * DAY}
    )
    addresses = pd.DataFrame({"address_id": np.arange(2 * n) + 1, "customer_id": np.arange(2 * n) // 2 + 1})
    products = pd.DataFrame({"product_id": np.arange(30) + 1, "price": rng.lognormal(2, 1, 30).round(2)})
    whose = rng.integers(n, size=3000)
    orders = pd.DataFrame(
        {"order_id": np.arange(3000) + 1, "customer_id": whose + 1, "address_id": 2 * whose + rng.integers(1, 3, 3000)}
    )
    orders["placed"] = customers["joined"][whose].to_numpy() + rng.integers(200, size=3000) * DAY
    orders["sent"] = orders["placed"] + rng.integers(5, size=3000) * DAY
    lines = orders.loc[orders.index.repeat(rng.integers(1, 4, 3000)), ["order_id", "customer_id"]].reset_index(
        drop=True
    )
    lines = lines.assign(product_id=rng.integers(1, 31, len(lines)), quantity=rng.integers(1, 5, len(lines)))
    lines["unit"] = products["price"][lines["product_id"] - 1].to_numpy()
    lines["amount"] = (lines["unit"] * lines["quantity"]).round(2)
    orders["net"] = lines.groupby("order_id")["amount"].sum().round(2).to_numpy()
    orders["freight"] = rng.choice([0, 4.9, 7.5], 3000)
    orders["gross"] = (orders["net"] + orders["freight"]).round(2)
    return {"customers": customers, "addresses": addresses, "products": products, "orders": orders, "lines": lines}


DECLARED = {
    "orders": {
        "rules": ["net == sum(lines.amount)", "gross == sum(lines.amount) + freight", "customers.joined <= placed"]
    },
    "lines": {"rules": ["unit == products.price", "amount == quantity * products.price"]},
}


@pytest.mark.parametrize("tables", [{}, DECLARED])
def test_rules_across_tables_hold_whether_found_or_declared_and_two_paths_agree(shop, tables):
    database = learn(shop, products={"public": True}, **tables).sample(seed=1)
    made = database.frames
    orders = made["orders"].merge(made["customers"]).merge(made["addresses"]).set_index("order_id")
    lines = made["lines"].merge(made["products"]).merge(made["orders"][["order_id", "customer_id"]])
    assert len(orders) == len(made["orders"]) == pytest.approx(3000, rel=0.05) and len(lines) == len(made["lines"])
    assert (orders["joined"] <= orders["placed"]).all() and (orders["placed"] <= orders["sent"]).all()
    assert (lines["unit"] == lines["price"]).all() and np.allclose(lines["amount"], lines["quantity"] * lines["price"])
    assert np.allclose(orders["net"], lines.groupby("order_id")["amount"].sum()[orders.index])
    assert np.allclose(orders["gross"], orders["net"] + orders["freight"]) and set(orders["freight"]) == {0, 4.9, 7.5}
    assert not any(rows.any() for rows in breaches.declared(database).values())


def test_the_rows_that_break_a_declared_rule_are_counted(shop):
    lines = shop["lines"].assign(unit=shop["lines"]["unit"].mask(shop["lines"].index < 12, 0.5))
    broken = breaches.declared(relate(shop | {"lines": lines}, products={"public": True}, **DECLARED))
    assert {rule: rows.sum() for rule, rows in broken.items() if rows.any()} == {"lines: unit == products.price": 12}


@pytest.mark.parametrize(
    ("rule", "message"),
    [("joined <= orders.placed", "no key leads from"), ("joined == sum(orders.placed)", "takes a number")],
)
def test_a_rule_that_cannot_be_kept_is_refused(shop, rule, message):
    with pytest.raises(InputError, match=message):
        learn({name: shop[name] for name in ("customers", "orders")}, customers={"rules": [rule]})


def test_a_cycle_is_broken_at_its_nullable_key_and_a_team_is_led_by_one_of_its_own(rng):
    staff = pd.DataFrame(
        {"id": np.arange(1500) + 1, "team_id": np.arange(1500) % 150 + 1, "age": rng.integers(20, 65, 1500)}
    )
    teams = pd.DataFrame({"id": np.arange(150) + 1, "head": pd.array([*range(1, 121), *[None] * 30], "Int64")})
    made = synthesize({"staff": staff, "teams": teams}, teams={"references": [refers("staff", "head")]})
    led = made.teams.dropna()
    assert len(led) == pytest.approx(120, abs=12) and made.staff["team_id"].isin(made.teams["id"]).all()
    assert (made.staff.set_index("id")["team_id"].loc[led["head"]].to_numpy() == led["id"]).all()


def test_children_follow_their_grandparents_and_their_earlier_siblings(rng):
    clients = pd.DataFrame({"client_id": np.arange(600) + 1, "rich": rng.random(600) < 0.5})
    cards = pd.DataFrame({"card_id": np.arange(900) + 1, "client_id": np.arange(900) % 600 + 1})
    uses = pd.DataFrame({"use_id": np.arange(5400), "card_id": np.arange(5400) // 6 + 1})
    uses["at"] = (
        pd.Timestamp("2024-01-01") + (np.repeat(rng.integers(300, size=900), 6) + np.arange(5400) % 6 * 7) * DAY
    )
    uses["step"] = np.array(list("abc"))[(np.repeat(rng.integers(3, size=900), 6) + np.arange(5400)) % 3]
    uses["spent"] = rng.normal(20 + 60 * uses.merge(cards).merge(clients)["rich"], 5).round(2)
    made = synthesize({"clients": clients, "cards": cards, "uses": uses})
    joined = made.uses.merge(made.cards).merge(made.clients).sort_values(["card_id", "at"])
    assert joined.groupby("rich")["spent"].mean().tolist() == pytest.approx([20, 80], abs=4)
    before = joined.groupby("card_id")[["step", "at"]].shift().dropna()
    assert (before["step"] + joined["step"][before.index]).isin(["ab", "bc", "ca"]).mean() > 0.95
    assert (joined["at"][before.index] - before["at"] == 7 * DAY).mean() > 0.95


def test_a_flat_table_keeps_each_persons_and_each_orders_columns_fixed(rng):
    orders = pd.DataFrame(
        {"Order ID": [f"CA-{i:05}" for i in range(1500)], "Customer ID": rng.integers(500, size=1500)}
    )
    orders = orders.assign(
        Segment=np.array(["Home", "Trade"])[orders["Customer ID"] % 2], Mode=rng.choice(["Air", "Van"], 1500)
    )
    sales = orders.loc[orders.index.repeat(rng.integers(1, 4, 1500))].reset_index(drop=True)
    made = synthesize({"sales": sales.assign(Sales=rng.gamma(2, 30, len(sales)).round(2))}).sales
    assert (made.groupby("Order ID")[["Customer ID", "Mode"]].nunique() == 1).all(axis=None)
    assert (made.groupby("Customer ID")["Segment"].nunique() == 1).all()
    assert made["Order ID"].nunique() == pytest.approx(1500, rel=0.1) and len(made) == pytest.approx(
        len(sales), rel=0.1
    )


@pytest.mark.parametrize("generator", ["forest", "tabdiff", "tabula", "saint"])
def test_any_generator_can_draw_children_with_their_nulls(rng, generator):
    parents = pd.DataFrame({"id": np.arange(900), "large": np.arange(900) % 2 == 0})
    children = pd.DataFrame({"parent_id": np.arange(900), "size": rng.normal(10 + 10 * parents["large"]).round(2)})
    children["size"] = children["size"].mask(rng.random(900) < 0.3)
    keys = {"references": [refers("parents", "parent_id")]}
    made = synthesize({"parents": parents, "children": children}, generator=generator, children=keys)
    joined = made.children.merge(made.parents, left_on="parent_id", right_on="id")
    assert joined["size"].isna().mean() == pytest.approx(0.3, abs=0.1)
    assert joined.groupby("large")["size"].median().diff().iloc[1] > 5


def test_a_seed_gives_one_database_on_any_threads_and_after_saving(tmp_path):
    real = relate(hospital(400))
    one, two = (fit_database(real, effort="quick", runner=Runner(threads)) for threads in (1, 2))
    TableModel(two, "admissions").save(tmp_path)
    served = rowloom.load(tmp_path)
    for name, frame in one.sample(seed=3).frames.items():
        pd.testing.assert_frame_equal(frame, served.database.sample(seed=3).frames[name])
    assert served.sample(1234, seed=1).shape == (1234, 6)


def test_what_is_steady_in_a_long_history_stays_so(rng):
    vans = pd.DataFrame({"van_id": np.arange(120) + 1})
    trips = pd.DataFrame({"van_id": vans["van_id"].repeat(150).to_numpy(), "km": rng.gamma(3, 9, 18_000).round()})
    made = synthesize({"vans": vans, "trips": trips.assign(fuel=np.array(list("abc"))[trips["van_id"] % 3])}).trips
    assert (made.groupby("van_id")["fuel"].nunique() == 1).all() and made["fuel"].nunique() == 3


def test_a_childs_columns_keep_to_its_time_and_to_its_pair_of_public_keys(rng):
    ports = pd.DataFrame({"code": [f"P{i:02}" for i in range(12)]})
    boats = pd.DataFrame({"boat_id": np.arange(600) + 1})
    start, end, km = rng.integers(3, size=4000), rng.integers(3, 12, 4000), rng.integers(50, 900, (3, 12))
    at = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365 * 24, size=4000), "h"))
    trips = pd.DataFrame({"boat_id": rng.integers(1, 601, 4000), "at": at, "month": at.dt.month, "day": at.dt.day})
    trips = trips.assign(start=ports["code"][start].array, end=ports["code"][end].array, km=km[start, end])
    keys = [refers("boats", "boat_id"), refers("ports", "start", to=["code"]), refers("ports", "end", to=["code"])]
    frames = {"ports": ports, "boats": boats, "trips": trips}
    made = synthesize(frames, ports={"public": True}, trips={"references": keys}).trips
    assert made["month"].equals(made["at"].dt.month) and made["day"].equals(made["at"].dt.day)
    assert len(made.merge(trips[["start", "end", "km"]].drop_duplicates())) == len(made) > 3500


def test_short_gaps_and_working_hours_both_hold_so_what_depends_on_them_is_not_biased(rng):
    """A van's tours are at least three hours apart, by day. The later ones in a day run late."""
    tours = pd.DataFrame({"van_id": np.arange(9000) % 300 + 1, "day": rng.integers(90, size=9000)}).drop_duplicates()
    tours = tours.assign(hour=rng.integers(6, 10, len(tours)))
    tours = tours.loc[tours.index.repeat(rng.integers(1, 4, len(tours)))]
    turn = tours.groupby(level=0).cumcount().to_numpy()
    hours = 24 * tours["day"] + tours["hour"] + 4 * turn + rng.integers(2, size=len(tours))
    tours = tours[["van_id"]].assign(at=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours.array, "h"))
    tours = tours.assign(late=rng.exponential(2 + 20 * (turn > 0)).round()).reset_index(drop=True)
    made = synthesize({"vans": pd.DataFrame({"van_id": np.arange(300) + 1}), "tours": tours}).tours
    gaps = made.sort_values("at").groupby("van_id")["at"].diff().dropna()
    assert (gaps < pd.Timedelta(hours=3)).mean() < 0.03 and made["at"].dt.hour.between(6, 18).mean() > 0.97
    assert made["late"].mean() == pytest.approx(tours["late"].mean(), rel=0.08)


def test_a_served_table_meets_conditions_in_batches_whose_keys_never_repeat(monkeypatch):
    monkeypatch.setattr("rowloom.generators.related.served.PART_ROWS", 2000)
    served = TableModel(learn(hospital(400)), "admissions")
    where = {"ward": ["heart", "lungs"], "nights": (3, None), "admitted": ("2023-01-01", "2024-06-30")}
    batches = list(served.batches(700, seed=1, where=where))
    made = pd.concat(batches)
    assert len(batches) > 1 and len(made) == 700 and made["admission_id"].is_unique
    assert set(made["ward"]) == {"heart", "lungs"} and made["nights"].min() == 3
    assert made["admitted"].between(*where["admitted"]).all()
    for where, message in ({"nights": 999}, "too few rows that meet"), ({"patient_id": 1}, "made anew"):
        with pytest.raises(InputError, match=message):
            served.sample(10, seed=1, where=where)
