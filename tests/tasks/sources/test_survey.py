import numpy as np
import pandas as pd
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
