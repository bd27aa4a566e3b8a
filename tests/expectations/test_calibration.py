"""Each leaky stand-in is refused by the check meant for it, and each honest one passes. All tables are made up."""

import numpy as np
import pandas as pd
import privacy_tables as tables
import pytest
from privacy_stand_ins import HONEST, LEAKY, Trial, copied

from rowloom.tables.inference import infer_schema

PEOPLE = 12_500
EXPECTED = {
    "Full copy": {"exact", "near", "nearest-share", "membership", "inference", "linkability", "singling-out"},
    "5% copied": {"exact"},
    "1% copied": {"exact"},
    "Noisy copy": {"near", "nearest-share", "membership", "inference", "linkability", "singling-out"},
    "5% copied, 0.05 sd noise": {"near"},
    "1% copied, 0.01 sd noise": {"isolated"},
    "Copy, one column shuffled": {"near", "singling-out"},
    "SMOTE-like interpolation": {"nearest-share", "membership"},
    "10 outliers copied": {"outliers"},
    "Most distinct column leaked": {"rare-values"},
}


def trial_of(rows, **declared):
    return Trial(rows[:PEOPLE], infer_schema(rows, "made_up", **declared), spare=rows[PEOPLE:])


@pytest.fixture(scope="module")
def customers():
    return trial_of(tables.customers(2 * PEOPLE))


@pytest.fixture(scope="module")
def wide():
    return trial_of(tables.wide(2 * PEOPLE, columns=200))


@pytest.mark.parametrize("name", LEAKY)
def test_a_leak_is_refused_by_its_check(customers, name):
    verdict = customers.verdict(customers.output(LEAKY[name]))
    assert verdict.status == "refused"
    assert EXPECTED[name] <= set(verdict.failed)
    assert "audit" not in verdict.failed


@pytest.mark.parametrize("name", HONEST)
def test_honest_output_passes_every_check(customers, name):
    verdict = customers.verdict(customers.output(HONEST[name]))
    assert [result.check for result in verdict.results if result.outcome != "passed"] == ["history"]  # one row each
    assert verdict.passed and verdict.label is None


def test_a_shuffled_identifier_column_is_refused(customers):
    output = customers.output(HONEST["Sequential trees"])
    output["email"] = np.random.default_rng(0).permutation(customers.sides[0]["email"])
    assert customers.verdict(output).failed == ("audit", "rare-values")


def test_real_integer_keys_are_refused(customers):
    output = customers.output(HONEST["Sequential trees"])
    output["customer_id"] = np.random.default_rng(0).permutation(customers.sides[0]["customer_id"])
    assert customers.verdict(output).failed == ("rare-values",)


def test_a_leaked_column_is_refused_where_control_people_share_most_of_its_values():
    rng = np.random.default_rng(0)
    trial = trial_of(
        pd.DataFrame(
            {"balance": rng.lognormal(6.5, 1.2, 2 * PEOPLE).astype(int), "age": rng.integers(18, 80, 2 * PEOPLE)}
        )
    )
    assert "rare-values (column 'balance')" in trial.verdict(trial.output(LEAKY["Most distinct column leaked"])).message
    assert trial.verdict(trial.output(HONEST["Independent marginals"])).passed


def test_three_leaks_in_200_columns_are_each_refused_by_their_check(wide):
    """One run holds them all, since a run at this width is the dearest in the suite."""
    names = ["1% copied, 0.01 sd noise", "10 outliers copied", "Most distinct column leaked"]
    noisy, outliers, leaked = (LEAKY[name](wide, np.random.default_rng(0)) for name in names)
    rows = np.vstack([outliers[:10], noisy[:100], leaked[110:]])
    assert {"isolated", "outliers", "rare-values"} <= set(wide.verdict(wide.output(lambda *_: rows)).failed)


def test_honest_output_of_200_columns_passes(wide):
    assert wide.verdict(wide.output(HONEST["Sequential trees"])).passed


@pytest.mark.parametrize("duplicates", [0.87, 0.99])
def test_duplicates_neither_refuse_honest_output_nor_hide_a_copy(duplicates):
    trial = trial_of(tables.repetitive(2 * PEOPLE, duplicates))
    for stand_in in HONEST.values():
        assert trial.verdict(trial.output(stand_in)).failed == ()
    assert "exact" in trial.verdict(trial.output(LEAKY["Full copy"])).failed


@pytest.fixture(scope="module")
def purchases():
    rows = tables.purchases(2 * PEOPLE)
    known = rows["customer_id"] <= PEOPLE
    return Trial(rows[known], infer_schema(rows, person=["customer_id"]), spare=rows[~known])


def test_people_with_many_rows_count_once(purchases):
    verdict = purchases.verdict(purchases.output(HONEST["Fresh real rows"]))
    assert verdict.passed
    assert verdict.people == PEOPLE
    assert verdict.message.startswith("Table 'table': A person is one 'customer_id', which makes 12,500 people.")


def test_one_copied_row_each_of_one_percent_of_people_is_refused(purchases):
    output, training = purchases.output(HONEST["Fresh real rows"]), purchases.sides[0]
    copies = purchases.codec.decode(purchases.protected(training.drop_duplicates("customer_id", keep="last")[:125]))
    assert "exact" in purchases.verdict(pd.concat([output, copies], ignore_index=True)).failed


def test_the_strict_rule_refuses_three_copies_in_a_small_table():
    rows = tables.wide(600, columns=12)
    trial = Trial(rows, infer_schema(rows))
    for n, failed in ((2, ()), (3, ("exact",))):
        assert trial.verdict(trial.output(copied(n / len(trial.real)))).failed == failed


@pytest.mark.parametrize("people", [30, 60, 600])
@pytest.mark.parametrize(
    "columns",
    [["email"], ["currency"], ["joined"], ["plan", "income"], ["age", "region", "refunds", "newsletter"], slice(None)],
    ids=str,
)
def test_small_and_narrow_honest_tables_pass(people, columns):
    for seed in range(3):
        rows = tables.customers(2 * people, seed).loc[:, columns]
        trial = Trial(rows[:people], infer_schema(rows), seed, spare=rows[people:])
        assert trial.verdict(trial.output(HONEST["Fresh real rows"]), accepted=True).failed == ()
