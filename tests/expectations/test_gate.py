import json
import math
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import privacy_tables as tables
import pytest
from privacy_stand_ins import HONEST, LEAKY, Trial

from rowloom.errors import InputError
from rowloom.expectations.privacy import check, gate
from rowloom.expectations.privacy.bounds import Normal
from rowloom.expectations.privacy.checks import exact, inference, outliers
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.privacy.size import too_small
from rowloom.tables.inference import infer_schema


@pytest.fixture
def only_check(monkeypatch):
    return lambda run: monkeypatch.setattr(gate, "CHECKS", [check.Check("added", "Anything", run)])


def test_a_crash_withholds_and_quotes_nothing(trial, honest, only_check):
    only_check(lambda evidence: int(evidence.training["email"][0]))
    verdict = trial.verdict(honest)
    assert (verdict.passed, verdict.status, verdict.label) == (False, "withheld", None)
    assert "added (crashed with ValueError)" in verdict.message
    assert "made-up.test" not in repr(verdict)


def test_nan_withholds(trial, honest, only_check):
    only_check(lambda _: [check.Test(Normal("share", 10, 0, 1)), check.Test(Normal("share", 10, math.nan, 1))])
    assert trial.verdict(honest).status == "withheld"


def test_a_check_that_hangs_withholds(trial, honest, only_check):
    released = threading.Event()
    only_check(lambda _: released.wait() and [])
    verdict = trial.verdict(honest, timeout=0.05)
    released.set()
    assert verdict.status == "withheld"
    assert "ran out of time" in verdict.message


def test_alpha_is_shared_among_columns_and_tables(trial, honest, only_check):
    just_refused = Normal("share", limit=0, excess=4.3, error=1)  # z is 4.265 at 1e-5
    only_check(lambda _: [check.Test(just_refused)])
    assert not trial.verdict(honest).passed
    assert trial.verdict(honest, tables=1_000).passed
    only_check(lambda _: [check.Test(just_refused, column) for column in "ab"])
    assert trial.verdict(honest).passed


@pytest.mark.parametrize(
    ("column", "value", "detail"),
    [
        ("spend", lambda real: real["spend"].max(), "values beyond the bounds in 'spend'"),
        ("joined", lambda real: real["joined"].min(), "values beyond the bounds in 'joined'"),
        ("channel", lambda real: real["channel"].value_counts().index[-1], "rare labels in 'channel'"),
        ("email", lambda real: real["email"][5], "real identifiers in 'email'"),
        ("extra", lambda real: 1, "the undeclared column 'extra'"),
    ],
)
def test_the_audit_refuses_one_planted_cell(trial, honest, column, value, detail):
    honest.loc[7, column] = value(trial.sides[0])
    verdict = trial.verdict(honest)
    assert verdict.failed == ("audit",)
    assert f"audit ({detail})" in verdict.message


def test_the_audit_refuses_a_real_name_in_any_replaced_column():
    rows = tables.customers(1_200)[["age", "plan", "email"]].assign(
        name=[f"Zorvik Quell {i:04d}" for i in range(1_200)]
    )
    trial = Trial(rows[:600], infer_schema(rows), spare=rows[600:])
    for column in ("name", "email"):
        output = trial.output(HONEST["Fresh real rows"])
        output.loc[0, column] = rows["name"][0]
        assert trial.verdict(output).failed == ("audit",)


def test_names_that_can_match_by_chance_face_only_the_ratio_test(trial, honest):
    """The source's emails are themselves replacements, and some of them come up again."""
    rows = trial.source.assign(email=trial.codec.decode(trial.protected(trial.source), seed=9)["email"])
    again = Trial(rows, trial.schema)
    honest.loc[:299, "email"] = rows["email"][:300]
    assert again.verdict(honest).failed == ()


def test_identifier_columns_may_be_left_out_but_learnt_ones_may_not(trial, honest):
    assert trial.verdict(honest.drop(columns=["email", "customer_id"])).passed
    with pytest.raises(InputError, match="lack the column 'age'"):
        trial.verdict(honest.drop(columns="age"))


def test_a_small_table_must_be_accepted_and_is_still_checked(trial):
    small = replace(trial, source=trial.source[:300])
    honest, copy = (small.output(stand_in) for stand_in in (HONEST["Fresh real rows"], LEAKY["Full copy"]))
    assert small.verdict(honest).failed == ("size",)
    assert small.verdict(honest, accepted=True).label == "accepted, unverified"
    assert "exact" in small.verdict(copy, accepted=True).failed


