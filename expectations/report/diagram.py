"""Related tables as boxes in rows, each below all that it points to, with an arrow for each key."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import Any

from rowloom.tables.related.graph import Edge, Graph

BOX, HEIGHT, LETTERS = 156, 28, 20
ROW, MARGIN, SPREAD = 76, 22, 14
SWEEPS = 5


@dataclass(eq=False)
class Node:
    """A table's box, or the place at which an arrow crosses a row."""

    row: int
    width: int = 0
    x: float = 0
    neighbours: list["Node"] = field(default_factory=list)

    @property
    def y(self) -> float:
        return ROW * self.row + MARGIN + HEIGHT / 2


def diagram(graph: Graph) -> dict[str, Any]:
    boxes = {name: Node(row, BOX) for name, row in _rows(graph).items()}
    routes = {edge: _route(boxes[edge.key.table], boxes[edge.key.parent]) for edge in graph.edges}
    nodes = list(dict.fromkeys([*boxes.values(), *(node for route in routes.values() for node in route)]))
    _place(nodes)
    labels = {name: name if len(name) <= LETTERS else f"{name[: LETTERS - 1]}…" for name in boxes}
    return {
        "width": round(max(node.x + node.width / 2 for node in nodes)) + 1,
        "height": round(max(node.y for node in nodes) + HEIGHT / 2) + 1,
        "box": (BOX, HEIGHT),
        "boxes": [
            {"name": labels[name], "x": round(box.x), "y": box.y, "is_public": name in graph.public}
            for name, box in boxes.items()
        ],
        "arrows": [{"path": _path(edge, routes), "is_owner": edge in graph.owners} for edge in graph.edges],
    }


def _rows(graph: Graph) -> dict[str, int]:
    """A table lies just above the highest of its children, so that most arrows are short."""
    rows: dict[str, int] = {}
    for schema in graph.schemas:
        rows[schema.name] = max((rows[edge.parent] + 1 for edge in graph.parents(schema.name)), default=0)
    for name in reversed(rows):
        children = (edge.child for edge in (*graph.owners, *graph.links) if edge.parent == name)
        rows[name] = min((rows[child] - 1 for child in children), default=rows[name])
    return rows


def _route(start: Node, end: Node) -> list[Node]:
    route = [start, *map(Node, range(start.row, end.row, 1 if start.row < end.row else -1)[1:]), end]
    for a, b in pairwise(route):
        a.neighbours.append(b)
        b.neighbours.append(a)
    return route


def _place(nodes: list[Node]) -> None:
    """Row by row, up and down in turns, each node moves as near to its neighbours as the others leave room for."""
    for sweep in range(SWEEPS):
        for level in sorted({node.row for node in nodes}, reverse=sweep % 2 == 0):
            done = level + (1 if sweep % 2 == 0 else -1)
            row = [node for node in nodes if node.row == level]
            wanted = {node: fmean([each.x for each in node.neighbours if each.row == done] or [node.x]) for node in row}
            row.sort(key=wanted.__getitem__)
            row[0].x = wanted[row[0]]
            for left, node in pairwise(row):
                node.x = max(wanted[node], left.x + (left.width + node.width) / 2 + MARGIN)
            shift = fmean(wanted[node] - node.x for node in row)
            for node in row:
                node.x += shift
    leftmost = min(node.x - node.width / 2 for node in nodes) - 1
    for node in nodes:
        node.x -= leftmost


def _path(edge: Edge, routes: dict[Edge, list[Node]]) -> str:
    """In SVG. An arrow between boxes of one row, or from a box to itself, is an arc above them."""
    route = routes[edge]
    start, end = route[0], route[-1]
    if start.row == end.row:
        y, rise = start.y - HEIGHT / 2, start.y - HEIGHT / 2 - MARGIN
        x, u = start.x + BOX / 2 - 3 * SPREAD, end.x + BOX / 2 - SPREAD
        return f"M{x:.0f} {y} C{x:.0f} {rise} {u:.0f} {rise} {u:.0f} {y}"

    def port(node: Node, towards: Node) -> float:
        """The arrows on one side of a box leave it side by side, in the order of where they go."""
        steps = ((e, step) for e, each in routes.items() for step in (each[:2], each[:-3:-1]) if step[0] is node)
        order = [e for e, step in sorted(steps, key=lambda pair: pair[1][1].x) if step[1].row == towards.row]
        return node.x + (order.index(edge) - (len(order) - 1) / 2) * min(SPREAD, BOX / len(order))

    xs = [port(start, route[1]), *(node.x for node in route[1:-1]), port(end, route[-2])]
    half, curves = HEIGHT / 2 if start.row < end.row else -HEIGHT / 2, []
    for (x, a), (u, b) in pairwise(zip(xs, route, strict=True)):
        middle = (a.y + b.y) / 2
        curves.append(f"{x:.0f} {a.y + half} C{x:.0f} {middle} {u:.0f} {middle} {u:.0f} {b.y - half}")
    return "M" + " L".join(curves)
