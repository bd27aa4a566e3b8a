"""CSV, Excel and JSON Lines files as people save them. All rows are made up."""

import csv
import datetime as dt
import io
import unicodedata

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from rowloom.errors import InputError
from rowloom.tasks import sources
from rowloom.tasks.sources.tables import MAX_CELL_BYTES, MAX_COLUMNS

TOWNS = ["Köln", "O'Fallon", "Paris, TX"]
CLEAN = [
    {"n": i, "town": TOWNS[i % 3], "day": dt.date(2024, 1, i), "paid": i * 250.25 - 1000, "ok": i % 2 == 0}
    for i in range(1, 31)
]
HEADER = list(CLEAN[0])
quick = settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
    report_multiple_bugs=False,
)


def saved(rows=None, *, day="%Y-%m-%d", number=str, **dialect):
    if rows is None:
        rows = [HEADER, *([r["n"], r["town"], f"{r['day']:{day}}", number(r["paid"]), r["ok"]] for r in CLEAN)]
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def one_column(cells):
    return saved([["x", "y"], *([cell, "y" + "ab"[i % 2]] for i, cell in enumerate(cells))])


SAVED = {
    "clean": saved(),
    "windows": saved(lineterminator="\r\n").encode("cp1252"),
    "byte order mark": saved().encode("utf-8-sig"),
    "utf-16 with tabs": saved(delimiter="\t").encode("utf-16"),
    "old mac": saved(lineterminator="\r"),
    "separate accents": unicodedata.normalize("NFD", saved()),
    "no-break spaces": saved().replace(" ", "\xa0"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "bars": saved(delimiter="|"),
    "spaces": saved(delimiter="|").replace("|", " | "),
    "german": saved(delimiter=";", day="%d.%m.%Y", number=lambda x: f"{x:_}".replace(".", ",").replace("_", ".")),
    "french": saved(delimiter=";", day="%d/%m/%Y", number=lambda x: f"{x:_}".replace(".", ",").replace("_", "\xa0")),
    "american": saved(day="%m/%d/%y", number=lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}"),
    "month names": saved(day="%B %d, %Y"),
    "title": "Sales by town\n\n" + saved(),
    "padded title": "Sales by town,,,,\nExported:,today,,,\n,,,,\n" + saved(),
    "group names": "where,where,when,money,money\n" + saved(),
    "empty rows": saved().replace("\n5,", "\n\n,,,,\n  \n5,") + "\n\n",
    "rule": saved().replace("\n1,", "\n--,----,---,----,--\n1,"),
    "trailing separator": saved().replace("\n", ",\n"),
    "total": saved() + "Total,,,86366.25,\n",
    "notes": saved() + "\nSource: made up\n",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them_read_as_the_clean_one(load, content):
    assert load(content).to_pylist() == CLEAN


def test_codes_and_null_words_stay_labels_also_in_the_copy(load, copy_of):
    lines = ["branch,region,cover", "0042,NA,None", "0107,EU,null", "9310,,Full"]
    rows = load("\n".join(lines))
    assert rows.to_pydict() == {
        "branch": ["0042", "0107", "9310"],
        "region": ["NA", "EU", None],
        "cover": ["None", "null", "Full"],
    }
    assert copy_of(rows) == lines


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["9007199254740993", "", "-1"], [2**53 + 1, None, -1]),
        (["1.50", "20.00"], [1.5, 20.0]),
        (["1e-9", "2.5"], [1e-9, 2.5]),
        (["1,234,567", "12"], [1234567, 12]),
        (["-€1.50", "€2.25"], [-1.5, 2.25]),
        (["5%", "12.5%"], [5, 12.5]),
        (["TRUE", "FALSE", ""], [True, False, None]),
        (["1/31/2024", "2/1/2024"], [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]),
        (["9999-12-31", "1601-01-01"], [dt.date(9999, 12, 31), dt.date(1601, 1, 1)]),
        (
            ["31-Jan-2024 12:05 AM", "01-Feb-2024 12:05 PM"],
            [dt.datetime(2024, 1, 31, 0, 5), dt.datetime(2024, 2, 1, 12, 5)],
        ),
        (["2024-01-31T09:30:00.250000Z"], [dt.datetime(2024, 1, 31, 9, 30, 0, 250_000, dt.UTC)]),
        (["2024-01-31 09:30:00-03:30"], [dt.datetime(2024, 1, 31, 13, tzinfo=dt.UTC)]),
        (["09:30", "23:59", ""], [dt.time(9, 30), dt.time(23, 59), None]),
    ],
)
def test_values_are_typed_and_spelt_again_as_they_were(load, copy_of, cells, values):
    rows = load(one_column(cells))
    assert rows["x"].to_pylist() == values
    assert copy_of(rows) == one_column(cells).splitlines()


