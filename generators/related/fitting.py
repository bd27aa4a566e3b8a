"""Fits a database. Given the real rows, no table's fit needs another's, so they run side by side."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rowloom.generators.interface import Effort
from rowloom.generators.model import Model
from rowloom.generators.related import pointing
from rowloom.generators.related.conditional import Conditional
from rowloom.generators.related.follower import Work
from rowloom.generators.related.links import Choice, Link, Match, Nearest, count_name
from rowloom.generators.related.member import NEXT, LateLink, Member, Scene, rounded
from rowloom.generators.related.model import DatabaseModel
from rowloom.generators.related.outline import Outline, context_of
from rowloom.generators.related.placeholders import Placeholders
from rowloom.generators.related.scopes import Scope
from rowloom.generators.related.ties import floats
from rowloom.generators.related.timeline import Timeline
from rowloom.generators.runner import Runner, one_blas_thread
from rowloom.generators.training import train
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes
from rowloom.tables.crowds import headcount
from rowloom.tables.people import PERSON, Side
from rowloom.tables.related import database
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge
from rowloom.tables.related.keys import NULL
from rowloom.tables.related.moments import is_moment
from rowloom.tables.schema import CROWD, Column, Kind, Name, TableSchema

LONG_TAIL = 2
"""The skewness of an exponential distribution."""


def fit_database(
    real: Database,
    *,
    people: Mapping[str, Hashes] | None = None,
    sides: Mapping[str, Ints] | None = None,
    generator: str = "cascade",
    effort: Effort = "normal",
    seed: int = 0,
    runner: Runner | None = None,
    secret: bytes = b"",
    public: Mapping[str, pd.DataFrame] | None = None,
) -> DatabaseModel:
    """Learn from the training people. `public` has the public tables as they are published.

    `people` and `sides` are by default as `secret` splits them. People who are marked UNUSED there leave no trace.
    """
    runner, graph, people = runner or Runner(), real.graph, people or real.people(secret)
    sides = sides or real.sides(people)
    kept = {table: np.flatnonzero(~is_out) for table, is_out in real.left_out(people, sides).items()}
    for table, rows in kept.items():
        real = real.with_rows(table, rows) if len(rows) < len(real.frames[table]) else real
    late = {edge: _late_link(real, edge) for edge in graph.late if edge.child not in graph.public}
    counted = _with_counts(real, late)

    def fit(index: int, table: str) -> Member:
        work = Work(generator, effort, runner, secret, np.random.default_rng([seed, index]))
        own = tuple(link for edge, link in late.items() if edge.child == table)
        rows = kept[table]
        return _fit_member(counted, table, pd.factorize(people[table][rows])[0], sides[table][rows], own, work)

    with one_blas_thread(), ThreadPoolExecutor(runner.threads) as pool:
        members = tuple(pool.map(fit, *zip(*enumerate(graph.private), strict=True)))
    return DatabaseModel.of(generator, effort, real, members, public or {})


def _late_link(real: Database, edge: Edge) -> LateLink:
    scope = Scope.find(real, edge, real.graph.parents(edge.child), _written(real.graph.parents(edge.child)))
    link = Link(edge, Match(scope, (), 1, np.empty(0)), NULL in real.targets(edge))
    levels, is_tree = pointing.levels(real, link)
    return LateLink(link, is_tree, is_tree and int(np.count_nonzero(levels == 0)) < CROWD)


def _written(edges: list[Edge]) -> list[Name]:
    return [name for edge in edges for name in edge.columns]


def _with_counts(real: Database, late: Mapping[Edge, LateLink]) -> Database:
    """The tables as their children meet them while drawn: without the keys that are written later, and with columns
    for how many rows point to each private row, by each key, and for each row's level in a tree."""
    frames = {name: frame.copy(deep=False) for name, frame in real.frames.items()}
    for edge in real.graph.edges:
        counts = real.counts(edge)
        if edge.parent not in real.graph.public:
            frames[edge.parent][count_name(edge)] = counts
        if edge in real.graph.owners and not edge.is_flipped and (above := real.graph.owner(edge.parent)):
            # Cousins are drawn apart, so what they have in common has to come from their grandparent.
            rows = real.reach(edge.child, (edge, above))
            frames[above.parent][count_name(edge)] = np.bincount(rows[rows >= 0], minlength=len(frames[above.parent]))
        if edge in late:
            frames[edge.child][pointing.level_name(late[edge].link)] = pointing.levels(real, late[edge].link)[0]
    for edge in (*late, *(edge for edge in real.graph.owners if edge.is_flipped)):
        held = set(edge.key.columns) - set(_written(real.graph.parents(edge.key.table)))
        frames[edge.key.table] = frames[edge.key.table].drop(columns=list(held), errors="ignore")
    return replace(real, frames=frames)


