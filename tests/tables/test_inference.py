"""Kinds, keys and people, inferred from made-up tables."""

import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from faker import Faker

from rowloom.errors import InputError
from rowloom.tables.inference import infer_schema
from rowloom.tables.schema import Kind

N = 600
UNFAMILIAR = [
    f"{a} {b}"
    for a in ("Zorvik", "Ymbrel", "Tavrok", "Oshka", "Prell")
    for b in ("Quell", "Vusk", "Drom", "Ixal", "Wend")
]


def cycled(values):
    return [values[i % len(values)] for i in range(N)]


def faked(method, locale="en_US"):
    fake = Faker(locale)
    fake.seed_instance(0)
    return [getattr(fake, method)() for _ in range(N)]


def numbers(low, high):
    return np.random.default_rng(0).integers(low, high, N)


def kind_of(name, values):
    return infer_schema(pd.DataFrame({"weight": np.linspace(0, 1, len(values)), name: values})).columns[1].kind


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.array(cycled([True, None]), "boolean"), Kind.LABEL),
        (pd.Categorical(numbers(0, 500)), Kind.LABEL),
        (pd.cut(numbers(0, 90), 3), Kind.LABEL),
        ([None] * N, Kind.LABEL),
        (numbers(0, 3).astype("uint8"), Kind.NUMBER),
        (cycled([decimal.Decimal("1.50"), None]), Kind.NUMBER),
        (pd.to_timedelta(numbers(0, 99), unit="s"), Kind.NUMBER),
        (cycled([dt.date(9999, 12, 31)]), Kind.DATE),
        (cycled([dt.time(9, 30)]), Kind.DATE),
        (pd.date_range("2024", periods=N, tz="Europe/Lisbon"), Kind.DATE),
        (cycled([{"a": 1}, [2, "b"]]), Kind.OPAQUE),
        (cycled([b"\xff"]), Kind.OPAQUE),
        (cycled(['{"a": 1}']), Kind.OPAQUE),
        (pd.array(cycled([[1]]), pd.ArrowDtype(pa.list_(pa.int8()))), Kind.OPAQUE),
        ([uuid.UUID(int=i) for i in range(N)], Kind.UUID),
    ],
)
def test_the_type_gives_the_kind(values, kind):
    assert kind_of("x", values) == kind


@pytest.mark.parametrize("as_category", [False, True])
@pytest.mark.parametrize(
    ("method", "locale", "kind"),
    [
        ("name", "en_US", Kind.NAME),
        ("name", "fr_FR", Kind.NAME),
        ("first_name", "en_US", Kind.NAME),
        ("email", "en_US", Kind.EMAIL),
        ("phone_number", "en_US", Kind.PHONE),
        ("address", "en_US", Kind.ADDRESS),
        ("street_address", "de_DE", Kind.ADDRESS),
        ("ipv4", "en_US", Kind.IP),
        ("ipv6", "en_US", Kind.IP),
        ("uuid4", "en_US", Kind.UUID),
        ("ssn", "en_US", Kind.CODE),
        ("iban", "de_DE", Kind.CODE),
        ("credit_card_number", "en_US", Kind.CODE),
    ],
)
def test_content_gives_an_identifier_away_under_any_name(method, locale, kind, as_category):
    values = cycled(faked(method, locale)[:60])
    assert kind_of("x", pd.Categorical(values) if as_category else values) == kind


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("CustomerID", numbers(1, 30), Kind.KEY),
        ("patient_nbr", numbers(1, 50).astype(float), Kind.KEY),
        ("session_id", [f"s{i}" for i in numbers(1, 200)], Kind.KEY),
        ("mobile", numbers(10**9, 10**10), Kind.PHONE),
        ("Account Number", numbers(10**7, 10**8), Kind.CODE),
        ("surname", cycled(["Zorvik", "Quell", "Ymbrel"]), Kind.NAME),
        ("name", [f"Zorvik Quell {i:04}" for i in range(N)], Kind.NAME),
        ("Name", cycled([f"Zorvik Quell{c}" for c in "abcdefghijklmnopqrstuvwxyz"]), Kind.NAME),
        ("username", cycled([f"zq_{c}" for c in "abcdef"]), Kind.CODE),
        ("note", [f"write to zq{i}@example.org today" for i in range(N)], Kind.TEXT),
        ("x", cycled([f"the parcel {i} was left with a neighbour down the road" for i in range(30)]), Kind.TEXT),
        ("x", [f"QX-{i:05}" for i in numbers(0, 150)], Kind.CODE),
        ("x", cycled(UNFAMILIAR[:8]), Kind.NAME),
        ("sachbearbeiter", cycled([name.upper() for name in UNFAMILIAR]), Kind.NAME),
        ("x", cycled([name.lower() for name in UNFAMILIAR]), Kind.NAME),
        ("x", cycled([f"Zorvik Quell {i:04}" for i in range(40)]), Kind.NAME),
        ("x", cycled([name.replace(" ", "").title() for name in UNFAMILIAR]), Kind.NAME),
        ("x", pd.Categorical(cycled(UNFAMILIAR)), Kind.NAME),
        ("ZIP Code", numbers(90000, 96000), Kind.LABEL),
        ("plz", numbers(1000, 1200).astype(float), Kind.LABEL),
        ("reason_code", numbers(100, 130), Kind.LABEL),
    ],
)
def test_a_name_or_great_variety_marks_an_identifier(name, values, kind):
    assert kind_of(name, values) == kind


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("admission_type_id", numbers(1, 9)),
        ("product_id", [f"P{i:05}" for i in numbers(0, 40)]),
        ("diag_1", [f"V{i}" if i % 9 == 0 else str(i) for i in numbers(0, 200)]),
        ("tailnum", [f"N{i}QX" for i in numbers(100, 300)]),
        ("x", cycled(["First Class", "Second Class", "Same Day", "Standard Class", "Home Office"])),
        ("x", cycled(faked("job")[:50])),
        ("x", cycled(faked("country")[:50])),
        ("town", cycled(UNFAMILIAR)),
        ("x", pd.Categorical(cycled(UNFAMILIAR[:8]))),
        ("zipcode", [f"{i:05}" for i in numbers(0, 200)]),
        ("weight_factor", np.random.default_rng(0).permutation(10**6)[:N]),
        ("amount_paid", np.random.default_rng(0).permutation(10**6)[:N]),
        ("PhoneService", cycled(["Yes", "No"])),
        ("contact", cycled(["cellular", "telephone", "unknown"])),
        ("CreditCard", numbers(0, 2)),
        ("email", cycled(["opted in", "opted out"])),
        ("number_outpatient", numbers(0, 40)),
        ("sum_insured", numbers(0, 5000)),
        ("mobile_bytes", numbers(10**8, 10**9)),
        ("customers", numbers(0, 5000)),
        ("city", cycled(["Virginia Beach", "Charlotte Amalie", "Carol Stream"])),
        ("colour", cycled(["Green", "Brown", "White"])),
        ("age", cycled(["[0-10)", "[10-20)"])),
        ("sku", [f"K{i % 10:06}" if i < N / 2 else f"U{i:06}" for i in range(N)]),
        ("x", [f"K{i % 10:06}" if i < N / 2 else f"U{i:06}" for i in range(N)]),
    ],
)
def test_lookalikes_are_learnt(name, values):
    assert kind_of(name, values).is_learnt


