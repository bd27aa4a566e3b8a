"""The sample of people that stands in for large tables, under caps small enough to test. All rows are made up."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from rowloom.config import Config
from rowloom.errors import DecisionError, InputError
from rowloom.tables.inference import infer_schema
from rowloom.tasks import drafting, intake, public, relations
from rowloom.tasks.capping import caps, drawing, lineage, pushdown
from rowloom.tasks.sources import parquet, spool

N = 6_000


@pytest.fixture(autouse=True)
def small_caps(monkeypatch):
    monkeypatch.setitem(caps.CAPS, "normal", caps.Caps(people=600, cells=20_000))
    monkeypatch.setattr(lineage, "PILOT_ROWS", 500)
    monkeypatch.setattr(parquet, "PART_CELLS", 10_000)
    monkeypatch.setattr(spool, "BATCH_CELLS", 20_000)
    monkeypatch.setattr(spool, "BATCH_BYTES", 100_000)
    for module in (drawing, pushdown):
        monkeypatch.setattr(module, "FEWEST", 50)


@pytest.fixture
def stage(opened, tmp_path):
    """Stages tables, or a source. Each comes back with its `frame` and what is known of the whole."""

    def stage(source, **settings):
        if isinstance(source, dict):
            (tmp_path / "in").mkdir(exist_ok=True)
            for name, frame in source.items():
                frame.to_parquet(tmp_path / "in" / f"{name}.parquet", index=False)
            source = tmp_path / "in"
        with opened(source, **settings) as run:
            tables = intake.ingest(run).tables
            return {name: SimpleNamespace(**vars(table), frame=table.frame()) for name, table in tables.items()}

    return stage


def visits(n_people=N):
    people = np.repeat(np.arange(n_people), np.arange(n_people) % 4 + 1)
    frame = pd.DataFrame({"paid": (people * 7 % 90) / 4, "patient_id": people, "ward": people % 3})
    return frame.sample(frac=1, random_state=0)


def shop():
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({"customer_id": rng.permutation(N), "age": rng.integers(18, 80, N)})
    orders = pd.DataFrame({"order_id": rng.permutation(2 * N), "customer_id": rng.integers(0, N, 2 * N)})
    lines = pd.DataFrame({"order_id": rng.integers(0, 2 * N, 4 * N), "product_id": rng.integers(0, 150, 4 * N)})
    products = pd.DataFrame({"product_id": range(150), "price": rng.random(150)})
    lines["qty"] = rng.integers(1, 5, 4 * N)
    return {"customers": customers, "orders": orders, "lines": lines, "products": products}


def has_all_rows(sample, whole, column, parents):
    wanted = whole[whole[column].isin(parents[column])]
    return sorted(map(tuple, sample[list(whole)].values)) == sorted(map(tuple, wanted.values))


def test_a_table_within_the_caps_is_whole(stage):
    frame = visits(600)
    (table,) = stage({"visits": frame}).values()
    assert table.share == 1 and table.frame.equals(frame.reset_index(drop=True))


def test_people_are_taken_with_all_their_rows_and_the_counts_are_of_the_whole(stage):
    frame = visits().assign(paid=lambda frame: frame.paid.mask(frame.ward == 0))
    table = stage({"visits": frame})["visits"]
    assert table.frame.patient_id.nunique() == 600 and has_all_rows(
        *(f.fillna(-1) for f in (table.frame, frame)), "patient_id", table.frame
    )
    assert (table.rows, table.nulls) == (len(frame), frame.isna().sum().to_dict())
    assert len(table.frame) / table.share == pytest.approx(len(frame))
    outsider = frame.assign(ward=frame.ward.where(frame.patient_id.isin(table.frame.patient_id), 9))
    assert stage({"visits": outsider})["visits"].fingerprint != table.fingerprint
    assert stage({"visits": frame[::-1]})["visits"].fingerprint == table.fingerprint


def test_the_sample_is_keyed_and_nobody_who_was_left_out_comes_in_later(stage):
    first, grown = (set(stage({"visits": visits(n)})["visits"].frame.patient_id) for n in (N, N + 600))
    assert {person for person in grown if person < N} < first and len(grown & first) > 500
    assert len(first & set(stage({"visits": visits()}, name="other")["visits"].frame.patient_id)) < 100


def test_cells_cap_a_sample_too_but_leave_enough_people(stage):
    def taken(n_each):
        frame = pd.DataFrame({"x": 0.5, "patient_id": np.tile(np.arange(500), n_each)})
        return stage({"visits": frame})["visits"].frame.patient_id.nunique()

    assert 200 < taken(40) < 300 and taken(400) == 50


def test_a_table_that_no_sample_can_serve_is_named(stage):
    with pytest.raises(InputError, match="too many rows for each person of 'visits'"):
        stage({"visits": pd.DataFrame({"x": 0.5, "patient_id": np.arange(60_000) % 30})})
    customers = pd.DataFrame({"customer_id": range(N), "age": 30})
    outsider = min(
        set(range(N)) - set(stage({"visits": visits(9), "customers": customers})["customers"].frame.customer_id)
    )
    with pytest.raises(DecisionError, match="'refunds' has so few rows"):
        stage({"refunds": pd.DataFrame({"paid": [0.5, 1.5], "customer_id": outsider})})


def test_an_id_that_repeats_only_far_apart_is_still_the_person(stage):
    frame = pd.DataFrame({"id": range(3 * N), "device_id": np.tile(np.arange(N) + 10**6, 3)})
    assert set(stage({"readings": frame})["readings"].frame.device_id.value_counts()) == {3}


def test_twins_are_taken_one_by_one(stage):
    frame = pd.DataFrame({"a": np.arange(60_000) % 3, "b": np.arange(60_000) % 2 == 0})
    counts = stage({"t": frame})["t"].frame.value_counts()
    assert counts.sum() == 600 and len(counts) == 6 and counts.between(60, 140).all()


def test_a_column_that_numbers_the_rows_stays_their_key(stage):
    table = stage({"t": pd.DataFrame({"row": range(N), "x": 0.5})})["t"]
    assert len(table.frame) == 600 and table.key == ("row",)


def test_rows_follow_their_owners_along_keys_that_nobody_declared(stage):
    whole = shop()
    staged = stage(whole)
    frames = {name: table.frame for name, table in staged.items()}
    assert len(frames["customers"]) == 600 and frames["products"].equals(whole["products"])
    assert has_all_rows(frames["orders"], whole["orders"], "customer_id", frames["customers"])
    assert has_all_rows(frames["lines"], whole["lines"], "order_id", frames["orders"])
    assert [staged[name].share for name in whole] == [0.1, 0.1, 0.1, 1]
    config = Config(source="", destination="")
    assert set(relations.foreign_keys(config, frames, staged)) == set(relations.foreign_keys(config, whole, staged))


def test_rows_without_an_owner_are_taken_as_often_as_people(stage):
    whole = shop()
    owners = whole["orders"].customer_id.astype("Int64")
    owners[:1500], owners[1500:3000] = None, N + np.arange(1500) // 3
    whole["orders"]["customer_id"] = owners
    owners = stage(whole)["orders"].frame.customer_id
    assert 100 < owners.isna().sum() < 200
    assert set(owners[owners >= N].value_counts()) == {3} and 80 < (owners >= N).sum() < 220


def test_a_long_list_of_things_keeps_those_that_are_pointed_to(stage):
    whole = shop()
    whole["products"] = pd.DataFrame({"product_id": range(N), "price": 0.5})
    whole["lines"]["product_id"] = np.arange(4 * N) % N
    staged = stage(whole)
    lines, products = staged["lines"].frame, staged["products"].frame
    assert has_all_rows(lines, whole["lines"], "order_id", staged["orders"].frame)
    assert lines.product_id.isin(products.product_id).all() and staged["products"].share == len(products) / N < 0.5


def test_a_key_to_somebody_outside_the_sample_moves_to_somebody_within_it(stage):
    rng = np.random.default_rng(0)
    referrers = pd.array((np.arange(N) * rng.random(N)).astype(int), "Int64")
    referrers[:1000] = None
    whole = pd.DataFrame({"customer_id": range(N), "referrer_id": referrers})
    frame = stage({"customers": whole})["customers"].frame
    assert frame.referrer_id.isna().equals(frame.customer_id < 1000) and len(frame) == 600
    assert frame.referrer_id.dropna().isin(frame.customer_id).all() and (frame.referrer_id < frame.customer_id).all()


def test_two_tables_about_people_whom_none_lists_have_the_same_people(stage):
    bills = visits().assign(patient_id=lambda frame: frame.patient_id.astype(str))
    frames = [table.frame for table in stage({"visits": visits().sort_values("patient_id"), "bills": bills}).values()]
    people = [set(frame.patient_id.astype(int)) for frame in frames]
    assert people[0] == people[1] and len(people[0]) == 600 and len(frames[0]) == len(frames[1])


def test_a_household_is_taken_together(stage):
    holders = np.sort(np.r_[np.arange(N), np.arange(0, N, 4)])
    whole = {
        "accounts": pd.DataFrame({"account_id": range(N), "fee": 0.5}),
        "clients": pd.DataFrame({"client_id": range(len(holders)), "age": 30}),
        "shares": pd.DataFrame(
            {"share_id": range(len(holders)), "account_id": holders, "client_id": range(len(holders))}
        ),
    }
    frames = {name: table.frame for name, table in stage(whole).items()}
    assert len(frames["accounts"]) == 600
    assert has_all_rows(frames["shares"], whole["shares"], "account_id", frames["accounts"])
    assert has_all_rows(frames["clients"], whole["clients"], "client_id", frames["shares"])


def test_a_large_public_table_is_copied_whole(opened, tmp_path):
    frame = pd.DataFrame({"code": range(5 * N), "mail": [f"marker{n}@example.com" for n in range(5 * N)]})
    frame.to_parquet(tmp_path / "depots.parquet")
    with opened(tmp_path / "depots.parquet", tables={"depots": {"public": True}}) as run:
        source = intake.ingest(run).tables["depots"]
        known = {"frame": source.frame, "schema": infer_schema(source.frame()), "contract": source, "seed": len}
        public.copy(run, SimpleNamespace(name="depots", source=source, output=tmp_path / "copy.parquet", **known))
        assert len(source.frame()) < len(frame) / 2
    copy = pq.read_table(tmp_path / "copy.parquet").to_pandas()
    assert copy.code.equals(frame.code) and copy.mail.is_unique and not copy.mail.isin(frame.mail).any()


def test_a_draft_has_the_keys_of_large_tables(stage, tmp_path):
    stage(shop())
    text, _ = drafting.draft(Config(source="in", destination="out"), tmp_path)
    assert text.count("- {columns:") == 3


@pytest.fixture(params=["postgres", "duckdb_file"])
def database(request):
    database = request.getfixturevalue(request.param)
    database.run(
        f"""
        CREATE TABLE customers (id int PRIMARY KEY, age int, note text);
        CREATE TABLE orders (order_id int PRIMARY KEY, who int REFERENCES customers, paid float);
        INSERT INTO customers SELECT n, nullif(n % 60, 0), 'marker' FROM generate_series(1, {N}) AS t (n);
        INSERT INTO orders SELECT n, CASE WHEN n % 10 > 0 THEN n * 7 % {N} + 1 END, n / 8
            FROM generate_series(1, {2 * N}) AS t (n);
        CREATE TABLE lines AS SELECT n % {2 * N} + 1 AS order_id, n % 5 AS qty FROM generate_series(1, {8 * N}) AS t (n)
        """
    )
    return database


@pytest.fixture
def n_sent(monkeypatch):
    """How many rows of each table came from the source."""
    counts, sampled = {}, drawing.sampled

    def counting(config, source, secret):
        counts.update({name: len(table.rows) for name, table in source.items()})
        return sampled(config, source, secret)

    monkeypatch.setattr(drawing, "sampled", counting)
    return counts


def test_a_database_sends_only_the_rows_that_may_be_in_the_sample(stage, database, n_sent):
    # A second key into the same people is no obstacle, as it stays with each row's own.
    database.run("CREATE TABLE cards (order_id int REFERENCES orders, holder int REFERENCES customers)")
    database.run("INSERT INTO cards SELECT order_id, who FROM orders WHERE order_id % 7 = 0")
    staged = stage(database.url, exclude=["customers.note"])
    customers, orders, lines = (staged[name].frame for name in ("customers", "orders", "lines"))
    assert 8_000 < n_sent["lines"] < 12_000 and len(customers) == 600
    assert (staged["lines"].rows, staged["customers"].nulls) == (8 * N, {"id": 0, "age": 100})
    assert [table.share for table in staged.values()] == pytest.approx([0.1] * 4)
    owned = database.run(f"SELECT order_id FROM orders WHERE who IN {tuple(customers.id.tolist())}")
    assert set(orders.dropna().order_id) == {number for (number,) in owned} and 70 < orders.who.isna().sum() < 170
    assert lines.order_id.value_counts().to_dict() == dict.fromkeys(orders.order_id, 4)
    outsider = min(set(range(1, 2 * N)) - set(orders.order_id))
    database.run(f"UPDATE lines SET qty = 9 WHERE order_id = {outsider}")
    again = stage(database.url, exclude=["customers.note"])
    assert [name for name, table in staged.items() if again[name].fingerprint != table.fingerprint] == ["lines"]
    assert again["orders"].frame.equals(orders)


def test_tables_that_a_query_cannot_keep_closed_are_read_whole(stage, database, n_sent):
    database.run("CREATE TABLE gifts (giver int REFERENCES customers, taker int REFERENCES customers)")
    database.run(f"INSERT INTO gifts SELECT n, {N} + 1 - n FROM generate_series(1, {N}) AS t (n)")
    staged = stage(database.url)
    assert n_sent["lines"] == 8 * N and len(staged["gifts"].frame) == 600
    assert staged["gifts"].frame.isin(set(staged["customers"].frame.id)).all(axis=None)
