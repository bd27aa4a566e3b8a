import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rowloom.tables.inference import infer_schema
from rowloom.tasks.sources import survey

IDS = np.arange(1, 41)
CODES = [f"{a}{b}X" for a in "ABCDE" for b in "ABCDEFGH"]


@pytest.mark.parametrize(
    ("name", "columns", "expected"),
    [
        ("countries", {"code": CODES, "area": IDS, "coast": IDS, "rank": IDS}, True),
        ("t", {"id": IDS, "title": CODES}, True),
        ("flowers", {"length": IDS / 7, "species": ["a", "b"] * 20}, False),
        ("t", {"name": CODES, "plan": ["a", "b"] * 20}, False),
        ("t", {"postcode": CODES, "income": IDS * 7}, False),
        ("customers", {"id": IDS, "name": CODES}, False),
        ("shops", {"code": CODES, "mail": [f"{code}@example.org" for code in CODES]}, False),
        ("t", {"id": [1, 2, 3], "name": ["Anna Quell", "Peter Quell", "Maria Quell"]}, False),
        ("products", {"sku": [f"P{i}" for i in range(900)], "sold": range(900)}, False),
    ],
)
def test_reference_data_lists_things_by_name(name, columns, expected):
    frame = pd.DataFrame(columns)
    assert survey.looks_like_reference(frame, infer_schema(frame, name)) == expected


def test_the_fingerprint_follows_the_content_and_not_its_order():
    rows = pa.table({"a": [1, 2, 2], "b": ["x", "y", None], "c": [[1], [2], None]})
    changed = [
        rows.take([0, 1, 1]),
        rows.set_column(1, "b", pa.array(["y", "x", None])),
        rows.set_column(2, "c", pa.array([[1], [3], None])),
        rows.rename_columns(["a", "b", "d"]),
    ]
    assert survey.fingerprint(rows.take([2, 0, 1])) == survey.fingerprint(rows)
    assert len({survey.fingerprint(table) for table in [rows, *changed]}) == 5
