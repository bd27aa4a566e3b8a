import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.errors import InputError
from rowloom.tables import storage
from rowloom.tables.labels import OTHER, LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.schema import Limits

N = 600
RNG = np.random.default_rng(0)
ROWS = np.arange(N)


def gappy(series):
    return series.mask(ROWS % 5 == 0)


def arrow(values, kind):
    return pd.Series(values, dtype=pd.ArrowDtype(kind))


whole = RNG.integers(0, 200, N)
seconds = pd.Series(pd.Timestamp("2024-01-01", tz="Europe/Lisbon") + pd.to_timedelta(RNG.integers(0, 3e7, N), "s"))
days = [dt.date(2025, 1, 1) + dt.timedelta(int(day)) for day in whole]
cents = [Decimal(int(value)).scaleb(-2) for value in RNG.integers(-9999, 999999, N)]
NUMBERS = {
    "uint8": pd.Series(whole, dtype="uint8"),
    "Int64": gappy(pd.Series(whole, dtype="Int64")),
    "past 2^53": gappy(pd.Series(2**53 + 1 + 2 * (whole % 3), dtype="Int64")),
    "top of uint64": pd.Series(np.uint64(2**64 - 1) - whole.astype("uint64")),
    "int64 sentinels": pd.Series(np.select([whole < 20, whole > 180], [-(2**63), 2**63 - 1], whole)),
    "float32": gappy(pd.Series(whole / 10, dtype="float32")),
    "tiny floats": pd.Series(RNG.uniform(1e-9, 5e-9, N)),
    "infinite": pd.Series(np.where(whole < 30, np.inf, whole / 4)),
    "Float64": gappy(pd.Series(whole / 100, dtype="Float64")),
    "decimal": gappy(arrow(cents, pa.decimal128(12, 2))),
    "Decimal objects": pd.Series(cents, dtype=object),
    "zoned": gappy(seconds),
    "nanoseconds": seconds.dt.tz_localize(None).dt.as_unit("ns"),
    "duration": seconds - seconds.min(),
    "date32": gappy(arrow(days, pa.date32())),
    "far dates": pd.Series([dt.date.max if i % 3 == 0 else day for i, day in enumerate(days)], dtype=object),
    "end of time": pd.Series([dt.datetime.max if i % 3 else dt.datetime(2025, 1, 1, 0, i % 60) for i in range(N)]),
    "time": arrow([dt.time(int(value) % 24, int(value) % 60) for value in whole], pa.time64("us")),
}
words = RNG.choice(["a", "b", "NA"], N)
LABELS = {
    "str": gappy(pd.Series(words)),
    "string": gappy(pd.Series(words, dtype="string")),
    "object": pd.Series([None if i % 5 == 0 else word for i, word in enumerate(words.tolist())], dtype=object),
    "arrow": gappy(arrow(words, pa.string())),
    "bool": pd.Series(whole > 50),
    "boolean": gappy(pd.Series(whole > 50, dtype="boolean")),
    "ordered": gappy(pd.Series(pd.Categorical(words, ["b", "NA", "a"], ordered=True))),
    "number categories": pd.Series(whole % 4).astype("category"),
    "intervals": pd.Series(pd.cut(whole, 3)),
    "all null": pd.Series([pd.NaT] * N, dtype="datetime64[us]"),
}


def reloaded(codec, folder):
    storage.write(codec, folder)
    return storage.read(folder)


@pytest.mark.parametrize("crowd", [1, 10])
@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_round_trip_exactly(kind, crowd, tmp_path):
    series = NUMBERS[kind]
    codec = reloaded(NumberCodec.fit("x", series, ROWS, crowd=crowd), tmp_path)
    pd.testing.assert_series_equal(codec.decode(codec.encode(series)), series, check_exact=True)


@pytest.mark.parametrize("kind", LABELS)
def test_labels_round_trip_exactly(kind, tmp_path):
    series = LABELS[kind]
    codec = reloaded(LabelCodec.fit("x", series, ROWS, crowd=10), tmp_path)
    pd.testing.assert_series_equal(codec.decode(codec.encode(series)), series)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.integers(10, 400), st.sampled_from([None, 0, 2]), st.floats(0.01, 3))
def test_bounds_lie_inside_the_tenth_person_and_survive_decoding(seed, n, decimals, sigma):
    x = 1000 * np.random.default_rng(seed).lognormal(0, sigma, n)
    series = pd.Series(x if decimals is None else x.round(decimals))
    codec = NumberCodec.fit("x", series, np.arange(n), crowd=10)
    bounds = np.array([codec.low, codec.high])
    assert codec.encode(codec.decode(bounds)).tolist() == bounds.tolist()
    if codec.low < codec.high:
        assert (series <= codec.low).sum() >= 10
        assert (series >= codec.high).sum() >= 10
    if decimals is None:
        assert not series.isin(bounds).any()


def on_grid(low, high, convert, kind):
    return st.lists(st.none() | st.integers(low, high).map(convert), min_size=1).map(lambda cells: arrow(cells, kind))


