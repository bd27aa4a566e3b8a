import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from flow_tables import payroll

import rowloom
from rowloom.tables.inference import infer_schema

TRAITS = ("born", "height", "salary")


@pytest.mark.parametrize(("people", "months"), [(60, 24), (400, 12), (3000, 4), (8000, 12)])
def test_traits_that_repeat_together_are_a_person(people, months):
    assert infer_schema(payroll(people, months)).person == TRAITS


def test_traits_may_have_any_type_and_gaps():
    frame = payroll(400, 12)
    frame["born"] = pd.to_datetime(frame["born"].astype(str), format="%Y").astype("date32[pyarrow]")
    frame["salary"] = frame["salary"].astype(pd.ArrowDtype(pa.decimal128(12, 2)))
    frame["height"] = frame["height"].mask(frame.index % 400 < 20).astype("float16")
    frame["slip_id"] = pd.arrays.ArrowExtensionArray(pa.array([b"%016d" % row for row in frame.index], pa.uuid()))
    assert infer_schema(frame).person == TRAITS


def test_a_number_under_an_unknown_heading_joins_them():
    frame = payroll(400, 12)
    frame.insert(0, "badge", frame.index % 400 * 7919 % 10007)
    assert infer_schema(frame).person == ("badge", *TRAITS)


def test_a_person_with_a_dozen_rows_is_not_taken_for_a_crowd_and_copied():
    frame = payroll(400, 12)
    sample = rowloom.fit(frame, effort="quick").sample(len(frame), seed=0)
    assert len(frame[list(TRAITS)].drop_duplicates().merge(sample)) <= 1


def test_one_row_each_or_a_declaration_leaves_the_rows_as_people():
    assert infer_schema(payroll(3000, 1)).person == ()
    assert infer_schema(payroll(400, 12), person=()).person == ()


@pytest.mark.parametrize("name", ["product_code", "store", "measured"])
def test_the_traits_of_a_named_thing_or_moment_are_no_person(name):
    frame = payroll(400, 12)
    which = frame.index % 400
    frame[name] = pd.to_datetime(which, unit="D") if name == "measured" else which
    assert infer_schema(frame).person == ()


def test_columns_that_are_worked_out_from_others_are_no_person():
    rng = np.random.default_rng(0)
    net, width, depth = rng.integers(1, 300, 9000) + 0.99, rng.integers(50, 90, 9000), rng.integers(10, 50, 9000)
    frame = pd.DataFrame({"net": net, "tax": net * 0.2, "gross": net * 1.2, "width": width, "depth": depth})
    assert infer_schema(frame.assign(diagonal=np.hypot(width, depth))).person == ()
