"""Cells and checks as databases spell them."""

import datetime as dt

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.tasks.databases import checks
from rowloom.tasks.databases.cells import TEXT, as_text, from_text
from rowloom.tasks.databases.definitions import ColumnDefinition, Definition

CELLS = {
    pa.uuid(): st.uuids().map(lambda each: each.bytes),
    pa.large_binary(): st.binary(),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us", "Europe/Lisbon"): st.datetimes(timezones=st.just(dt.UTC)),
    pa.decimal128(38, 9): st.decimals(-(10**18), 10**18, places=9),
}


@pytest.mark.parametrize("held", CELLS, ids=str)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(data=st.data())
def test_cells_come_back_from_text(held, data):
    cells = pa.array(data.draw(st.lists(st.none() | CELLS[held], min_size=1)), held)[1:]
    texts = pa.chunked_array([as_text(cells, ColumnDefinition())], TEXT)
    assert from_text(texts, held, ColumnDefinition(), "")[0].combine_chunks().equals(cells)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.lists(st.timedeltas(dt.timedelta(-9_999), dt.timedelta(9_999)), min_size=1), st.booleans())
def test_intervals_come_back_from_postgres(postgres_server, intervals, has_months):
    cells, column = pa.array(intervals), ColumnDefinition(has_months=has_months)
    texts = as_text(cells, column).to_pylist()
    spelt, equal = zip(
        *postgres_server.run("SELECT a::text, a = b FROM unnest(%s::interval[], %s) AS t (a, b)", [texts, intervals]),
        strict=True,
    )
    assert all(equal)
    assert from_text(pa.chunked_array([spelt], TEXT), cells.type, column, "")[0].to_pylist() == intervals


@pytest.mark.parametrize(
    ("dialect", "check", "translation", "is_enumerated"),
    [
        ("postgresql", "((a)::text = ANY ((ARRAY['x'::character varying])::text[]))", """("a") IN ('x')""", True),
        ("postgresql", "(a <> ALL (ARRAY['x'::text]))", """NOT "a" IN ('x')""", False),
        ("postgresql", "(a <> 'it''s'::mood)", """"a" <> 'it''s'""", False),
        ("postgresql", "is_valid(a)", None, False),
        ("mysql", "`A` is null or `A` in (_utf8mb4'x\\'')", """"a" IS NULL OR "a" IN ('x''')""", True),
        ("mysql", "a in ('x') or b > 0", """"a" IN ('x') OR "b" > 0""", False),
        ("sqlite", 'A != "x"', 'A != "x"', False),
        ("unheard-of", "a > 0", None, False),
    ],
)
def test_checks_are_read_and_translated(dialect, check, translation, is_enumerated):
    assert checks.translated(check, dialect, "sqlite", ["a", "b"]) == translation
    assert checks.enumerated(Definition(dialect, {"a": ColumnDefinition()}, (check,))) == set("a" * is_enumerated)


def test_sqlites_text_in_double_quotes_stays_text():
    assert checks.translated('A != "x"', "sqlite", "postgresql", ["a"]) == """"a" <> 'x'"""


def test_checks_are_found_among_names_text_and_comments():
    made = """CREATE TABLE t ("check" TEXT DEFAULT 'CHECK (' check(length("check") > (1)), -- CHECK (no)
        b, CONSTRAINT c CHECK (b != ')')) WITHOUT ROWID"""
    assert list(checks.declared_in(made, "sqlite")) == ['length("check") > (1)', "b != ')'"]