def test_a_copy_is_refused_without_any_control_people():
    rows = tables.wide(60, columns=30)
    trial = Trial(rows, infer_schema(rows))
    training, control = trial.sides
    verdict = gate.gate(trial.codec, training, control[:0], trial.output(LEAKY["Full copy"]), secret=b"", accepted=True)
    assert verdict.failed == ("exact",)


def test_the_size_rule():
    assert [too_small(*sizes) for sizes in ((500, 60), (499, 100), (600, 59))] == [False, True, True]


def test_the_size_rule_loads_no_library():
    code = "import sys, rowloom.expectations.privacy.size; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_coarse_pass_says_how_many_people_could_leak(trial, honest):
    verdict = trial.verdict(honest)
    assert (verdict.label, verdict.unnoticed) == ("coarse", 80)
    assert "about 80 people's rows could leak unnoticed" in verdict.analyst_view()["summary"]
    assert trial.verdict(honest, validation_people=10_000).label is None


def test_analysts_see_no_score_and_operators_see_rounded_ones(trial):
    verdict = trial.verdict(trial.output(LEAKY["Noisy copy"]))
    analyst, operator = (
        json.loads(json.dumps(v, allow_nan=False)) for v in (verdict.analyst_view(), verdict.operator_view())
    )
    assert {field for entry in analyst["checks"] for field in entry} == {"check", "catches", "unit", "limit"}
    assert "failed" not in analyst
    share = next(entry for entry in operator["checks"] if entry["check"] == "nearest-share")
    assert share["excess"] == round(share["excess"]) > share["bound"] > share["limit"]
    assert share["remedy"] in verdict.message
    assert verdict.metrics()["gate.nearest-share"] == share["excess"]


def test_the_verdict_repeats_and_leaves_its_input_alone(trial, honest):
    before = honest.copy()
    assert trial.verdict(honest) == trial.verdict(honest)
    pd.testing.assert_frame_equal(honest, before)


def test_a_check_without_enough_columns_is_not_applicable():
    rows = tables.customers(1_200)[["spend"]]
    trial = Trial(rows[:600], infer_schema(rows), spare=rows[600:])
    results = trial.verdict(trial.output(HONEST["Fresh real rows"])).results
    assert [r.check for r in results if r.outcome == "not applicable"] == [
        "history",
        "inference",
        "linkability",
        "singling-out",
    ]


def test_sensitive_columns_are_attacked_first():
    rows = tables.wide(600, columns=40)
    trial = Trial(rows, infer_schema(rows, sensitive=["x7", "x38"]))
    evidence = Evidence(trial.codec, *trial.sides, trial.output(HONEST["Independent marginals"]), b"")
    attacked = [test.column for test in inference.run(evidence)]
    assert (set(attacked[:2]), len(attacked)) == ({"x7", "x38"}, 10)


def test_outliers_are_found_against_a_sample_in_large_tables(trial, monkeypatch):
    monkeypatch.setattr(outliers, "ALL_PAIRS", 1_000)
    monkeypatch.setattr(outliers, "TARGETS", 1_500)
    assert "outliers" in trial.verdict(trial.output(LEAKY["10 outliers copied"])).failed


def test_huge_numbers_still_count_in_the_distance():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1_000, 5)) * 1e200)
    trial = Trial(rows, infer_schema(rows))
    assert "near" in trial.verdict(trial.output(lambda *_: trial.real)).failed


def test_copies_that_are_spread_thinly_over_partitions_add_up(trial, honest, monkeypatch):
    def parts(copies):
        return [pd.concat([honest[number::8], copies[number::8]], ignore_index=True) for number in range(8)]

    def verdict(first, *others):
        return trial.verdict(
            first, elsewhere=[gate.search(Evidence(trial.codec, *trial.sides, o, b"")) for o in others]
        )

    monkeypatch.setattr(exact, "STRICT_PEOPLE", 0)
    assert verdict(*parts(honest[:0])).passed
    leaky = parts(trial.codec.decode(trial.real[:240], first_row=10_000))
    assert "exact" in verdict(*leaky).failed and "exact" not in verdict(leaky[0]).failed
