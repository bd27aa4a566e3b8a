import json

import numpy as np
import pandas as pd
import pytest
from flow_tables import members

FILES = ("made.csv", "--train", "train.parquet", "--control", "control.parquet")


@pytest.fixture
def real(offline):
    rows = members(3_000).drop(columns=["member_id", "email"]).assign(branch=lambda rows: (rows.age // 20).astype(str))
    rows[:1_500].to_parquet("train.parquet")
    rows[1_500:2_000].to_parquet("control.parquet")
    return rows


def test_a_copy_is_refused_though_csv_changed_its_types(offline, real):
    real[:1_500].to_csv("made.csv", index=False)
    result = offline("check", *FILES, "--json")
    found = json.loads(result.out)
    assert (result.status, found["passed"]) == (4, False)
    assert {"exact", "nearest-share"} <= set(found["failed"]) and found["fidelity"]["shape"] < 1


def test_fresh_rows_within_the_bounds_pass(offline, real):
    fresh, middle = real[2_000:], real[:1_500][["age", "spend", "visits", "joined"]].quantile([0.03, 0.97])
    for name, (low, high) in middle.items():
        fresh = fresh[fresh[name].between(low, high).fillna(True)]
    fresh.to_csv("made.csv", index=False)
    result = offline("check", *FILES, "--full", "--target", "plan")
    assert result.status == 0 and "It passed the privacy gate" in result.out
    assert "utility_auc" in result.out and "alpha_precision" in result.out


def test_a_missing_or_retyped_column_is_named(offline, real):
    for made, cause in [(real.drop(columns="age"), "lacks the column 'age'"), (real.assign(age="old"), "'age' holds")]:
        made.to_csv("made.csv", index=False)
        result = offline("check", *FILES)
        assert result.status == 2 and cause in result.err and "old" not in result.err.split()


def test_the_second_judge_sees_columns_that_no_longer_go_together(offline):
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9, 1_300)
    real = pd.DataFrame({"height": height.round(1), "size": np.where(rng.normal(height, 2) > 170, "large", "small")})
    real[:400].to_parquet("train.parquet")
    real[400:800].to_parquet("control.parquet")
    found, fresh = [], real[800:]
    for made in fresh, fresh.assign(size=np.where(fresh["size"] == "large", "small", "large")):
        made.to_csv("made.csv", index=False)
        found.append(json.loads(offline("check", *FILES, "--judge", "--accept", "--json").out)["fidelity"])
    honest, swapped = found
    assert honest["saint_detection"] < 0.6 and swapped["saint_detection"] > 0.9
    assert honest["saint_utility_auc"] > 0.9 and swapped["saint_utility_auc"] < 0.1
    assert swapped["saint_utility_auc_real"] > 0.9
