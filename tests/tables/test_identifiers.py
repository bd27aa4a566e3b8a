"""Replacements for made-up identifiers."""

import decimal
import ipaddress
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.errors import InputError
from rowloom.tables import storage
from rowloom.tables.identifiers import Replacement
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import person_ids
from rowloom.tables.schema import Kind, Limits

N = 2000


def fit(frame, **options):
    schema = infer_schema(frame, **options)
    people = person_ids(frame, schema)
    made = (column for column in schema.columns if not column.kind.is_learnt)
    return {column.name: Replacement.fit(frame[column.name], column, schema, people) for column in made}


def fit_one(values, kind, name="x"):
    return fit(pd.DataFrame({name: values}), kinds={name: kind})[name]


def make(replacement, n=N, seed=0, batches=1):
    edges = np.linspace(0, n, batches + 1).astype(int)
    parts = [replacement.make(range(*edges[i : i + 2]), np.random.default_rng(i), seed) for i in range(batches)]
    return pd.concat(parts, ignore_index=True)


def test_integer_keys_count_up_in_shuffled_order():
    keys = make(fit(pd.DataFrame({"id": 2**60 + np.arange(N)}))["id"], batches=4)
    assert keys.dtype == np.int64
    assert sorted(keys) == list(range(1, N + 1))
    assert not keys.is_monotonic_increasing


def test_uuids_are_valid_new_and_unrelated():
    real = [str(uuid.UUID(int=i)) for i in range(2 * N)]
    first, second = map(make, fit(pd.DataFrame({"a": real[:N], "b": real[N:]})).values())
    assert {uuid.UUID(text).version for text in [*first, *second]} == {4}
    assert len({*first, *second, *real}) == 4 * N


@pytest.mark.parametrize(
    ("kind", "template", "form"),
    [
        (Kind.KEY, "CUST-{:06}", r"CUST-\d{6}"),
        (Kind.PHONE, "(212) 555-{:04}", r"\(000\) \d{3}-\d{4}"),
        (Kind.EMAIL, "zq{:04}@example.org", r"[a-z.\d]+@example\.org"),
        (Kind.NAME, "Zorvik Quell {:04}", r"\w+ \w\. \w+-\w+"),
        (Kind.ADDRESS, "{} Quell Road", r"\d+ [\w -]+"),
        (Kind.TEXT, "Please write to zq{:04}@example.org", r"[A-Z][a-z ]+\."),
        (Kind.IP, "fe80::{:x}", r"2001:db8::[\da-f:]+"),
    ],
)
def test_new_values_have_the_form_and_none_of_the_values(kind, template, form, tmp_path):
    real = pd.Series([template.format(i) for i in range(N)])
    storage.write(fit_one(real, kind), tmp_path)
    replacement = storage.read(tmp_path)
    made = make(replacement, batches=3)
    assert made.dtype == real.dtype
    assert made.is_unique
    assert made.str.fullmatch(form).all()
    assert not made.isin(real).any()
    assert replacement.may_equal(made).all()
    assert not replacement.may_equal(real).any()
    saved = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(value.encode() in saved for value in real)
    assert made.equals(make(replacement, batches=3))
    assert make(replacement, seed=1).isin(made).mean() < 0.5


def test_addresses_on_the_internet_are_reserved():
    made = make(fit_one([f"10.0.{i // 256}.{i % 256}" for i in range(N)], Kind.IP))
    assert all(ipaddress.ip_address(text).is_reserved for text in made)