def _fit_member(
    real: Database, table: str, people: Ints, sides: Ints, late: tuple[LateLink, ...], work: Work
) -> Member:
    graph, owner = real.graph, real.graph.owner(table)
    targets = real.targets(owner) if owner else np.full(len(people), NULL)
    has_strays = not owner or (NULL in targets and headcount(people[targets < 0]) >= CROWD)
    n_strays = int(np.count_nonzero(targets < 0)) * has_strays
    sizes = rounded(len(targets) - n_strays), rounded(n_strays)
    is_training, is_learnt = sides == Side.TRAINING, database.is_learnt(people, sides)
    outline = Outline.of(real, table, people * is_training * is_learnt)
    sums = {str(total.column): total.values(real) for total in outline.totals if total.column not in real.frames[table]}
    real = replace(real, frames=real.frames | {table: real.frames[table].assign(**sums)})
    rows = outline.order(real)
    rows = rows[is_training[rows]] if is_learnt else rows
    context = tuple(far for edge in graph.parents(table) for far in context_of(real, edge, outline))
    scene, people = Scene(real.with_rows(table, rows), outline, context), pd.factorize(people[rows])[0] * is_learnt

    timeline = None
    if outline.time is not None:
        timeline = Timeline.fit(
            scene.frame[outline.time], scene.window(), scene.columns(), scene.siblings, people, work
        )
    links, columns = _links(real, scene, people, work), scene.columns(timed=True)
    kinds = {
        str(link.edge): link.kinds(scene.database, scene.siblings, work.rng)
        for link in links
        if not isinstance(link.method, Nearest)
    }
    chooser = None
    if kinds and is_learnt:
        schema = TableSchema(table, tuple(Column(name, Kind.LABEL) for name in kinds), finds_rules=False)
        chooser = Conditional.fit(pd.DataFrame(kinds), schema, (), columns, scene.siblings, people, work)
    content = _content(real, scene, links, people, work) if is_learnt else _placeholders(real, scene, late)
    return Member(outline, context, *sizes, timeline, links, chooser, content, late)


def _links(real: Database, scene: Scene, people: Ints, work: Work) -> tuple[Link, ...]:
    """What always holds is read off all rows, and all else off the training rows in `scene`."""
    graph, table, time = real.graph, scene.outline.table, scene.outline.time
    edges, links, columns = graph.parents(table), [], scene.columns(timed=True)
    for place, edge in enumerate(edges):
        if edge == graph.owner(table):
            continue
        written = _written(edges[:place])
        scope = Scope.find(real, edge, edges[:place], written)
        method: Choice | Match | Nearest
        if time is not None and time in edge.columns and time not in written:
            method = Nearest(scope, time)
        elif edge.parent in graph.public and not scope:
            method = Choice.fit(scene.database, edge, columns, people, work.secret)
        else:
            method = Match.fit(scene.database, edge, scope, columns, people)
        apart = tuple(
            other for other in edges[:place] if other.parent == edge.parent and _are_apart(real, scene, edge, other)
        )
        link = Link(edge, method, NULL in real.targets(edge), (), apart).with_floors(real, time)
        links.append(link.with_habits(scene.database, edges[:place], scene.siblings))
    return tuple(links)


