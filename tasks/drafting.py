"""A first configuration for a source: all that is inferred, as commented YAML. It holds names, and never a cell."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml

from rowloom.config import Config
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import headcount
from rowloom.tables.people import person_ids
from rowloom.tables.related.graph import Graph
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.rules.finding import EVIDENCE
from rowloom.tables.rules.language import Rule
from rowloom.tables.schema import Kind, Name, TableSchema
from rowloom.tasks import decisions, intake, relations, sources
from rowloom.tasks.capping import drawing, pushdown
from rowloom.tasks.locations import DESTINATION_PASSWORD, SOURCE_PASSWORD, locate, without_secrets

_LEARNT, _MADE = (", ".join(kind for kind in Kind if kind.is_learnt == is_learnt) for is_learnt in (True, False))
_OPENING = f"""\
# What rowloom found in the source. Check it, above all each table's person and kinds, then: rowloom run rowloom.yaml
#
# Kinds that are learnt: {_LEARNT}.
# Kinds that are made anew, and never copied: {_MADE}.
# A column may also take `sensitive: true`, `exclude: true` or a `format`.
"""


def draft(config: Config, folder: Path) -> tuple[str, list[str]]:
    """The file's text, and the tables that wait for a decision in it. Relative paths start at `folder`."""
    source = sources.stream(
        locate(config.source, folder),
        choice=sources.Choice.of(config),
        exclude=config.exclusions,
        thin=partial(pushdown.thinned, config, b"", lambda table: table),
    )
    tables = {table.name: table for table, _ in drawing.sampled(config, source.tables, b"")}
    lines = [
        _OPENING,
        _location("source", config.source, SOURCE_PASSWORD),
        _location("destination", config.destination, DESTINATION_PASSWORD),
        *(f"{key}: {_list(names)}" for key in ("schemas", "include", "exclude") if (names := getattr(config, key))),
        *["queries:"] * bool(config.queries),
        *(f"  {_scalar(name)}: {_scalar(query)}" for name, query in config.queries.items()),
        '# schedule: "0 2 * * *"  # when `rowloom serve` runs it: every night at 02:00 UTC',
        "# effort: normal  # quick, normal or best",
        "# scale: 1  # synthetic rows for each real one",
        "\ntables:",
    ]
    frames = {name: sources.to_frame(table.rows) for name, table in tables.items() if len(table.rows)}
    keys, schemas = relations.foreign_keys(config, frames, tables), {}
    for name, frame in frames.items():
        table = tables[name]
        limits = intake.limits(table.rows.schema, table.definition)
        schemas[name] = relations.infer(frame, name, keys, key=table.key or None, limits=limits, read_text=False)
    groups, questions = decisions.review(config, frames, schemas, keys, (), b"")
    graphs = {name: group.graph for group in groups for name in group.graph.private}
    lines[-1:-1] = _diagram([group.graph for group in groups])
    for name, frame in frames.items():
        schema, graph = schemas[name], graphs.get(name)
        owner = edge.parent if graph and (edge := graph.owner(name)) and edge.parent in frames else None
        key = graph.schema(name).key if graph else schema.key
        settings = [
            *_keys(replace(schema, key=key if set(key) <= set(frame) else ()), owner),
            *_references(name, keys),
            *_columns(schema),
        ]
        if question := questions.get(name):
            settings[:0] = [f"# DECIDE: this table {question.reason}", f"# {question.setting}: true"]
        people = person_ids(frame, schema)
        settings += _rules(TableCodec.fit(frame, schema, people).rules.found if headcount(people) >= EVIDENCE else ())
        lines += [f"  {_scalar(name)}:", *(f"    {line}" for line in settings), ""]
    return "\n".join(lines), list(questions)


def _diagram(graphs: Sequence[Graph]) -> list[str]:
    def tree(graph: Graph, table: str, depth: int) -> Iterator[str]:
        others = [_scalar(edge.parent) for edge in (*graph.links, *graph.late) if edge.child == table]
        branch = "   " * (depth - 1) + "└─ " * bool(depth)
        yield f"#   {branch}{_scalar(table)}{'  → ' * bool(others)}{', '.join(others)}"
        for edge in (edge for edge in graph.owners if edge.parent == table):
            yield from tree(graph, edge.child, depth + 1)

    lines = [line for g in graphs for table in g.private if not g.owner(table) for line in tree(g, table, 0)]
    return (
        ["\n# Rows belong to the person of the table above theirs, and point (→) to others:", *lines] if lines else []
    )


def _references(table: str, keys: Sequence[ForeignKey]) -> Iterator[str]:
    if own := [key for key in keys if key.table == table]:
        yield "references:  # the table's foreign keys; no others are looked for"
        yield from (f"  - {{columns: {_list(k.columns)}, table: {_scalar(k.parent)}, to: {_list(k.to)}}}" for k in own)


def _location(key: str, text: str, password_variable: str) -> str:
    if (safe := without_secrets(text)) == text:
        return f"{key}: {_scalar(text)}"
    if variables := [name for name, value in os.environ.items() if value == text and name.isidentifier()]:
        return f"{key}: ${{{min(variables)}}}"
    return f"{key}: {_scalar(safe)}  # put the password in the environment variable {password_variable}"


def _keys(schema: TableSchema, owner: str | None) -> Iterator[str]:
    yield f"key: {_list(schema.key)}  # unique in each row" if schema.key else "# key: []  # none was found"
    if owner:
        yield f"# A row belongs to the person of its row in {_scalar(owner)}."
    elif schema.person:
        yield f"person: {_list(schema.person)}  # whom to protect; one person may have many rows"
    else:
        yield "# person: []  # none was found, so each row counts as a person"


def _columns(schema: TableSchema) -> Iterator[str]:
    yield "columns:"
    for column in schema.columns:
        yield f"  {_scalar(column.name)}: {{kind: {column.kind}}}" + "  # made anew" * (not column.kind.is_learnt)


def _rules(found: Sequence[Rule]) -> Iterator[str]:
    if not found:
        yield "# rules: []  # none was found"
        return
    yield "rules:  # the source obeys these today, and every synthetic row will"
    yield from (f"  - {_scalar(str(rule))}" for rule in found)
    yield "# find_rules: false  # keep only the rules above; otherwise one that is deleted is found again"


def _list(names: Iterable[Name]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _scalar(name: Name) -> str:
    """`name` on one line, in quotes if YAML would read anything else into it."""
    style = None if str(name).isprintable() else '"'
    listed = yaml.safe_dump(
        [str(name)], default_style=style, default_flow_style=True, allow_unicode=True, width=math.inf
    )
    return listed.strip()[1:-1]