@pytest.mark.parametrize("space", [N, 10**4, 10**6, 10**12])
def test_new_codes_also_miss_those_of_people_who_were_held_out(space):
    real = (
        pd.Series(np.random.default_rng(0).choice(space, N, replace=False)).astype(str).str.zfill(len(str(space - 1)))
    )
    assert not make(fit_one(real[: N * 7 // 10], Kind.KEY), 5 * N).isin(real).any()


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sets(st.text("019AZaf- é", max_size=4) | st.text(max_size=20) | st.integers(0, 99).map(str), min_size=1),
    st.sampled_from([Kind.KEY, Kind.CODE, Kind.PHONE]),
)
def test_any_codes_get_unique_new_ones_however_many_are_asked_for(real, kind):
    made = make(fit_one(sorted(real), kind), 1500, batches=2)
    assert made.is_unique
    assert not made.isin(real).any()


def test_a_person_repeats_as_in_the_source_under_one_name():
    rng = np.random.default_rng(0)
    who = rng.permutation(np.repeat(np.arange(800), rng.geometric(0.2, 800)))
    frame = pd.DataFrame({"customer_id": [f"C{i:05}" for i in who], "customer_name": [f"Zorvik Q{i}" for i in who]})
    made = pd.DataFrame({name: make(replacement, len(who), batches=3) for name, replacement in fit(frame).items()})
    real_counts, counts = frame["customer_id"].value_counts(), made["customer_id"].value_counts()
    assert len(counts) == pytest.approx(800, rel=0.05)
    assert counts.quantile([0.1, 0.5, 0.9]).tolist() == pytest.approx(
        real_counts.quantile([0.1, 0.5, 0.9]).tolist(), abs=1
    )
    assert counts.max() <= real_counts.iloc[9]
    assert len(made.drop_duplicates()) == len(counts) == made["customer_name"].nunique()


def test_a_composite_key_stays_unique_while_its_person_repeats():
    frame = pd.DataFrame({"customer_id": np.arange(N) // 4, "visit_id": np.arange(N) % 400})
    made = pd.DataFrame({name: make(r) for name, r in fit(frame, key=["customer_id", "visit_id"]).items()})
    assert not made.duplicated().any()
    assert made["customer_id"].nunique() == N / 4


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (Kind.KEY, pd.array([1, None, 3], "UInt16")),
        (Kind.KEY, [1.0, np.nan, 3.0]),
        (Kind.KEY, pd.Series([1, 2, 3], dtype=object)),
        (Kind.KEY, pd.array([decimal.Decimal(1)], pd.ArrowDtype(pa.decimal128(9, 0)))),
        (Kind.KEY, pd.Series(["a1", "a2"], dtype=object)),
        (Kind.KEY, pd.array(["a1", None], "string")),
        (Kind.PHONE, np.arange(50) * 977 + 2_125_550_000),
        (Kind.PHONE, pd.Series(np.arange(50) * 977 + 2_125_550_000, dtype=object)),
        (Kind.CODE, np.random.default_rng(0).integers(10**8, 10**9, N).astype("int32")),
        (Kind.EMAIL, pd.Series([None, None], dtype="str")),
        (Kind.EMAIL, [None, None]),
        (Kind.UUID, [uuid.UUID(int=1)]),
        (Kind.UUID, pd.array(pa.array([bytes(16)], pa.uuid()), pd.ArrowDtype(pa.uuid()))),
        (Kind.OPAQUE, [b"marker"]),
        (Kind.OPAQUE, pd.array([b"marker"], pd.ArrowDtype(pa.binary(6)))),
        (Kind.OPAQUE, [{"marker": 1}]),
        (Kind.OPAQUE, ['["marker"]']),
        (Kind.OPAQUE, pd.array([["marker"]], pd.ArrowDtype(pa.list_(pa.string(), 1)))),
        (Kind.OPAQUE, pd.array([{"a": "marker"}], pd.ArrowDtype(pa.struct({"a": pa.string()})))),
        (Kind.OPAQUE, pd.array([[("marker", 1)]], pd.ArrowDtype(pa.map_(pa.string(), pa.int8())))),
    ],
)
def test_the_dtype_is_kept(kind, values, tmp_path):
    real = pd.Series(values)
    storage.write(fit_one(real, kind), tmp_path)
    replacement = storage.read(tmp_path)
    made = make(replacement, 20)
    assert made.dtype == make(replacement, 0).dtype == real.dtype
    assert made.notna().all()
    assert real.isna().all() or type(made[0]) is type(real[0])
    assert "marker" not in str(made.tolist())


def test_codes_of_several_forms_keep_each_form_and_its_share():
    rng = np.random.default_rng(0)
    real = [f"N{i}" for i in rng.choice(range(10_000, 99_999), 500, replace=False)]
    real += [f"N{i}{letters}" for i in range(100, 600) for letters in ("AB", "XY", "DL")]
    real = pd.Series([*real, *(f"ZORVIK/{i}" for i in range(9))])
    replacement = fit_one(real, Kind.CODE)
    made = make(replacement, batches=3)
    assert made.str.fullmatch(r"N\d{5}").mean() == pytest.approx(0.25, abs=0.01)
    assert made.str.fullmatch(r"N\d{3}(\d\d|[A-Z]{2})").all()
    many = make(replacement, 300_000, batches=2)
    assert many.is_unique
    assert not many.isin(real).any()
    assert replacement.may_equal(many).all()


def test_one_persons_own_prefix_is_no_form():
    codes = [*(f"ZORVIK-{i:03}" for i in range(500)), *(f"AB{i:04}" for i in range(500))]
    frame = pd.DataFrame({"customer_id": np.r_[np.zeros(500, int), 1:501], "x": codes})
    assert not make(fit(frame, kinds={"x": Kind.CODE})["x"]).str.contains("ZORVIK").any()


@pytest.mark.parametrize("width", [5, 12, 20, 30, 60])
@pytest.mark.parametrize("kind", [Kind.NAME, Kind.EMAIL, Kind.ADDRESS, Kind.TEXT, Kind.CODE, Kind.PHONE])
def test_new_values_fit_the_columns_width(kind, width):
    real = pd.Series([f"{i * 47:05}" for i in range(N)])
    replacement = fit(real.to_frame("x"), kinds={"x": kind}, limits={"x": Limits(width=width)})["x"]
    made = make(replacement, 2 * N)
    assert made.str.len().max() <= width
    assert made.is_unique
    assert not made.isin(real).any()
    assert replacement.may_equal(made[:50]).all()


def test_names_in_capitals_stay_in_capitals():
    replacement = fit_one([f"QUELL{i}, ZORVIK" for i in range(50)], Kind.NAME)
    assert make(replacement, 50).str.fullmatch(r"[A-Z-]+, [A-Z]+ [A-Z]\.").all()
    assert replacement.may_equal(make(replacement, 50)).all()


def test_a_category_gets_new_levels():
    made = make(fit_one(pd.Categorical(["zq@example.org"] * 3), Kind.EMAIL), 9)
    assert made.dtype == "category"
    assert "zq@example.org" not in made.cat.categories


def test_too_many_keys_for_the_dtype_are_refused():
    with pytest.raises(InputError, match="int8 has no room"):
        make(fit_one(np.arange(100, dtype="int8"), Kind.KEY), 200)
