"""Reading rules, and writing them again."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.errors import InputError
from rowloom.tables.inference import infer_schema
from rowloom.tables.rules.language import Comparison, Fixed, NullTogether, Operation, Ref, evaluate, isolate, parse

refs = st.builds(Ref, st.text(max_size=6), st.sampled_from(["", "", "order lines"]))
expressions = st.recursive(
    refs | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.builds(Operation, st.sampled_from("+-*/"), inner, inner),
    max_leaves=6,
)
groups = st.lists(refs, min_size=2, max_size=3).map(tuple)
rules = st.one_of(
    st.builds(Comparison, expressions, st.sampled_from(["<=", "<", "==", "!="]), expressions),
    st.builds(Fixed, groups),
    st.builds(NullTogether, groups),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(rules)
def test_any_rule_reads_back_from_its_text(rule):
    assert parse(str(rule)) == (rule,)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("a >= b > c", ["b <= a", "c < b"]),
        (" Order Date<=Ship Date ", ['"Order Date" <= "Ship Date"']),
        ("total = qty*unit*(1-`% off`)", ['total == qty * unit * (1 - "% off")']),
        ("from <> class", ["from != class"]),
        ("net == SUM(lines.amount) - 2.5e1", ["net == sum(lines.amount) - 25"]),
        ("-a < Größe", ["-1 * a < Größe"]),
    ],
)
def test_rules_as_people_type_them(text, read):
    assert list(map(str, parse(text))) == read


@pytest.mark.parametrize(
    "text",
    [
        *["", "a", "a <=", "a ** 2 < b", "a[0] < 1", "fixed(a)", "fixed(a, 1)", "max(a, b) < c", "a.b.c < 1", '"a < b'],
        *["__import__('os').system('true') < 1", "(a < b) < c", "a < 1e999", "a < " + "9" * 400, "a < b; c", 7],
        *["(" * 900 + "a" + ")" * 900 + " < b", "-" * 1900 + "a < b", "a + " * 5000 + "a < b", "1+" * 990 + "1 < b"],
    ],
    ids=lambda text: str(text)[:30],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="rule"):
        parse(text)


@pytest.mark.parametrize("name", "abcde")
def test_each_column_of_an_identity_can_be_isolated(name):
    (rule,), values = parse("a == (b - c) / d * e"), {"a": 9, "b": 7, "c": 1, "d": 2, "e": 3}
    assert evaluate(isolate(Ref(name), rule.left, rule.right), lambda ref: values[ref.column]) == values[name]


ORDERS = pd.DataFrame({"net.total": [1.5], 3: [2], "payer_id": [1], "payee_id": [2], "zone": ["north"]})


def test_rules_across_tables_are_handed_back():
    outer = ['"net.total" == sum(lines.amount)', 'shops.opened <= "3"', "payer_id != payee_id"]
    schema = infer_schema(ORDERS, "orders", rules=['net.total < orders."3"', *outer])
    assert schema.rules == (Comparison(Ref("net.total"), "<", Ref(3)),)
    assert list(map(str, schema.outer_rules)) == outer


@pytest.mark.parametrize(
    ("rule", "message"),
    [("net < 1", "no column 'net'"), ("zone < 1", "holds labels"), ("payer_id < 9", "made anew"), ("1 < 2", "no col")],
)
def test_a_rule_must_suit_its_columns(rule, message):
    with pytest.raises(InputError, match=f"Table 'orders', rule '{rule}'.*{message}"):
        infer_schema(ORDERS, "orders", rules=[rule])