YEARS_1700_TO_2200 = -8_520_336_000, 7_258_118_400
ANY_NUMBERS = st.one_of(
    *(on_grid(np.iinfo(t).min, np.iinfo(t).max, int, pa.from_numpy_dtype(t)) for t in ("int8", "uint16", "int32")),
    on_grid(2**62, 2**62 + 2**50, int, pa.int64()),
    on_grid(2**64 - 2**50, 2**64 - 1, int, pa.uint64()),
    *(on_grid(1 - 10**15, 10**15 - 1, lambda n, s=s: Decimal(n).scaleb(-s), pa.decimal128(15, s)) for s in (0, 2, 9)),
    on_grid(1, dt.date.max.toordinal(), dt.date.fromordinal, pa.date32()),
    on_grid(0, 86_400 * 10**6 - 1, int, pa.int64()).map(
        lambda s: arrow(pa.array(s).view(pa.time64("us")), pa.time64("us"))
    ),
    on_grid(-(10**15), 10**15, lambda n: dt.timedelta(microseconds=n), pa.duration("us")),
    on_grid(*YEARS_1700_TO_2200, lambda n: dt.datetime.fromtimestamp(n, dt.UTC), pa.timestamp("ms", "Europe/Lisbon")),
    on_grid(0, 2 * 10**15, lambda n: pd.Timestamp(n, unit="us"), pa.timestamp("us")),
    *(st.lists(st.floats(width=w), min_size=1).map(lambda x, w=w: pd.Series(x, dtype=f"float{w}")) for w in (32, 64)),
).filter(lambda series: series.notna().any())
ANY_LABELS = st.one_of(
    st.builds(
        pd.Series, st.lists(st.none() | st.text(), min_size=1), dtype=st.sampled_from(["str", "string", "category"])
    ),
    st.builds(pd.Series, st.lists(st.none() | st.booleans(), min_size=1), dtype=st.just("boolean")),
    st.builds(
        pd.Series, st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1), dtype=st.sampled_from(["int64", "category"])
    ),
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(ANY_NUMBERS)
def test_any_numbers_round_trip_exactly(series):
    codec = NumberCodec.fit("x", series, np.arange(len(series)), crowd=1)
    pd.testing.assert_series_equal(codec.decode(codec.encode(series)), series, check_exact=True)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(ANY_LABELS)
def test_any_labels_round_trip_exactly(series):
    codec = LabelCodec.fit("x", series, np.arange(len(series)), crowd=1)
    pd.testing.assert_series_equal(codec.decode(codec.encode(series)), series)


@pytest.mark.parametrize(
    ("name", "dtype", "limits", "stand_in"),
    [
        ("x", "str", Limits(width=7), [OTHER]),
        ("x", "str", Limits(width=3), ["null"]),
        ("x", "str", Limits(closed=True), ["null"]),
        ("x", "str", Limits(required=True, width=3), ["-"]),
        ("x", "str", Limits(required=True, closed=True), []),
        ("x", "Int64", Limits(required=True), []),
        ("postcode", "int64", Limits(), ["0"]),
    ],
)
def test_what_stands_for_rare_labels_suits_the_columns_definition(name, dtype, limits, stand_in):
    series = pd.Series(np.r_[np.full(300, 999), 1:301]).astype(dtype)
    codec = LabelCodec.fit(name, series, ROWS, crowd=10, limits=limits)
    made = codec.decode(codec.protect(codec.encode(series), RNG))
    assert made.dtype == series.dtype
    assert made.astype("string").fillna("null").unique().tolist() == ["999", *stand_in]


def test_one_person_with_many_rows_is_no_crowd():
    people = np.r_[np.zeros(100, int), np.arange(1, 501)]
    amounts = NumberCodec.fit("x", pd.Series(np.r_[np.full(100, 1e6), whole[:500]]), people, crowd=10)
    towns = LabelCodec.fit("x", pd.Series(["Zorvik"] * 100 + ["Leeds"] * 500), people, crowd=10)
    assert amounts.high < 200
    assert towns.labels.tolist() == ["Leeds", OTHER]


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_few_rare_labels_are_redrawn_and_leave_no_trace(dtype, tmp_path):
    series = pd.Series(["a"] * 300 + ["b"] * 297 + ["Zorvik"] * 3, dtype=dtype)
    codec = reloaded(LabelCodec.fit("x", series, ROWS, crowd=10), tmp_path)
    assert set(codec.decode(codec.protect(codec.encode(series), RNG))) == {"a", "b"}
    assert all(b"Zorvik" not in file.read_bytes() for file in tmp_path.iterdir())


def test_many_rare_labels_become_null_where_the_type_has_no_text():
    series = pd.Series(np.r_[np.zeros(300, int), np.arange(1, 301)]).astype("category")
    codec = LabelCodec.fit("x", series, ROWS, crowd=10)
    assert codec.decode(codec.protect(codec.encode(series), RNG)).isna().tolist() == [False] * 300 + [True] * 300


def test_a_secret_spreads_the_threshold_between_ten_and_fourteen():
    series = pd.Series(
        np.repeat([f"{held}-{i}" for held in (9, 12, 14) for i in range(40)], np.repeat([9, 12, 14], 40))
    )
    labels = LabelCodec.fit("x", series, np.arange(len(series)), crowd=10, secret=b"secret").labels
    kept = labels.str.split("-").str[0].value_counts()
    assert "9" not in kept
    assert 10 < kept["12"] < 35
    assert kept["14"] == 40


def test_mixed_types_are_refused_without_quoting_a_cell():
    with pytest.raises(InputError, match="mixes types") as error:
        LabelCodec.fit("x", pd.Series(["Zorvik", 7] * 300), ROWS, crowd=10)
    assert "Zorvik" not in str(error.value)
