"""Related tables as one unit. They are learnt and drawn together, and each then meets the gate on its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from rowloom.errors import RowloomError
from rowloom.expectations import contest
from rowloom.expectations.fidelity import joins
from rowloom.expectations.privacy import persons
from rowloom.expectations.privacy.gate import Related, who
from rowloom.expectations.report import relations
from rowloom.generators.related import breaches
from rowloom.generators.related.fitting import fit_database
from rowloom.generators.related.model import DatabaseModel
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes, comparable
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import holders
from rowloom.tables.people import PERSON, Side
from rowloom.tables.related import database
from rowloom.tables.related.database import MIN_LEARNERS, Database
from rowloom.tables.related.graph import Graph
from rowloom.tables.related.keys import ORPHAN
from rowloom.tables.schema import Name, TableSchema
from rowloom.tasks.units import Codecs, Fitted, Part, Table, Unit

FRESH_SCALE = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Group(Unit):
    """`real` also has the public tables that they point to, and the tables that a flat one implies."""

    real: Database

    @property
    def graph(self) -> Graph:
        return self.real.graph

    @cached_property
    def people(self) -> Mapping[str, Hashes]:
        return self.real.people(self.secret)

    @cached_property
    def sides(self) -> Mapping[str, Ints]:
        return {name: self._without_erased(name, sides) for name, sides in self.real.sides(self.people).items()}

    def frame(self, table: str) -> pd.DataFrame:
        return self.real.frames[table].assign(**{PERSON: self.people[table]})

    def root(self, table: str) -> TableSchema:
        return self.graph.schema(self.graph.root(table))

    def is_learnt(self, table: str) -> bool:
        return database.is_learnt(self.people[table], self.sides[table])

    def fit(self, public: Mapping[str, pd.DataFrame], **options: Any) -> Fitted:
        whose: dict[str, Any] = {"people": self.people, "sides": self.sides, "secret": self.secret}
        return _FittedGroup(self, fit_database(self.real, public=public, **whose, **options))

    def adopt(self, model: object) -> Fitted | None:
        if isinstance(model, DatabaseModel) and set(self.graph.private) <= set(model.graph.private):
            return _FittedGroup(self, model)
        return None

    @cached_property
    def codecs(self) -> Codecs:
        return {table.name: self._codec(table) for table in self.tables}

    def _codec(self, table: Table) -> TableCodec:
        """Protected, or among placeholders of the identifiers alone."""
        graph, (rows,), is_learnt = self.graph, self.rows(table.name, Side.TRAINING), self.is_learnt(table.name)
        schema, people = graph.schema(table.name), pd.factorize(rows[PERSON])[0]
        # A key into a public table may have no common value, and then has nothing to compare.
        pointing = [name for edge in graph.parents(table.name) if edge.parent in graph.public for name in edge.columns]
        codes = {name: pd.factorize(comparable(rows[name]))[0] + 1 for name in pointing}
        rare = {name for name in pointing if holders(codes[name], people, 2)[1:].max() < MIN_LEARNERS}
        names = {c.name for c in schema.columns if is_learnt or not c.kind.is_learnt}
        names &= set(table.source.layout.names) - rare
        columns = tuple(column for column in schema.columns if column.name in names)
        rules = tuple(rule for rule in schema.rules if {ref.column for ref in rule.refs} <= names)
        # A flat table's key may hold the column that joins it to its people, which is not published.
        key = schema.key if set(schema.key) <= set(table.source.layout.names) else ()
        schema = replace(schema, columns=columns, key=key, person=(PERSON,), rules=rules, outer_rules=())
        return TableCodec.fit(rows, schema, people, protect=is_learnt, secret=self.secret)


@dataclass(frozen=True, eq=False, repr=False)
class _FittedGroup(Fitted):
    unit: Group
    model: DatabaseModel

    @property
    def codecs(self) -> Codecs:
        return self.unit.codecs

    @cached_property
    def fresh(self) -> Part:
        made = self.model.sample(min(FRESH_SCALE, contest.ROWS / self._largest), self.unit.seed("fresh"))
        return Part(made.frames, made)

    def trial(self, seed: int) -> Part:
        return Part(self.model.sample(min(1, 4 * contest.ROWS / self._largest), seed).frames)

    def partitions(self, scale: float) -> tuple[Callable[[int, int], Part], int]:
        unit = self.unit
        count = unit.count_partitions(scale) if self.model.is_divisible else 1
        names = [table.name for table in unit.tables]
        scales = {unit.graph.root(table.name): scale / table.source.share for table in unit.tables}
        return partial(_partition, self.model, names, scales, unit.seed("sampling"), count), count

    def unjudged(self, table: str, published: pd.DataFrame) -> list[Name]:
        """Keys and placeholders."""
        blank = [] if table in self._learnt else [n for n in published if comparable(published[n]).nunique() <= 1]
        unseen = {*blank, *self.model.derived(table)} - set(self.codecs[table].schema.names)
        return list(unseen.intersection(published))

    def related(self, table: str, made: Part) -> Related:
        """The checks on whole people go with the first table of each tree of owners, if that has more than one."""
        assert made.database
        unit, root, learnt = self.unit, self.unit.root(table), self._learnt
        person = who(root) if root.person or root.name == table else f"A person is one row of {root.name!r}"
        tree = [name for name in unit.graph.private if unit.graph.root(name) == root.name]
        is_first = len(tree) > 1 and table == next((name for name in tree if name in learnt), None)
        checks = persons.checks(unit.real, made.database, tree[0], learnt, unit.secret) if is_first else []
        return Related(person, self.model.derived(table), checks)

    def joins(self, made: Part) -> list[dict[str, Any]]:
        assert made.database and self.fresh.database
        unit, learnt, seed = self.unit, self._learnt, self.unit.seed("fidelity")
        compared = unit.real, made.database, self.fresh.database
        edges = [edge for edge in unit.graph.edges if edge.child in learnt]
        scores = {edge: joins.measure(*compared, edge, learnt, unit.sides[edge.child], seed) for edge in edges}
        found = dict.fromkeys(rule for table in unit.tables for rule in self.model.ties(table.name))
        return [relations.describe(self.name, unit.real, scores, found | breaches.declared(unit.real))]

    @property
    def _largest(self) -> int:
        return max(len(self.unit.real.frames[table.name]) for table in self.unit.tables)

    @cached_property
    def _learnt(self) -> Codecs:
        return {name: codec for name, codec in self.codecs.items() if self.unit.is_learnt(name)}


def _partition(
    model: DatabaseModel,
    names: list[str],
    scales: Mapping[str, float],
    seed: int,
    count: int,
    number: int,
    threads: int,
) -> Part:
    made = model.sample(scales, seed, part=(number, count))
    edges = (edge for edge in made.graph.edges if edge.child not in made.graph.public)
    faults = [f"{edge} points to no row" for edge in edges if ORPHAN in made.targets(edge)]
    faults += [f"it breaks the rule '{rule}'" for rule, rows in breaches.declared(made).items() if rows.any()]
    if faults:
        raise RowloomError(f"The output for the tables of {names[0]!r} is not published, because {'; '.join(faults)}.")
    people = made.people(b"")
    return Part({name: made.frames[name].assign(**{PERSON: people[name]}) for name in names}, made)
