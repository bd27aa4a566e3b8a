"""Models that a release stored must open in every later one. These were fitted on a made-up table; never refit them."""

from pathlib import Path

import pytest

import rowloom
from rowloom.tables.storage import FORMAT_VERSION

MODELS = sorted((Path(__file__).parent / "stored").glob("*/*"))
DTYPES = {"order_id": "int64", "email": "str", "size": "category", "billed": "float64", "paid": "float64"}
DTYPES |= {"at": "datetime64[us, Europe/Lisbon]", "day": "str", "store": "str", "shelf": "str"}
DTYPES |= {"sent": "datetime64[us, Europe/Lisbon]", "tax": "float64", "voucher_code": "str"}


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_model_still_draws_its_table(folder):
    rows = rowloom.load(folder).sample(2000, seed=0)
    assert rows.dtypes.astype(str).to_dict() == DTYPES
    assert rows["order_id"].is_unique
    assert rows["email"].isna().mean() == pytest.approx(0.1, abs=0.04)
    assert rows["sent"].isna().equals(rows["email"].isna()) and not (rows["sent"] <= rows["at"]).any()
    assert (rows["tax"] - 0.2 * rows["billed"]).abs().max() < 0.0051
    medians = rows.groupby("size")["billed"].median()
    assert medians.to_dict() == pytest.approx({"small": 20, "large": 200}, rel=0.2)


def test_there_are_stored_models_of_the_current_format():
    assert f"format-{FORMAT_VERSION}" in {folder.parent.name for folder in MODELS}
