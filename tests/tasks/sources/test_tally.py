from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowloom.tasks import sources
from rowloom.tasks.sources import tally


def fingerprint(*parts):
    return tally.fingerprint(parts[0].schema, tally.of(sources.Spool(parts)))


def test_the_fingerprint_follows_the_content_and_not_its_order():
    rows = pa.table({"a": [1, 2, 2], "b": ["x", "y", None], "c": [[1], [2], None]})
    changed = [
        rows.take([0, 1, 1]),
        rows.set_column(1, "b", pa.array(["y", "x", None])),
        rows.set_column(2, "c", pa.array([[1], [3], None])),
        rows.rename_columns(["a", "b", "d"]),
    ]
    assert fingerprint(rows.take([2, 0]), rows.take([1])) == fingerprint(rows)
    assert len({fingerprint(table) for table in [rows, *changed]}) == 5


@pytest.mark.parametrize(
    "cells",
    [
        pa.array([1, 2, None], pa.timestamp("ns", "UTC")),
        pa.array([Decimal(10**30), Decimal(10**30 + 1), None], pa.decimal128(38)),
        pa.array([bytes(16), bytes(15) + b"x", None], pa.uuid()),
        pa.array([b"\xff", b"", None]),
        pa.array(["1", "{}", None], pa.json_()),
        pa.array([True, False, None]),
        pa.array([0, 0.5, None], pa.float32()),
        pa.array(["a", "", None]).dictionary_encode(),
    ],
    ids=lambda cells: str(cells.type),
)
def test_the_fingerprint_sees_the_least_change_in_any_type(cells):
    rows = pa.table({"x": cells})
    assert len({fingerprint(rows[n : n + 1]) for n in range(3)}) == 3
    assert all(fingerprint(rows[n : n + 1]) == fingerprint(rows.take([n])) for n in range(3))


def test_nulls_are_counted_as_the_frame_has_them(tmp_path):
    columns = {"x": [1.5, None, float("nan")], "day": ["2024-01-31", "n/a", None], "label": ["n/a", None, ""]}
    pq.write_table(pa.table(columns | {"nothing": pa.nulls(3)}), tmp_path / "t.parquet")
    rows = sources.stream(str(tmp_path / "t.parquet")).tables["t"].rows
    wanted = {"x": 2, "day": 2, "label": 1, "nothing": 3}
    assert tally.of(rows).nulls == wanted == sources.to_frame(rows.whole()).isna().sum().to_dict()
