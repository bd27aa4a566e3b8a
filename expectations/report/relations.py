"""All that a report says of a group of related tables, as plain data: a diagram, its keys, and its rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rowloom.expectations.report.diagram import diagram
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge
from rowloom.tables.related.keys import ORPHAN, repeats
from rowloom.tables.schema import CROWD


def describe(
    name: str, real: Database, scores: Mapping[Edge, Mapping[str, float]], rules: Mapping[str, np.ndarray | None]
) -> dict[str, Any]:
    """`rules` has the source rows that break each declared rule, and None for one that was found."""
    graph = real.graph
    keys = [
        {
            "key": str(edge),
            "parent": edge.key.parent,
            "orphans": count(real.targets(edge) == ORPHAN),
            "scores": dict(scores.get(edge, {})),
        }
        for edge in graph.edges
    ]
    repeated = {f"{table}.{'+'.join(map(str, key))}": repeats(real.frames[table], key) for table, key in graph.unique}
    return {
        "name": name,
        "diagram": diagram(graph),
        "keys": keys,
        "repeated": {key: count(rows) for key, rows in repeated.items() if rows.any()},
        "rules": {rule: None if rows is None else count(rows) for rule, rows in rules.items()},
    }


def count(rows: np.ndarray) -> str:
    return f"under {CROWD}" if 0 < rows.sum() < CROWD else f"{rows.sum():,}"
