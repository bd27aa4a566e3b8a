"""CHECK constraints: finding them, reading them, and saying them in another dialect."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import accumulate

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from rowloom.tasks.databases.definitions import Definition

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}


def declared_in(create_table: str, dialect: str) -> Iterator[str]:
    tokens = sqlglot.tokenize(create_table, _DIALECTS.get(dialect, dialect))
    words = [create_table[token.start : token.end + 1].upper() for token in tokens]
    depths = list(accumulate((word == "(") - (word == ")") for word in words))
    for at in range(len(words)):
        if words[at : at + 2] == ["CHECK", "("]:
            yield create_table[tokens[at + 2].start : tokens[depths.index(depths[at], at + 1) - 1].end + 1]


def columns_of(check: str, dialect: str) -> list[str]:
    tree = _parsed(check, dialect)
    return list(dict.fromkeys(column.name for column in tree.find_all(exp.Column))) if tree else []


def enumerated(definition: Definition) -> set[str]:
    """The columns that may hold nothing but listed labels."""
    trees = filter(None, (_parsed(check, definition.dialect) for check in definition.checks))
    tests = [test for tree in trees for test in tree.find_all(exp.In) if _is_must(test, tree)]
    named = {test.this.unnest().name.casefold() for test in tests}
    return {name for name, column in definition.columns.items() if column.labels or name.casefold() in named}


def translated(check: str, dialect: str, target: str, columns: Collection[str]) -> str | None:
    """None if the check calls a function that may mean something else in `target`, or cannot be read."""
    if dialect == target:
        return check
    tree = _parsed(check, dialect)
    if tree is None or tree.find(exp.Anonymous, exp.Query):
        return None
    spelt = {name.casefold(): name for name in columns}
    for column in list(tree.find_all(exp.Column)):
        # In SQLite, a quoted word that names no column is text.
        name = column.name if column.name in columns else spelt.get(column.name.casefold())
        column.replace(exp.column(name) if name else exp.Literal.string(column.name))
    with suppress(SqlglotError):
        strict = sqlglot.ErrorLevel.RAISE
        return tree.sql(_DIALECTS.get(target, target), identify=True, comments=False, unsupported_level=strict)
    return None


def _parsed(check: str, dialect: str) -> exp.Expr | None:
    try:
        return _plain(sqlglot.parse_one(check, _DIALECTS.get(dialect, dialect), into=exp.Condition))
    except (SqlglotError, ValueError):
        return None


def _plain(tree: exp.Expr) -> exp.Expr:
    """Undo what servers add to a check as they store it: casts, character sets, and arrays in place of IN."""
    tree = exp.paren(tree, copy=False)
    for node in reversed(list(tree.walk())):
        if isinstance(node, exp.Introducer):
            node.replace(node.expression)
        elif isinstance(node, exp.Cast):
            if isinstance(node.this.unnest(), exp.Literal) or node.to.is_type(*exp.DataType.TEXT_TYPES, "array"):
                node.replace(node.this)
        elif isinstance(node, exp.EQ | exp.NEQ) and (items := node.expression.find(exp.Array)):
            test = exp.In(this=node.this, expressions=items.expressions)
            node.replace(test if isinstance(node, exp.EQ) else exp.not_(test))
    return tree.unnest()


def _is_must(test: exp.In, check: exp.Expr) -> bool:
    is_about_others = len({column.name for column in check.find_all(exp.Column)}) > 1
    escapes = (exp.Not, exp.Or, exp.Case, exp.EQ) if is_about_others else (exp.Not,)
    return isinstance(test.this.unnest(), exp.Column) and not test.find_ancestor(*escapes)
