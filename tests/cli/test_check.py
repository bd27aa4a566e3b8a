import json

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
