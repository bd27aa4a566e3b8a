"""Rules that are found unaided, in made-up tables."""

import numpy as np
import pandas as pd
import pytest

from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import person_ids
from rowloom.tables.rules import finding

N = 1000


def found(frame, **options):
    schema = infer_schema(frame, **options)
    return sorted(map(str, TableCodec.fit(frame, schema, person_ids(frame, schema)).rules.found))


def cents(rng, most=9000):
    return rng.integers(100, most, N) / 100


def invoices():
    rng = np.random.default_rng(0)
    qty, unit, freight, rebate = rng.integers(1, 10, N), cents(rng), cents(rng), cents(rng, 200) - 1
    issued = pd.Series(pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 700, N), "D"))
    net, town, late = (qty * unit).round(2), rng.integers(0, 24, N), rng.random(N) < 0.3
    tax = (net * 0.19).round(2)
    return pd.DataFrame(
        {"qty": qty, "unit": unit, "net": net, "tax": tax, "freight": freight, "rebate": rebate.round(2)}
        | {"total": (net + tax + freight - rebate).round(2), "issued": issued, "due": issued + pd.Timedelta(days=30)}
        | {"sent": issued + pd.to_timedelta(rng.integers(0, 40, N), "D")}
        | {"town": [f"t{i}" for i in town], "land": [f"l{i % 5}" for i in town]}
        | {"van": [f"v{(i + step) % 6}" for i, step in zip(town, rng.integers(0, 2, N), strict=True)]}
        | {"reminder": pd.Series(["call", "letter"] * (N // 2)).where(late), "fee": pd.Series(cents(rng)).where(late)}
    )


def test_each_kind_of_rule_is_found_once():
    assert found(invoices()) == [
        "due == issued + 30",
        "fixed(town, land)",
        "fixed(town, van)",
        "issued <= sent",
        "net == qty * unit",
        "null_together(reminder, fee)",
        "tax == 0.19 * net",
        "total == net + tax + freight - rebate",
    ]


def test_what_was_found_can_be_declared_and_then_nothing_is_left_to_find():
    assert found(invoices(), rules=found(invoices())) == []
    assert found(invoices(), find_rules=False) == []


def test_one_row_that_breaks_a_rule_is_enough_however_many_obey():
    frame = pd.concat([invoices()[["qty", "unit", "net", "issued", "sent", "reminder", "fee"]]] * 20, ignore_index=True)
    assert len(found(frame)) > 2
    frame.loc[7, ["net", "sent", "reminder", "fee"]] = [1.23, pd.Timestamp("2023-12-31"), "call", np.nan]
    assert not {"net == qty * unit", "issued <= sent", "null_together(reminder, fee)"} & set(found(frame))


def test_sums_and_ratios_are_found_among_nulls():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: cents(rng) for name in "abcd"})
    frame = frame.assign(e=(frame["a"] + frame["b"]).round(2), f=(frame["c"] / frame["d"]).round(1))
    assert found(frame.mask(rng.random(frame.shape) < 0.3)) == ["e == a + b", "f == c / d"]


def noise(rng, n_rows, n_columns):
    makers = [
        lambda: rng.normal(rng.uniform(0, 9), 1, n_rows).round(1),
        lambda: rng.poisson(rng.uniform(0.02, 3), n_rows),
        lambda: rng.choice(list("abcdefghijkl")[: rng.integers(2, 12)], n_rows),
        lambda: np.where(rng.random(n_rows) < rng.uniform(0, 0.9), np.nan, rng.integers(0, 9, n_rows)),
        lambda: rng.random(n_rows) < rng.uniform(0.01, 0.5),
    ]
    return pd.DataFrame({f"x{i}": makers[i % len(makers)]() for i in range(n_columns)})


@pytest.mark.parametrize(("n_rows", "n_columns"), [(12, 60), (30, 60), (60, 100), (150, 100), (600, 100)])
def test_chance_gives_no_rule(n_rows, n_columns):
    frame = noise(np.random.default_rng(n_rows), n_rows, n_columns)
    common = [name for name in frame if frame[name].value_counts().max() >= 10 or frame[name].dtype != bool]
    assert found(frame[common]) == []


def test_a_few_people_with_many_rows_give_no_rule():
    people = noise(np.random.default_rng(0), 40, 30).assign(customer_id=range(40))
    assert found(pd.concat([people] * 50, ignore_index=True)) == []


def test_what_only_two_labels_decide_together_is_found():
    rng = np.random.default_rng(0)
    start, end = rng.integers(4, size=N), rng.integers(12, size=N)
    trips = {"start": [f"s{i}" for i in start], "end": [f"e{i}" for i in end], "fare": cents(rng)}
    assert found(pd.DataFrame(trips | {"km": rng.integers(900, size=(4, 12))[start, end]})) == ["fixed(start, end, km)"]


def test_rules_are_looked_for_among_nearby_columns(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: cents(rng) for name in ("price", "count", "a", "b", "c")})
    frame.insert(2, "cost", (frame["price"] * frame["count"]).round(4))
    apart = frame[["price", "count", "a", "b", "c", "cost"]]
    assert "cost == price * count" in found(apart)
    monkeypatch.setattr(finding, "NEARBY", 2)
    assert "cost == price * count" in set(found(frame)) - set(found(apart))