@pytest.mark.parametrize(
    "cells",
    [
        ["12345678901234567890", "1"],
        ["1.2.10", "1.3.11"],
        ["1", "2", "3+"],
        ["36 months", "60 months"],
        ["2024-02-30"],
        ["10.100.200.150"],
    ],
)
def test_lookalikes_stay_text(load, cells):
    assert load(one_column(cells))["x"].to_pylist() == cells


def test_null_words_among_numbers_are_null(load):
    assert load(one_column(["1.5", "NA", " ", "#DIV/0!", "?"]))["x"].to_pylist() == [1.5, None, None, None, None]


@pytest.mark.parametrize(
    ("cells", "setting", "value"),
    [("01/02/2024", "%m/%d/%Y", dt.date(2024, 1, 2)), ("1.234", "1.234,5", 1234), ("1,234", "1.234,5", 1.234)],
)
def test_doubt_names_the_column_and_the_setting_that_ends_it(load, cells, setting, value):
    content = f"x;y\n{cells};a\n"
    with pytest.raises(InputError, match=rf"column 'x'.*format.*{setting}"):
        load(content)
    assert load(content, formats={"x": setting})["x"].to_pylist() == [value]


def test_a_neighbouring_column_ends_the_doubt(load):
    rows = load("a;b;c;d\n01/02/2024;31/01/2024;1.234;0,5\n")
    assert (rows["a"][0].as_py(), rows["c"][0].as_py()) == (dt.date(2024, 2, 1), 1234)


def test_dates_that_read_alike_either_way_settle_nothing(load):
    with pytest.raises(InputError, match="column 'b'"):
        load("a,b\n01/01/2024,01/02/2024\n")


def test_a_row_of_null_words_after_an_empty_row_is_no_header(load):
    assert load("a,b\n1,2\n\nNA,n/a\n3,4\n5,6\n")["a"].to_pylist() == [1, None, 3, 5]


def test_a_declared_format_is_read_and_written(load, copy_of):
    rows = load("x,y\n20240131,7\n", formats={"x": "%Y%m%d", "y": "text"})
    assert rows.to_pylist() == [{"x": dt.date(2024, 1, 31), "y": "7"}]
    assert copy_of(rows) == ["x,y", "20240131,7"]
    with pytest.raises(InputError, match="not a date pattern"):
        load("x,y\n20240131,7\n", formats={"x": "YYYYMMDD"})


def test_formulas_stay_text_and_negative_numbers_stay_numbers(load, copy_of):
    rows = load("=a,b\n=1+1,-5\n@SUM(A1),-0.5\n-2+3,1\n-,2\n+x,3\n")
    assert copy_of(rows) == ["'=a,b", "'=1+1,-5", "'@SUM(A1),-0.5", "'-2+3,1", "-,2", "'+x,3"]


@pytest.mark.parametrize("header", [",a,b", "country,2023,2024", "0,1,2", 'net.total,"a""b",3'])
def test_unusual_headers_are_headers(load, header):
    rows = load(header + "\n" + "".join(f"{i * 3},{i * 7},{i % 2}.5\n" for i in range(9)))
    assert rows.column_names == [name or "column_1" for name in next(csv.reader([header]))]
    assert len(rows) == 9


WORDS = [
    [a + b, b.title() + a.lower(), ["Köln", "Kiel"][len(a) % 2]]
    for a in ("Zorv", "Ymb", "Tav", "Osh")
    for b in ("ik", "rel", "rok")
]


@pytest.mark.parametrize(
    "first", [["Marker", "Quell", "Kiel"], ["Marker", "Quell", "Ulm"], ["Mark", "Green", "Ulm"], ["Marker"]]
)
def test_a_first_row_of_plain_words_is_not_taken_for_column_names(load, first):
    with pytest.raises(InputError, match="row 1 holds data") as caught:
        load(saved([first, *(row[: len(first)] for row in WORDS)]))
    assert "Mark" not in str(caught.value)


