"""Which rows break the declared rules across tables, worked out afresh from the rows themselves."""

from functools import partial

import numpy as np
import pandas as pd

from rowloom.generators.related.ties import far_of, floats, total_of
from rowloom.tables.arrays import Floats
from rowloom.tables.related.database import Database
from rowloom.tables.related.keys import hashes
from rowloom.tables.related.moments import is_moment, seconds
from rowloom.tables.rules.language import Comparison, Ref, Sum, evaluate
from rowloom.tables.scales import DAY

ROUNDING = 0.005 + 1e-9
"""What a product or a quotient may lose when it is rounded to cents."""


def declared(database: Database) -> dict[str, np.ndarray]:
    """As with a CHECK in SQL, a row with a null breaks nothing."""
    rules = [(schema.name, rule) for schema in database.graph.schemas for rule in schema.outer_rules]
    return {f"{table}: {rule}": _broken(database, table, rule) for table, rule in rules if isinstance(rule, Comparison)}


def _broken(database: Database, table: str, rule: Comparison) -> np.ndarray:
    if isinstance(rule.left, Ref) and isinstance(rule.right, Ref) and rule.symbol in ("==", "!="):
        pair = pd.DataFrame({i: _column(database, table, ref) for i, ref in enumerate((rule.left, rule.right))})
        is_equal = hashes(pair, [0]) == hashes(pair, [1])
        return pair.notna().all(axis=1).to_numpy() & (is_equal != (rule.symbol == "=="))
    with np.errstate(all="ignore"):
        left, right = (evaluate(side, partial(_value, database, table)) for side in (rule.left, rule.right))
    slack = ROUNDING if {"*", "/"} & set(str(rule)) else 1e-9 * np.abs(left) + 1e-9
    gap = left - right
    return {"==": np.abs(gap) > slack, "!=": gap == 0, "<=": gap > slack, "<": gap >= 0}[rule.symbol]


def _column(database: Database, table: str, ref: Ref) -> pd.Series:
    return database.fetch(table, far_of(database, table, ref, "")) if ref.table else database.frames[table][ref.column]


def _value(database: Database, table: str, leaf: Ref | Sum) -> Floats:
    if isinstance(leaf, Sum):
        return total_of(database, table, "", leaf.ref, "").values(database)
    series = _column(database, table, leaf)
    if series.dtype.kind == "m":
        return series.dt.total_seconds().to_numpy() / DAY
    return seconds(series) / DAY if is_moment(series) else floats(series)