def test_the_person_is_the_customer_and_not_the_order_or_the_agent():
    frame = pd.DataFrame(
        {
            "line": np.arange(N),
            "order_id": np.arange(N) // 2,
            "agent_email": [f"a{i % 300}@example.org" for i in range(N)],
            "Customer ID": [f"C{i % 50}" for i in range(N)],
        }
    )
    schema = infer_schema(frame)
    assert (schema.key, schema.person) == (("line",), ("Customer ID",))
    assert infer_schema(frame.drop(columns="Customer ID")).person == ("order_id",)
    assert infer_schema(frame[["line", "agent_email"]]).person == ()


def test_declarations_win():
    frame = pd.DataFrame({"shop": cycled(["a", "b"]), "n": np.arange(N) // 2, "who": numbers(0, 50), 3: faked("email")})
    schema = infer_schema(frame, key=["shop", "n"], person=["who"], kinds={3: Kind.LABEL}, sensitive=["shop"])
    assert [column.kind for column in schema.columns] == [Kind.LABEL, Kind.KEY, Kind.KEY, Kind.LABEL]
    assert [column.sensitive for column in schema.columns] == [True, False, False, False]
    assert infer_schema(frame, person=[]).person == ()


def test_odd_names_are_kept():
    names = ["net.total", "net total", "Größe", "order", 'a"b', "x[0]<1", 3, ""]
    schema = infer_schema(pd.DataFrame(dict.fromkeys(names, numbers(0, 99))))
    assert schema.names == names
    assert {column.kind for column in schema.columns} == {Kind.NUMBER}


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.DataFrame(), {}, "no columns"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "two columns named 'a'"),
        (pd.DataFrame({("a", "b"): [1]}), {}, "text or integers"),
        (pd.DataFrame({"a": [1, "marker"]}), {}, "'a' mixes types"),
        (pd.DataFrame({"a": [1j]}), {}, "cannot learn"),
        (pd.DataFrame({"a": [1]}), {"person": ["b"]}, "no column 'b'"),
        (pd.DataFrame({"a": ["marker"] * 2}), {"key": ["a"]}, "repeats in 1 rows"),
        (pd.DataFrame({"a": [20240131]}), {"kinds": {"a": Kind.DATE}}, "format"),
        (pd.DataFrame({"a": [1.5]}), {"kinds": {"a": Kind.EMAIL}}, "cannot be 'email'"),
    ],
)
def test_bad_input_is_named_without_its_cells(frame, options, message):
    with pytest.raises(InputError, match=message) as caught:
        infer_schema(frame, **options)
    assert "marker" not in str(caught.value)
