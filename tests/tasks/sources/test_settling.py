"""A table that is typed in batches comes out as it would whole, wherever the deciding cells lie. All are made up."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowloom.errors import InputError
from rowloom.tasks import sources
from rowloom.tasks.sources import delimited, excel, grid, json_lines, loose, spool

N, LATE = 1_200, 1_011


@pytest.fixture
def in_batches(monkeypatch):
    """Calls a function with parts and batches of a few hundred cells, which lie on disk."""

    def in_batches(read, *arguments):
        with monkeypatch.context() as patch:
            for module in (grid, json_lines, loose):
                patch.setattr(module, "PART_CELLS", 400)
            patch.setattr(spool, "BATCH_BYTES", 6_000)
            patch.setattr(delimited, "_SAMPLE_BYTES", 1_001)
            return read(*arguments)

    return in_batches


def lines(usual, late):
    return "x,y,\n" + "".join(f"{late if n == LATE else usual.format(n=n, d=n % 12 + 1)},a{n % 2},\n" for n in range(N))


@pytest.mark.parametrize(
    "content",
    [
        lines("{n}", "0.5"),
        lines("{n}", "007"),
        lines("", "3"),
        lines("{n}.50", '"1,234.5"'),
        lines("{d:02}/01/2024", "13/01/2024"),
        lines("2024-01-{d:02}", "2024-01-01 09:30:15"),
        lines("2024-01-{d:02}T09:30Z", "2024-01-01T09:30+02:00"),
        lines("{n}", "1,b,unnamed\n2"),
        lines("Kiel", "Köln").encode("cp1252"),
        lines("é" * 9, "€"),
        lines("{n}", "1") + "Total,,\n",
        lines("a{d}", "Total") + "Total,b,\n",
    ],
    ids=range(12),
)
def test_a_late_cell_decides_for_every_batch(load, in_batches, content):
    whole = load(content)
    assert len(whole) >= N and in_batches(load, content).equals(whole, check_metadata=True)


def test_a_late_mistake_is_found_in_its_row(load, in_batches):
    with pytest.raises(InputError, match=f"column 'x': some cells, one of them in data row {LATE + 1}, do not hold a"):
        in_batches(load, lines("{n}", "marker"))
    with pytest.raises(InputError, match="day or the month first"):
        in_batches(load, lines("{d:02}/01/2024", "01/02/2024"))
    with pytest.raises(InputError, match="not text in"):
        in_batches(load, lines("é", "marker").encode().replace(b"marker", b"\xe9"))


def test_json_lines_may_bring_late_keys_and_types(load, in_batches):
    records = [{"a": n % 9, "b": n} if n != LATE else {"c": True, "a": "one", "b": 0.5} for n in range(N)]
    content = "\n".join(map(json.dumps, records))
    whole = load(content, ".jsonl")
    assert whole.schema.types == [pa.large_string(), pa.float64(), pa.bool_()]
    assert in_batches(load, content, ".jsonl").equals(whole)


def test_a_late_cell_in_a_database_decides_too(sqlite_file, duckdb_file, in_batches):
    numbers = f"WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {N})"
    sqlite_file.run(
        f"CREATE TABLE t (ok BOOLEAN, price DECIMAL(6, 1)); {numbers} "
        f"INSERT INTO t SELECT iif(n = {LATE}, 2, n % 2), iif(n = {LATE}, 0.25, n) FROM s"
    )
    duckdb_file.run(f"CREATE TABLE t AS {numbers} SELECT if(n = {LATE}, 'infinity', '2024-01-01')::date AS day FROM s")
    assert in_batches(sources.read, sqlite_file.url).tables["t"].rows.schema.types == [pa.int64(), pa.float64()]
    for database in (sqlite_file, duckdb_file):
        assert in_batches(sources.read, database.url) == sources.read(database.url)


def test_views_of_text_are_read_as_text(tmp_path):
    view = pa.string_view()
    rows = pa.table({"a": pa.array(["x", "y"], view), "b": pa.array([{"c": "x"}, None], pa.struct({"c": view}))})
    pq.write_table(rows, tmp_path / "t.parquet")
    assert sources.read(str(tmp_path)).tables["t"].rows.take([1, 0]).to_pylist() == rows.to_pylist()[::-1]


def test_a_workbook_past_the_limit_is_refused_unread(load, monkeypatch):
    monkeypatch.setattr(excel, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match=r"over 1 MiB.*Save it as CSV"):
        load(bytes(2**20 + 1), ".xlsx")
