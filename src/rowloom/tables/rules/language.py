"""Rules as data, and their text. A rule is parsed into these classes and never run as code."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rowloom.errors import InputError
from rowloom.tables.storage import stored

MAX_LENGTH = 2000
MAX_NAMES = 100
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

_WORD = r"[^\W\d]\w*"
_NAME = rf'"(?:[^"]|"")*"|`[^`]*`|{_WORD}(?: +\w+)*'
_TOKEN = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)|(?P<name>{_NAME})|[<>=!]=|<>|[-+*/(),.<>=]|\s+")
_SPELT = {"=": "==", "<>": "!="}
_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_SYMBOLS |= {ast.LtE: "<=", ast.Lt: "<", ast.GtE: ">=", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!="}
_EXAMPLES = '"paid <= billed", "gross == net + freight", "fixed(zone, depot)" or "null_together(loan, rate)"'


@stored("rule-ref")
@dataclass(frozen=True)
class Ref:
    """A column. Where `table` is empty, it is one of the rule's own table."""

    column: str | int
    table: str = ""

    def __str__(self) -> str:
        names = [self.table, str(self.column)] if self.table else [str(self.column)]
        return ".".join(name if re.fullmatch(_WORD, name) else '"' + name.replace('"', '""') + '"' for name in names)


@stored("rule-sum")
@dataclass(frozen=True)
class Sum:
    """The total of a column over a row's children in another table."""

    ref: Ref

    def __str__(self) -> str:
        return f"sum({self.ref})"


@stored("rule-operation")
@dataclass(frozen=True)
class Operation:
    symbol: str
    left: "Expression"
    right: "Expression"

    def __str__(self) -> str:
        rank = _rank(self)
        left, right = _text(self.left), _text(self.right)
        left = f"({left})" if _rank(self.left) < rank else left
        return f"{left} {self.symbol} " + (f"({right})" if _rank(self.right) <= rank else right)


Expression = Ref | Sum | Operation | float


@stored("rule-comparison")
@dataclass(frozen=True)
class Comparison:
    """`symbol` is <=, <, == or !=. Like a CHECK in SQL, it says nothing of a row in which a column of it is null."""

    left: Expression
    symbol: str
    right: Expression

    def __str__(self) -> str:
        return f"{_text(self.left)} {self.symbol} {_text(self.right)}"

    @property
    def refs(self) -> tuple[Ref, ...]:
        return (*refs_in(self.left), *refs_in(self.right))

    def renamed(self, rename: Callable[[Ref], Ref]) -> Self:
        return replace(self, left=_renamed(self.left, rename), right=_renamed(self.right, rename))


@dataclass(frozen=True)
class _Group:
    refs: tuple[Ref, ...]

    def __str__(self) -> str:
        function = next(name for name, kind in _GROUPS.items() if isinstance(self, kind))
        return f"{function}({', '.join(map(str, self.refs))})"

    def renamed(self, rename: Callable[[Ref], Ref]) -> Self:
        return replace(self, refs=tuple(map(rename, self.refs)))


@stored("rule-fixed")
class Fixed(_Group):
    """The columns take only combinations of values that the source has."""


@stored("rule-null-together")
class NullTogether(_Group):
    """In each row, either all the columns are null or none is."""


@stored("rule-parts")
class Parts(_Group):
    """The columns after the first spell parts of its date or time."""


Rule = Comparison | Fixed | NullTogether | Parts
_GROUPS: dict[str, type[Fixed | NullTogether | Parts]] = {
    "fixed": Fixed,
    "null_together": NullTogether,
    "calendar": Parts,
}


def parse(text: str) -> tuple[Rule, ...]:
    """A chain such as `a <= b <= c` is a rule for each link."""
    if not isinstance(text, str):
        raise InputError(f"A rule is text, such as {_EXAMPLES}.")
    tokens = list(_TOKEN.finditer(text[:MAX_LENGTH]))
    # Python's parser is given operators, numbers and stand-ins for the names, so any name may be a column's.
    names = {f"_{token.start()}": _unquoted(token[0]) for token in tokens if token["name"]}
    if len(text) > MAX_LENGTH or len(names) > MAX_NAMES:
        raise InputError(f"The rule {text[:40]!r}… is over {MAX_LENGTH:,} characters or {MAX_NAMES} names long.")
    words = [f"_{token.start()}" if token["name"] else _SPELT.get(token[0], token[0].strip()) for token in tokens]
    try:
        if sum(len(token[0]) for token in tokens) < len(text):
            raise SyntaxError
        return tuple(_rules(ast.parse(" ".join(words).strip(), mode="eval").body, names))
    except (SyntaxError, KeyError, OverflowError, RecursionError):
        raise InputError(
            f"The rule {text!r} cannot be read. Write it like {_EXAMPLES}, "
            "with double quotes around any name that has more than letters, digits, spaces and _."
        ) from None


