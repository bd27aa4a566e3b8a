from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from flow_tables import members

from rowloom.expectations.drift import Profile
from rowloom.tables.inference import infer_schema

REAL = members(4_000)
RNG = np.random.default_rng(0)


def profile(real, published):
    return Profile.of(real, published, infer_schema(real), len(real))


@pytest.mark.parametrize(
    ("change", "drifted"),
    [
        ({"joined": REAL["joined"] + pd.Timedelta(days=999), "member_id": REAL["member_id"] + 9_999}, []),
        ({"plan": REAL["plan"].mask(REAL.index < 190, "tin")}, []),
        ({"plan": REAL["plan"].mask(REAL.index < 400, "tin")}, [("plan",)]),
        ({"spend": REAL["spend"] * 1.3}, [("spend",)]),
        ({"visits": REAL["visits"].mask(REAL.index < 600)}, [("visits",)]),
        ({"spend": RNG.permutation(REAL["spend"])}, [("plan", "spend"), ("age", "spend")]),
    ],
)
def test_what_counts_as_drift(change, drifted):
    assert profile(REAL, members(4_000, seed=1)).drifted(REAL.assign(**change)) == drifted


@pytest.mark.parametrize("n_rows", [200, 1_000])
def test_other_people_of_the_same_population_are_no_drift(n_rows):
    known = profile(members(n_rows), members(n_rows, seed=1))
    assert not any(known.drifted(members(n_rows, seed=seed)) for seed in range(2, 30))


def test_a_profile_holds_no_real_value_and_takes_every_type():
    def typed(rows):
        price = pa.array([Decimal(f"{x:.2f}") for x in rows["spend"]], pa.decimal128(12, 2))
        more = {
            "price": pd.arrays.ArrowExtensionArray(price),
            "wait": pd.to_timedelta(rows["spend"], "s"),
            "none": None,
        }
        return rows.assign(**more, ratio=rows["spend"].mask(rows["age"] < 25, np.inf), gold=rows["plan"] == "gold")

    known = profile(typed(REAL.assign(spend=REAL["spend"] + 0.001)), published := typed(members(4_000, seed=1)))
    assert set(known.bins["spend"].edges) <= set(published["spend"])
    assert set(known.drifted(typed(REAL.assign(spend=REAL["spend"] * 2)))) == {
        ("spend",),
        ("price",),
        ("wait",),
        ("ratio",),
    }
