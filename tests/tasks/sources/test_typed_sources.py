"""Parquet, SQLite and folders. All rows are made up."""

import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowloom.errors import InputError
from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import person_ids
from rowloom.tasks import sources
from rowloom.tasks.locations import locate
from rowloom.tasks.sources import Reference, sqlite
from rowloom.tasks.sources.catalog import Exclusions


def database(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return str(path)


def rows_of(path, **options):
    (table,) = sources.read(str(path), **options).tables.values()
    return table.rows


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        (pa.array([b"\xff" * 16, None], pa.uuid()), "ffffffff-ffff-ffff-ffff-ffffffffffff"),
        (pa.array([b"\xff\x00", None]), "\\xff00"),
        (pa.array([[1], None]), "[1]"),
        (pa.array(["{}", None], pa.json_()), "{}"),
        (pa.array([90, None], pa.duration("s")), "0 days 90 seconds 0 microseconds"),
        (pa.array([Decimal("-1.10"), None]), "-1.10"),
    ],
)
def test_a_csv_file_takes_the_types_of_databases(copy_of, cells, text):
    assert copy_of(pa.table({"n": [1, 2], "cell": cells})) == ["n,cell", f"1,{text}", "2,"]


def test_every_type_comes_back_from_a_codec(tmp_path):
    learnt = {
        "batch": pa.array([2**53 + 1, 2**53 + 3, None]),
        "floor": pa.array([1, 2, None], pa.uint8()),
        "flag": [True, False, None],
        "mass": pa.array([0.5, 1.5, None], pa.float32()),
        "price": pa.array([Decimal("1.10"), Decimal("2.25"), None], pa.decimal128(12, 2)),
        "valid_to": [dt.date(9999, 12, 31), dt.date(1601, 1, 1), None],
        "seen": pa.array([0, 10**12, None], pa.timestamp("ms", "Europe/Lisbon")),
        "opens": pa.array([0, 60_000, None], pa.time32("ms")),
        "wait": pa.array([1, 2, None], pa.duration("ns")),
        "tier": pa.DictionaryArray.from_arrays(pa.array([1, 0, None], pa.int8()), ["low", "high"], ordered=True),
        "label": ["NA", "", None],
        "day": ["2024-01-31", "2024-02-01", None],
        "never": pa.nulls(3, pa.date32()),
        "nothing": pa.nulls(3),
    }
    replaced = {
        "tags": [["marker"], [], None],
        "point": [{"x": "marker"}, {"x": None}, None],
        "pairs": pa.array([[("marker", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "blob": [b"marker", b"", None],
        "token": pa.array([b"marker" + bytes(10), bytes(16), None], pa.uuid()),
        "doc": pa.array(['{"a": "marker"}', "{}", None], pa.json_()),
        "mail": pa.array(["marker@example.org", "b@example.org", None]).dictionary_encode(),
    }
    real = pa.concat_tables([pa.table(learnt | replaced)] * 20)
    pq.write_table(real, tmp_path / "t.parquet")
    rows = rows_of(tmp_path / "t.parquet")
    frame = sources.to_frame(rows)
    assert frame["day"][0] == dt.date(2024, 1, 31)
    schema = infer_schema(frame)
    codec = TableCodec.fit(frame, schema, person_ids(frame, schema))
    pq.write_table(sources.to_arrow(codec.decode(codec.encode_features(frame)), rows.schema), tmp_path / "out.parquet")
    out = pq.read_table(tmp_path / "out.parquet")
    assert out.schema.equals(pq.read_schema(tmp_path / "t.parquet"))
    assert out.select(list(learnt)).to_pydict() == real.select(list(learnt)).to_pydict()
    assert [out[name].null_count for name in replaced] == [20] * len(replaced)
    assert "marker" not in str(out.to_pydict())


def test_pandas_dtypes_survive_and_its_index_notes_and_unused_levels_do_not(tmp_path):
    tier = pd.Categorical(["low", "high"], ["low", "marker", "high"], ordered=True)
    frame = pd.DataFrame(
        {"visits": pd.array([1, 2], "Int64"), "tier": tier, "3": pd.array([True, None])}, ["marker", "b"]
    )
    frame.attrs["note"] = "marker"
    frame.to_parquet(tmp_path / "t.parquet")
    rows = rows_of(tmp_path / "t.parquet")
    sample = sources.to_frame(rows).assign(tier=tier.remove_unused_categories())
    pq.write_table(sources.to_arrow(sample, rows.schema), tmp_path / "out.parquet", compression="none")
    out = pd.read_parquet(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(out, frame.assign(tier=tier.remove_unused_categories()).reset_index(drop=True))
    assert b"marker" not in (tmp_path / "out.parquet").read_bytes()
    assert not out.attrs


def test_a_named_index_is_a_column_since_it_may_be_the_person(tmp_path):
    pd.DataFrame({"x": [1, 2]}, pd.Index([7, 7], name="customer_id")).to_parquet(tmp_path / "t.parquet")
    assert sources.to_frame(rows_of(tmp_path / "t.parquet")).to_dict("list") == {"x": [1, 2], "customer_id": [7, 7]}


def test_integers_with_a_format_are_learnt_as_dates_and_come_back_as_integers(tmp_path):
    pq.write_table(pa.table({"joined": pa.array([20240131, None], pa.int32())}), tmp_path / "t.parquet")
    rows = rows_of(tmp_path / "t.parquet", formats={"t": {"joined": "%Y%m%d"}})
    frame = sources.to_frame(rows)
    assert frame["joined"][0] == dt.date(2024, 1, 31)
    assert sources.to_arrow(frame, rows.schema).equals(pq.read_table(tmp_path / "t.parquet"))


def test_a_folder_holds_files_and_folders_of_parts(tmp_path):
    pq.write_to_dataset(
        pa.table({"x": [1, 2], "shop": ["007", "010"], "year": [2024, 2025]}), tmp_path / "sales", ["shop", "year"]
    )
    (tmp_path / "sales" / "_SUCCESS").touch()
    pq.write_table(pa.table({"x": [3]}), tmp_path / "stock.parquet")
    (tmp_path / "towns.CSV").write_text("town\nKiel\n")
    (tmp_path / "broken.csv").touch()
    (tmp_path / "README.txt").write_text("Made up.")
    source = sources.read(str(tmp_path), exclude=["broken"])
    assert (list(source.tables), source.excluded, source.skipped) == (
        ["sales", "stock", "towns"],
        ("broken",),
        ("README.txt",),
    )
    assert source.tables["sales"].rows.to_pydict() == {"x": [1, 2], "shop": ["007", "010"], "year": [2024, 2025]}
    assert rows_of(tmp_path / "sales").equals(source.tables["sales"].rows)
    with pytest.raises(InputError, match=r"no table or column 'stock\.y'"):
        sources.read(str(tmp_path), exclude=["broken", "stock.y"])
    (tmp_path / "stock.csv").write_text("x\n1\n")
    with pytest.raises(InputError, match="two tables named 'stock'"):
        sources.read(str(tmp_path), exclude=["broken"])


def test_parts_that_differ_or_are_cut_short_are_refused(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "part-0.parquet")
    pq.write_table(pa.table({"y": [1]}), tmp_path / "part-1.parquet")
    with pytest.raises(InputError, match="same columns"):
        sources.read(str(tmp_path))
    (tmp_path / "part-1.parquet").write_bytes((tmp_path / "part-0.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match=r"part-1\.parquet is not a whole Parquet file"):
        sources.read(str(tmp_path))


def test_sqlite_gives_declared_types_where_the_cells_fit(tmp_path):
    path = database(
        tmp_path / "a b?.db",
        """
        CREATE TABLE "order" (
            "a""b" INTEGER, day DATE, at DATETIME, ok BOOLEAN, price DECIMAL(6, 2), finer NUMERIC(6, 1),
            gap REAL, mixed, code TEXT, never DATE, data BLOB
        );
        CREATE INDEX backwards ON "order" (price DESC);
        INSERT INTO "order" VALUES
            (9007199254740993, '2024-01-31', '2024-01-31 09:30:00', 1, 0.1 + 0.2, 0.25, '', 1, '007', NULL, x'00'),
            (NULL, NULL, '2024-02-01', 0, 7, 1, 1.5, 'one', '12', NULL, 'text');
        """,
    )
    rows = rows_of(path)
    assert rows.to_pydict() == {
        'a"b': [2**53 + 1, None],
        "day": [dt.date(2024, 1, 31), None],
        "at": [dt.datetime(2024, 1, 31, 9, 30), dt.datetime(2024, 2, 1)],
        "ok": [True, False],
        "price": [Decimal("0.30"), Decimal("7.00")],
        "finer": [0.25, 1.0],
        "gap": [None, 1.5],
        "mixed": ["1", "one"],
        "code": ["007", "12"],
        "never": [None, None],
        "data": [b"\0", b"text"],
    }
    assert [rows[name].type for name in ("ok", "price", "never")] == [pa.bool_(), pa.decimal128(6, 2), pa.date32()]
    assert rows_of(locate("sqlite:///a b%3F.db", tmp_path)).equals(rows)


def test_sqlite_gives_declared_keys(tmp_path):
    path = database(
        tmp_path / "t.sqlite",
        """
        CREATE TABLE Bills (n INT, shop TEXT, PRIMARY KEY (shop, n));
        CREATE TABLE lines (id INTEGER PRIMARY KEY AUTOINCREMENT, s, n, FOREIGN KEY (s, n) REFERENCES bills);
        CREATE VIEW recent AS SELECT * FROM lines;
        INSERT INTO bills VALUES (1, 'a');
        INSERT INTO lines VALUES (1, 'a', 1);
        """,
    )
    source = sources.read(path)
    assert {name: table.key for name, table in source.tables.items()} == {"Bills": ("shop", "n"), "lines": ("id",)}
    assert source.tables["lines"].references == (Reference(("s", "n"), "Bills", ("shop", "n")),)
    assert source.skipped == ("view recent",)
    assert sources.read(path, exclude=["lines.s"]).tables["lines"].references == ()


def test_sqlite_tables_are_of_one_moment(tmp_path):
    path = database(
        tmp_path / "t.db", "PRAGMA journal_mode = WAL; CREATE TABLE a AS SELECT 1 x; CREATE TABLE b AS SELECT 1 x"
    )
    sizes = []
    with sqlite.opened(Path(path)) as catalog:
        for _, load in catalog.entries(path, sources.Choice(), Exclusions()):
            sizes.append(len(load().parts))
            database(path, "INSERT INTO b VALUES (2)")
    assert sizes == [1, 1]


def test_sqlite_text_that_is_not_utf8_is_not_quoted(tmp_path):
    path = database(tmp_path / "t.db", "CREATE TABLE a AS SELECT CAST('marker' || x'ff' AS TEXT) x")
    with pytest.raises(InputError, match="not valid UTF-8") as caught:
        sources.read(path)
    assert "marker" not in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nosuchdb://ann:marker@/shop", "Nothing here reads nosuchdb://"),
        ("sqlite://ann:marker@/shop", "after a third slash"),
        ("host=localhost password=marker", "database address"),
        ("sqlite:///missing.db", "does not exist"),
        ("missing.csv", "does not exist"),
        ("notes.docx", "no type of file"),
        (".", "no table to read"),
    ],
)
def test_other_sources_are_refused_without_their_password(tmp_path, monkeypatch, source, message):
    monkeypatch.chdir(tmp_path)
    Path("notes.docx").write_text("Made up.")
    with pytest.raises(InputError, match=message) as caught:
        sources.read(source)
    assert "marker" not in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.docx"]
