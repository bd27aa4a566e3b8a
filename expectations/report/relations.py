"""All that a report says of a group of related tables, as plain data: a diagram, its keys, and its rules."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge, Graph
from rowloom.tables.related.keys import ORPHAN, repeats
from rowloom.tables.schema import CROWD

BOX, ROW, LETTERS = 170, 70, 20


def describe(
    name: str, real: Database, scores: Mapping[Edge, Mapping[str, float]], rules: Mapping[str, np.ndarray | None]
) -> dict[str, Any]:
    """`rules` has the source rows that break each declared rule, and None for one that was found."""
    graph = real.graph
    keys = [
        {
            "key": str(edge),
            "parent": edge.key.parent,
            "role": "owner" if edge in graph.owners else "link",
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


def diagram(graph: Graph) -> dict[str, Any]:
    """A box for each table, below all that it points to, and a line for each key."""
    depths: dict[str, int] = {}
    for schema in graph.schemas:
        depths[schema.name] = max((depths[edge.parent] + 1 for edge in graph.parents(schema.name)), default=0)
    rows = [[name for name, depth in depths.items() if depth == level] for level in range(max(depths.values()) + 1)]
    width, places = BOX * max(map(len, rows)), dict[str, tuple[float, float]]()
    for level, names in enumerate(rows):
        names.sort(key=lambda name: np.mean([places[edge.parent][0] for edge in graph.parents(name)] or [0]))
        places |= {name: (width * (i + 0.5) / len(names), ROW * (level + 0.5)) for i, name in enumerate(names)}
    labels = {name: name if len(name) <= LETTERS else f"{name[: LETTERS - 1]}…" for name in places}
    return {
        "width": width,
        "height": ROW * len(rows),
        "boxes": [{"name": labels[n], "x": x, "y": y, "is_public": n in graph.public} for n, (x, y) in places.items()],
        "lines": [
            {"start": places[edge.child], "end": places[edge.parent], "is_owner": edge in graph.owners}
            for edge in graph.edges
        ],
    }
