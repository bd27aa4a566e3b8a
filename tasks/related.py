"""The steps that a group of related tables takes together. Each of its tables then meets the gate on its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rowloom.errors import RowloomError
from rowloom.expectations import contest
from rowloom.expectations.fidelity import joins
from rowloom.expectations.privacy import persons
from rowloom.expectations.privacy.check import Check
from rowloom.expectations.privacy.gate import Related, who
from rowloom.expectations.report import relations
from rowloom.generators.related import breaches
from rowloom.generators.related.model import DatabaseModel, TableModel
from rowloom.tables.cells import Hashes
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import holders
from rowloom.tables.people import PERSON, Side
from rowloom.tables.related.database import MIN_LEARNERS, Database
from rowloom.tables.related.keys import ORPHAN
from rowloom.tasks import sources
from rowloom.tasks.planning import Group, Table
from rowloom.tasks.run import Run
from rowloom.tasks.step import step

FRESH_SCALE = 0.5


@dataclass(frozen=True, eq=False)
class Drawn:
    """`made` is to be published, and has these `people`. `fresh` is a smaller sample, to judge detection on."""

    model: DatabaseModel
    made: Database
    people: dict[str, Hashes]
    fresh: Database


def real_rows(group: Group, table: str, side: Side) -> pd.DataFrame:
    """With each row's person. A table that nothing was learnt from has only training rows."""
    frame, sides = with_people(group.real, group.people[table], table), group.sides[table]
    return frame[sides == side if group.is_learnt(table) else np.full(len(frame), side == Side.TRAINING)].reset_index(
        drop=True
    )


def with_people(database: Database, people: np.ndarray, table: str) -> pd.DataFrame:
    return database.frames[table].assign(**{PERSON: people})


@step("Describing the columns of {}")
def codecs(run: Run, group: Group) -> dict[str, TableCodec]:
    """How the gate and the report see each table: protected, or among placeholders the identifiers alone."""
    return {name: _codec(group, name, run.pipeline.secret) for name in group.tables}


def _codec(group: Group, table: str, secret: bytes) -> TableCodec:
    graph, rows, is_learnt = group.real.graph, real_rows(group, table, Side.TRAINING), group.is_learnt(table)
    schema, people = graph.schema(table), pd.factorize(rows[PERSON])[0]
    # A key into a public table may have no common value, and then has nothing to compare.
    pointing = [name for edge in graph.parents(table) if edge.parent in graph.public for name in edge.columns]
    rare = [name for name in pointing if holders(pd.factorize(rows[name])[0] + 1, people, 2)[1:].max() < MIN_LEARNERS]
    names = {c.name for c in schema.columns if is_learnt or not c.kind.is_learnt} & set(group.tables[table]) - set(rare)
    columns = tuple(column for column in schema.columns if column.name in names)
    rules = tuple(rule for rule in schema.rules if {ref.column for ref in rule.refs} <= names)
    schema = replace(schema, columns=columns, person=(PERSON,), rules=rules, outer_rules=())
    return TableCodec.fit(rows, schema, people, protect=is_learnt, secret=secret)


def score(run: Run, group: Group, model: DatabaseModel) -> contest.Score:
    """The tables' mean detection, and their worst memorising."""
    seed, largest = group.seed("contest"), max(len(group.real.frames[name]) for name in group.tables)
    made, scores = model.sample(min(1, 4 * contest.ROWS / largest), seed), []
    fresh = _fresh(group, model)
    for name, codec in _learnt(run, group).items():
        rows, unseen = (real_rows(group, name, side) for side in (Side.TRAINING, Side.VALIDATION))
        scores.append(contest.score(codec, rows, unseen, made.frames[name], fresh=fresh.frames[name], seed=seed))
    if not (detected := [each for each in scores if each.detection is not None]):
        return contest.Score()
    worst = max(detected, key=lambda each: (each.memorises, each.memorised or 0))
    error = float(np.linalg.norm([each.detection_error for each in detected])) / len(detected)
    return replace(worst, detection=float(np.mean([each.detection or 0 for each in detected])), detection_error=error)


@step("Sampling {}")
def draw(run: Run, group: Group, *, model: DatabaseModel) -> Drawn:
    made = model.sample(run.config.scale, group.seed("sampling"))
    faults = [
        f"{edge} points to no row"
        for edge in made.graph.edges
        if ORPHAN in made.targets(edge) and edge.child not in made.graph.public
    ]
    faults += [f"it breaks the rule '{rule}'" for rule, rows in breaches.declared(made).items() if rows.any()]
    if faults:
        raise RowloomError(
            f"The output for the tables of {group.name!r} is not published, because {'; '.join(faults)}."
        )
    return Drawn(model, made, made.people(run.pipeline.secret), _fresh(group, model))


def write(run: Run, table: Table, group: Group) -> None:
    drawn, layout = run.result(draw, group), table.source.layout
    pq.write_table(sources.to_arrow(drawn.made.frames[table.name][layout.names], layout), table.output)
    TableModel(drawn.model, table.name).save(table.folder / "model")


def as_judged(run: Run, group: Group, table: str, published: pd.DataFrame) -> pd.DataFrame:
    """The published rows with their people, less the keys and placeholders that the codec has no view of."""
    drawn, names = run.result(draw, group), run.result(codecs, group)[table].schema.names
    blank = [] if group.is_learnt(table) else [name for name in published if published[name].nunique() <= 1]
    unseen = {*blank, *drawn.model.derived(table)}.intersection(published).difference(names)
    return published.drop(columns=list(unseen)).assign(**{PERSON: drawn.people[table]})


def for_gate(run: Run, group: Group, table: str) -> Related:
    root = group.real.graph.schema(group.real.graph.root(table))
    person = who(root) if root.person or root.name == table else f"A person is one row of {root.name!r}"
    return Related(person, run.result(draw, group).model.derived(table), _person_checks(run, group, table))


def _person_checks(run: Run, group: Group, table: str) -> list[Check]:
    """They go with the first table of each tree of owners, if that tree has more than one."""
    graph, learnt = group.real.graph, _learnt(run, group)
    tree = [name for name in graph.private if graph.root(name) == graph.root(table)]
    if len(tree) < 2 or table != next((name for name in tree if name in learnt), None):
        return []
    return persons.checks(group.real, run.result(draw, group).made, tree[0], learnt, run.pipeline.secret)


@step("Measuring the joins of {}")
def measure_joins(run: Run, group: Group) -> dict[str, Any]:
    """Returns the group's section of the reports."""
    drawn, real, learnt = run.result(draw, group), group.real, _learnt(run, group)
    edges = [edge for edge in real.graph.edges if edge.child in learnt]
    scores = {
        e: joins.measure(real, drawn.made, drawn.fresh, e, learnt, group.sides[e.child], group.seed("fidelity"))
        for e in edges
    }
    found = dict.fromkeys(rule for table in group.tables for rule in drawn.model.ties(table))
    return relations.describe(group.name, real, scores, found | breaches.declared(real))


def _fresh(group: Group, model: DatabaseModel) -> Database:
    largest = max(len(group.real.frames[name]) for name in group.tables)
    return model.sample(min(FRESH_SCALE, contest.ROWS / largest), group.seed("fresh"))


def _learnt(run: Run, group: Group) -> dict[str, TableCodec]:
    return {name: codec for name, codec in run.result(codecs, group).items() if group.is_learnt(name)}
