import datetime as dt
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rowloom.tables.cells import row_hashes
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import Side, person_hashes, person_ids, split

SECRET = b"a made-up secret"


def hashes(frame, secret=SECRET, **options):
    return person_hashes(frame, infer_schema(frame, **options), secret)


def test_shares_hold_even_when_nearly_all_rows_are_twins():
    sides = split(hashes(pd.DataFrame({"a": np.arange(40_000) % 3})))
    assert np.bincount(sides)[[Side.VALIDATION, Side.CONTROL]] / len(sides) == pytest.approx([0.08, 0.2], abs=0.006)


def test_a_person_keeps_their_side_when_rows_change_come_and_go():
    frame = pd.DataFrame({"customer_id": np.arange(3000) % 500, "spend": np.arange(3000.0)})
    before = pd.Series(hashes(frame)).groupby(frame["customer_id"]).unique()
    assert before.map(len).max() == 1
    later = frame.sample(900, random_state=0).assign(spend=1.5)
    assert (hashes(later) == before.str[0][later["customer_id"]]).all()


def test_order_and_dtypes_do_not_matter():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, -2, None, 1], "Int8"),
            "x": np.array([0.5, 2, np.nan, 0.5], "float32"),
            "s": pd.Categorical(["a", None, "é", "a"]),
            "d": [dt.date(2024, 1, 31)] * 4,
            "b": [True, False, True, True],
        }
    )
    other = frame.astype({"n": "float64", "x": "Float64", "s": object, "d": "datetime64[ns]", "b": "boolean"})
    assert sorted(hashes(frame)) == sorted(hashes(other.iloc[::-1, ::-1]))
    assert len(set(hashes(frame))) == 4


def test_hashes_never_change():
    """If they did, people who were trained on yesterday would be today's control."""
    frame = pd.DataFrame({"customer_id": ["C1", None], "x": [1.5, 2.5], "n": [7, 8]})
    assert hashes(frame, key=[]).tolist() == [7484828514067435028, 5016523648830548503]


def test_another_secret_gives_an_unrelated_split():
    frame = pd.DataFrame({"id": np.arange(20_000)})
    first, second = (split(hashes(frame, secret)) == Side.CONTROL for secret in (b"one", b"two"))
    assert (first & second).mean() == pytest.approx(0.04, abs=0.005)


def test_rows_without_a_person_are_each_their_own():
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "customer_id": pd.array([3, 3, None, None], "Int64")})
    assert person_ids(frame, infer_schema(frame)).tolist() == [0, 0, 1, 2]
    assert person_ids(frame[["customer_id"]], infer_schema(frame[["customer_id"]])).tolist() == [0, 0, 1, 2]


def test_large_integers_stay_apart():
    frame = pd.DataFrame({"user_id": pd.array([2**60, 2**60 + 1, None], "Int64")})
    assert person_ids(frame, infer_schema(frame)).tolist() == [0, 1, 2]


def test_a_uuid_keeps_its_hash_wherever_its_row_lies():
    ids = pd.Series([uuid.UUID(int=n) for n in (1, 2, 1 << 64, (1 << 64) + 2, (2 << 64) + 1)])
    found = row_hashes([ids], 5)
    assert len(set(found)) == 5
    assert row_hashes([pd.Series(pd.arrays.ArrowExtensionArray(pa.array(ids)[2:]))], 3).tolist() == found[2:].tolist()
