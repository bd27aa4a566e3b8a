from dataclasses import replace
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from rowloom.expectations.contract import Contract, output_breaches, source_breaches
from rowloom.tasks.sources import to_frame


def table(n=100, **changes):
    columns = {
        "shop": [number % 2 for number in range(n)],
        "number": [number // 2 for number in range(n)],
        "price": pa.array([Decimal("9.99")] * n, pa.decimal128(12, 2)),
        "plan": ["gold"] * n,
    }
    rows = pa.table({name: cells for name, cells in (columns | changes).items() if cells is not None})
    frame = to_frame(rows)
    return Contract.of(rows.schema, n, frame.isna().sum(), key=["shop", "number"]), frame, rows.schema


CONTRACT = table()[0]


@pytest.mark.parametrize(
    ("today", "breaches"),
    [
        (table(500, extra=range(500)), []),
        (table(plan=pa.array(["gold"] * 100, pa.large_string()).dictionary_encode()), []),
        (table(plan=["gold", "gold", "gold", None] * 25), []),
        (table(shop=None), ["column 'shop' is gone"]),
        (
            table(price=pa.array([Decimal("9.99")] * 100, pa.decimal128(12, 4))),
            ["column 'price' was decimal128(12, 2) and is now decimal128(12, 4)"],
        ),
        (table(shop=[0] * 100), ["its key ['shop', 'number'] repeats"]),
        (table(plan=["gold", None, None, None] * 25), ["column 'plan' is flooded with nulls"]),
        (table(50), ["it has shrunk from 100 rows to half of that or less"]),
    ],
)
def test_the_source(today, breaches):
    assert source_breaches(today[0], CONTRACT, today[1]) == breaches


@pytest.mark.parametrize("key", [["shop"], ["shop", "number"]])
def test_a_key_of_uuids_repeats_only_if_it_does(key):
    def breaches(numbers):
        today, frame, _ = table(shop=pa.array([UUID(int=number).bytes for number in numbers], pa.uuid()))
        return source_breaches(today, replace(today, key=tuple(key)), frame)

    assert breaches(range(100)) == [] and breaches([0, *range(99)]) == [f"its key {key} repeats"]


def test_the_output():
    _, frame, schema = table(30)
    assert output_breaches(schema, 30, replace(CONTRACT, rows=30), frame) == []
    _, frame, schema = table(30, extra=range(30), shop=[0] * 30)
    assert output_breaches(schema, 30, replace(CONTRACT, rows=31), frame) == [
        "it does not have 31 rows",
        "its key ['shop', 'number'] repeats",
        "its columns are not the source's",
    ]