def evaluate(expression: Expression, value: Callable[[Ref | Sum], Any]) -> Any:
    """`value` gives that of a column or a sum."""
    if isinstance(expression, Operation):
        return _OPERATIONS[expression.symbol](evaluate(expression.left, value), evaluate(expression.right, value))
    # NumPy's floats divide by zero as its arrays do.
    return value(expression) if isinstance(expression, Ref | Sum) else np.float64(expression)


def isolate(ref: Ref, left: Expression, right: Expression) -> Expression:
    """What `ref` equals if the two sides are equal. It must occur in them exactly once."""
    if ref in refs_in(right):
        left, right = right, left
    while isinstance(left, Operation):
        symbol, first, second = left.symbol, left.left, left.right
        inverse = {"+": "-", "-": "+", "*": "/", "/": "*"}[symbol]
        if ref in refs_in(first):
            left, right = first, Operation(inverse, right, second)
        else:
            left, right = (
                second,
                Operation(inverse, right, first) if symbol in "+*" else Operation(symbol, first, right),
            )
    return right


def leaves(expression: Expression) -> Iterator[Ref | Sum | float]:
    if isinstance(expression, Operation):
        yield from leaves(expression.left)
        yield from leaves(expression.right)
    else:
        yield expression


def refs_in(expression: Expression) -> list[Ref]:
    return [leaf.ref if isinstance(leaf, Sum) else leaf for leaf in leaves(expression) if isinstance(leaf, Ref | Sum)]


def _rules(node: ast.expr, names: Mapping[str, str]) -> Iterator[Rule]:
    match node:
        case ast.Call(ast.Name(function), [_, _, *_] as arguments, []):
            refs = tuple(_ref(argument, names) for argument in arguments)
            yield _GROUPS[names[function].lower()](refs)
        case ast.Compare(first, operators, others):
            sides = [_expression(side, names) for side in (first, *others)]
            for left, relation, right in zip(sides, operators, sides[1:], strict=False):
                symbol = _SYMBOLS[type(relation)]
                yield Comparison(right, "<" + symbol[1:], left) if ">" in symbol else Comparison(left, symbol, right)
        case _:
            raise SyntaxError


def _expression(node: ast.expr, names: Mapping[str, str]) -> Expression:
    match node:
        case ast.Constant(int() | float() as number) if math.isfinite(number):
            return float(number)
        case ast.UnaryOp(ast.USub(), operand):
            inner = _expression(operand, names)
            return -inner if isinstance(inner, float) else Operation("*", -1.0, inner)
        case ast.BinOp(left, symbol, right):
            return Operation(_SYMBOLS[type(symbol)], _expression(left, names), _expression(right, names))
        case ast.Call(ast.Name(function), [argument], []) if names[function].lower() == "sum":
            return Sum(_ref(argument, names))
    return _ref(node, names)


def _ref(node: ast.expr, names: Mapping[str, str]) -> Ref:
    match node:
        case ast.Name(column):
            return Ref(names[column])
        case ast.Attribute(ast.Name(table), column):
            return Ref(names[column], names[table])
    raise SyntaxError


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name[0] == '"' else name.strip("`")


def _renamed(expression: Expression, rename: Callable[[Ref], Ref]) -> Expression:
    if isinstance(expression, Operation):
        return Operation(expression.symbol, _renamed(expression.left, rename), _renamed(expression.right, rename))
    if isinstance(expression, Sum):
        return Sum(rename(expression.ref))
    return rename(expression) if isinstance(expression, Ref) else expression


def _rank(expression: Expression) -> int:
    return 2 if not isinstance(expression, Operation) else int(expression.symbol in "*/")


def _text(expression: Expression) -> str:
    return str(expression).removesuffix(".0") if isinstance(expression, float) else str(expression)