@pytest.mark.parametrize(
    "header", [["First", "Last", "Town"], ["Vorname", "Nachname", "Ort"], ["etunimi", "sukunimi", "kunta"], ["Name"]]
)
def test_a_header_above_plain_words_is_a_header(load, header):
    assert load(saved([header, *(row[: len(header)] for row in WORDS)])).column_names == header


BAD = {
    "is empty": "",
    "has no rows": "a,b\n",
    "row 32 has 2 cells.*truncated": saved() + "31,marker",
    "row 2 has 6 cells": saved().replace("O'Fallon", "marker,x", 1),
    "ends inside quotes": saved() + '31,"marker',
    "columns 1 and 3 are both named 'a'": "a,b,a\n1,marker,3\n",
    "row 1 holds data": saved().replace(",".join(HEADER), "0,marker,2024-01-01,5.5,True"),
    "row 1 holds data, not": "marker,AB-1234\nQuell,CD-5678\n",
    "row 1 holds data, not column": "marker,unknown\nquell,31\nzorvik,47\n",
    "row 2 holds units": "n,kg\n,marker\n" + "1,2\n" * 10,
    "'paid': 1 of 30 cells, the first in data row 4": saved().replace(",1.0,", ",marker 1,"),
    "'day': 1 of 30 cells": saved().replace("2024-01-09", "marker"),
    "more than 5,000 columns": ",".join(f"c{i}" for i in range(MAX_COLUMNS + 1)),
    "over 16 MiB": saved() + "marker" * (MAX_CELL_BYTES // 5),
    "not text": bytes(range(256)) * 3 + b"\x81",
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_get_a_message_without_their_cells(load, message):
    with pytest.raises(InputError, match=message) as caught:
        load(BAD[message])
    assert "marker" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_an_excluded_column_cannot_stop_the_read(load):
    assert "day" not in load(saved().replace("2024-01-09", "soon"), exclude=["t.day"]).column_names


@quick
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "n": st.none() | st.integers(-(2**63) + 1, 2**63 - 1),
                "x": st.floats(allow_nan=False).filter(lambda x: not x.is_integer()),
                "day": st.none() | st.dates(dt.date(1, 1, 1)),
                "at": st.datetimes(dt.datetime(1, 1, 1)),
                "text": st.text("ab,;'\"\n\té\\", max_size=6).map("<{}>".format),
            }
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_any_table_survives_reading_copying_and_reading_again(load, copy_of, tmp_path, records, delimiter):
    grid = [sorted(records[0]), *([cell for _, cell in sorted(record.items())] for record in records)]
    rows = load(saved(grid, delimiter=delimiter), formats={"x": "1,234.5"})
    assert rows.to_pylist() == records
    copy_of(rows)
    assert load((tmp_path / "copy.csv").read_bytes(), formats={"x": "1,234.5"}).to_pylist() == records


@quick
@given(st.text("01,;.:-/ \"'\n\rTa\0é", max_size=60), st.sampled_from([".csv", ".jsonl", ".xlsx", ".parquet", ".db"]))
def test_any_bytes_are_read_or_refused_clearly(load, content, suffix):
    try:
        rows = load("a,b\n" + content, suffix)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert sources.to_arrow(sources.to_frame(rows), rows.schema).equals(rows)


def test_a_workbook_is_its_data_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["These rows are made up."])
    sheet = book.create_sheet("Data")
    for row in [[], [None, None, "Sales"], [], [None, *HEADER, "code"], *([None, *r.values(), "007"] for r in CLEAN)]:
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    source = sources.read(str(tmp_path / "t.xlsx"))
    assert source.tables["t"].rows.to_pylist() == [row | {"code": "007"} for row in CLEAN]
    assert source.skipped == ("t.xlsx, sheet 'Sheet'",)
    book.copy_worksheet(sheet).title = "More"
    book.save(tmp_path / "t.xlsx")
    assert list(sources.read(str(tmp_path / "t.xlsx")).tables) == ["t_Data", "t_More"]


def test_json_lines_keep_their_types_and_hide_nested_keys(load):
    rows = load(
        '{"n": 1, "code": "007", "doc": {"k": 1}}\n\n{"x": 1.5, "n": null, "code": " Ko\u0308ln\xa0"}\n', ".jsonl"
    )
    assert rows.to_pydict() == {"n": [1, None], "code": ["007", "Köln"], "doc": ['{"k": 1}', None], "x": [None, 1.5]}
    assert rows.schema.field("n").type == pa.int64()
    with pytest.raises(InputError, match="line 2"):
        load('{"n": 1}\n{"n": ', ".jsonl")
