import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rowloom.tables.inference import infer_schema
from rowloom.tasks.sources import Reference, SourceTable, survey

IDS = np.arange(1, 41)
CODES = [f"{a}{b}X" for a in "ABCDE" for b in "ABCDEFGH"]


def links(**tables):
    return [str(link) for link in survey.links({name: SourceTable(name, pa.table(t)) for name, t in tables.items()})]


def test_links_are_found_by_name_or_by_text_values():
    orders = {"id": IDS, "customer_id": IDS % 9 + 1, "quantity": IDS % 5 + 1, "origin": CODES[:4] * 10}
    found = links(customers={"id": IDS}, airports={"faa": CODES}, orders=orders)
    assert found == ["orders.customer_id refers to customers", "orders.origin refers to airports"]


def test_tables_about_the_same_people_are_linked_without_a_parent():
    assert len(links(orders={"customer_id": IDS % 9}, tickets={"customer_id": IDS % 7})) == 1


def test_a_table_may_refer_to_itself():
    assert links(staff={"id": IDS, "manager_id": IDS // 5 + 1}) == ["staff.manager_id refers to staff"]
    declared = SourceTable("t", pa.table({"a": [1], "b": [1]}), ("a",), (Reference(("b",), "t", ("a",)),))
    assert survey.links({"t": declared}) == [survey.Link("t", ("b",), "t", True)]


def test_unrelated_tables_are_not_linked():
    table = {"id": IDS, "age": IDS % 9 + 1, "plan": ["a", "b", "c", "d"] * 10}
    assert links(north=table, south=table) == []
    assert links(customers={"id": IDS}, orders={"customer_id": IDS + 1000}) == []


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
