import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import rowloom
from rowloom.tables.inference import infer_schema
from rowloom.tables.schema import Kind


def made_up(dtype="str"):
    rng = np.random.default_rng(0)
    days = rng.integers(0, 365, 600)
    columns = {
        "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y"),
        "paid": [None if day % 9 == 0 else f"${day * 10 + rng.random():,.2f}" for day in days],
    }
    return pd.DataFrame(columns).astype(dtype)


@pytest.mark.parametrize("dtype", ["str", object, pd.ArrowDtype(pa.large_string())])
def test_text_is_learnt_as_what_it_spells_and_comes_back_as_text(dtype, tmp_path):
    real = made_up(dtype)
    rowloom.fit(real, effort="quick").save(tmp_path)
    model = rowloom.load(tmp_path)
    sample = model.sample(600, seed=0)
    assert sample.dtypes.equals(real.dtypes)
    assert sample["paid"].dropna().str.fullmatch(r"\$(\d,)?\d{1,3}\.\d\d").all()
    days = pd.to_datetime(sample["day"].astype("str"), format="%d/%m/%Y").dt.day_of_year
    assert days.corr(sample["paid"].astype("str").str.replace("[$,]", "", regex=True).astype(float)) > 0.9
    assert (
        model.sample(9, where={"day": ("2024-03-01", "2024-04-30")})["day"].str.endswith(("/03/2024", "/04/2024")).all()
    )
    filled = model.impute(real, seed=0)
    assert filled["paid"].str.startswith("$").all()
    assert filled["day"].equals(real["day"])


def test_categories_doubtful_dates_and_settled_text_stay_labels():
    days = made_up()[["day"]]
    assert infer_schema(days).columns[0].kind == Kind.DATE
    assert infer_schema(days, read_text=False).columns[0].kind == Kind.LABEL
    assert infer_schema(days.astype("category")).columns[0].kind == Kind.LABEL
    assert infer_schema(pd.DataFrame({"day": ["01/02/2024"] * 20})).columns[0].kind == Kind.LABEL