def _are_apart(real: Database, scene: Scene, edge: Edge, other: Edge) -> bool:
    is_declared = {*edge.columns, *other.columns} in map(set, scene.outline.apart)
    return is_declared or not ((real.targets(edge) == real.targets(other)) & (real.targets(edge) >= 0)).any()


def _own_schema(real: Database, scene: Scene) -> TableSchema:
    """The columns that are drawn last: those that nothing else decides, then counts, levels and totals."""
    outline, schema = scene.outline, real.graph.schema(scene.outline.table)
    decided = {
        *real.graph.key_columns(schema.name),
        *dict(outline.copies),
        outline.time,
        *(n.column for n in outline.numberings),
    }
    columns = [column for column in schema.columns if column.name not in decided]
    columns += [Column(name, Kind.NUMBER) for name in scene.frame if name not in schema.names]
    key = tuple(name for name in schema.key if name not in decided)
    return replace(schema, columns=tuple(columns), key=key, person=(), outer_rules=())


def _content(real: Database, scene: Scene, links: tuple[Link, ...], people: Ints, work: Work) -> Conditional | Model:
    outline, schema = scene.outline, _own_schema(real, scene)
    whole, frame = real.graph.schema(outline.table), scene.frame
    known = scene.known()
    if not any(is_moment(frame[name]) for name in schema.names if name in frame):
        known.pop(NEXT, None)
    kinds = {column.name: column.kind for column in whole.columns} | {NEXT: Kind.DATE}
    kinds |= {name: real.kind(outline.table, far) for name, far in (*outline.copies, *outline.borrowed)}
    kinds |= dict.fromkeys(map(str, scene.choices), Kind.LABEL)
    rules = (*whole.rules, *outline.rules)
    ruled = {ref.column for rule in rules for ref in rule.refs} - {
        *schema.names,
        *(n.column for n in outline.numberings),
    }
    given = [
        name
        for name in dict.fromkeys([*known, outline.time, *sorted(ruled, key=str)])
        if name is not None and kinds[name].is_learnt
    ]
    frame = pd.DataFrame(dict(frame.items()) | known)
    # A short wait between two long times is better drawn before them than left to their errors, which it would inherit.
    own = sorted(schema.columns, key=lambda column: not _is_skewed(frame[column.name], column))
    columns = (*own, *(Column(name, kinds[name]) for name in given))
    names = {column.name for column in columns}
    schema = replace(schema, columns=columns, rules=tuple(r for r in rules if {ref.column for ref in r.refs} <= names))
    context = scene.columns(tuple(link.edge for link in links), timed=True, given=True)
    if context or given or not any(column.kind.is_learnt for column in columns):
        return Conditional.fit(frame, schema, given, context, scene.siblings, people, work)
    options: dict[str, Any] = {"effort": work.effort, "seed": work.seed(), "runner": work.runner, "secret": work.secret}
    return train(
        frame.assign(**{PERSON: people}), replace(schema, person=(PERSON,)), generator=work.generator, **options
    )


def _is_skewed(series: pd.Series, column: Column) -> bool:
    is_number = column.kind is Kind.NUMBER and pd.api.types.is_numeric_dtype(series)
    return is_number and abs(pd.Series(floats(series)).skew()) > LONG_TAIL


def _placeholders(real: Database, scene: Scene, late: tuple[LateLink, ...]) -> Placeholders:
    """Each row gets one child in each table that has any."""
    schema, table = _own_schema(real, scene), scene.outline.table
    edges = [edge for edge in real.graph.edges if edge.parent == table]
    constants: dict[Name, int] = {count_name(edge): int(len(real.frames[edge.child]) > 0) for edge in edges}
    constants |= {pointing.level_name(each.link): 1 for each in late}
    constants |= {
        total.column: 0 for total in scene.outline.totals if total.column not in real.graph.schema(table).names
    }
    kept = tuple(column for column in schema.columns if column.name not in constants)
    return Placeholders.fit(scene.frame, replace(schema, columns=kept), constants)
