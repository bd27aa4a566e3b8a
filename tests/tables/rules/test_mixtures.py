"""Tables of made-up columns that depend on each other in many types at once."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rowloom

N = 400


def arrow(values, kind):
    return pd.Series(pa.array(values).cast(kind), dtype=pd.ArrowDtype(kind))


def columns(rng):
    few, many, more = rng.integers(0, 8, N), rng.integers(0, 5000, N), rng.integers(0, 9, N)
    day = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(many % 400, "D"))
    at, gap = day + pd.to_timedelta(many * 17, "s"), pd.Series(pd.to_timedelta(rng.integers(0, 9000, N), "s"))
    return [
        pd.Series(few, dtype="uint8"),
        pd.Series(few * 30 + more, dtype="uint8"),
        pd.Series(more, dtype="Int8"),
        pd.Series(few.astype(str)).radd("k").astype("category"),
        pd.Series(few % 2 == 0, dtype="boolean"),
        pd.Series(np.where(few < 3, many, few).astype(str)).radd("sku "),
        pd.Series(2**60 + few, dtype="Int64"),
        pd.Series(many / 100, dtype="float32"),
        pd.Series(np.sqrt(many), dtype="float32"),
        pd.Series(np.where(few == 0, np.inf, many / 7)),
        pd.Series(many / 100 * few),
        arrow([Decimal(int(n)).scaleb(-2) for n in many + more], pa.decimal128(4, 2)),
        arrow([Decimal(int(n)).scaleb(-18) * 10**17 for n in many], pa.decimal128(38, 18)),
        arrow(day, pa.date32()),
        arrow(
            [dt.date.max if k < 2 else d.date() + dt.timedelta(int(k)) for d, k in zip(day, few, strict=True)],
            pa.date32(),
        ),
        (day + pd.to_timedelta(more, "D")).dt.strftime("%Y-%m-%d"),
        day.dt.tz_localize("Europe/Berlin"),
        at.dt.as_unit("ns"),
        (at + gap).dt.tz_localize("UTC").dt.tz_convert("Asia/Kathmandu"),
        gap,
        arrow(at.dt.time, pa.time32("s")),
    ]


@pytest.mark.parametrize("seed", [0, 1, 2, 18])
def test_whatever_rules_are_found_hold_in_rows_of_the_same_types(seed, tmp_path):
    rng = np.random.default_rng(seed)
    every, nulls = columns(rng), rng.random((2, N)) < 0.2
    chosen = (every[i] for i in rng.permutation(len(every))[:11])
    real = pd.DataFrame(
        {f"x{i}": x.mask(nulls[i % 2]) if i % 3 == 0 and x.dtype.kind != "u" else x for i, x in enumerate(chosen)}
    )
    rowloom.fit(real, effort="quick", protect=seed != 0).save(tmp_path)
    model = rowloom.load(tmp_path)
    made = model.sample(N, seed=1)
    assert model.codec.rules.found
    assert list(map(str, made.dtypes)) == list(map(str, real.dtypes))
    assert not model.codec.rules.breaks(model.codec.encode_features(made)).any()
    assert model.impute(real[:10], seed=1).notna().all().all()
