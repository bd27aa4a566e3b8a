"""Settle each table's schema and relatives, and whether it is copied or which generators compete for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from rowloom.config import Config, TableConfig
from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.generators.registry import EFFORTS, GENERATORS, check_installed
from rowloom.tables.identifiers import headings
from rowloom.tables.related.database import Database
from rowloom.tables.related.keys import ForeignKey, repeats
from rowloom.tables.rules.language import parse
from rowloom.tables.schema import Column, Kind, TableSchema
from rowloom.tasks import decisions, judging, nights, refusals, relations
from rowloom.tasks.intake import Staged, ingest
from rowloom.tasks.related import Group
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step
from rowloom.tasks.units import Lone, Table, Unit

CONTESTANTS = ("cascade", "forest")
WIDE = 100
"""Above this many columns the forest is too slow to be worth entering, and the first contestant runs alone."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """Tables that keys connect, public ones included. They are made together, as one edition.

    `edition` is the newest with these `settings`, and `champion` the one that analysts see. `why` says why an
    earlier edition does not stand, and it `is_tried` if it is due or has a contest to hold.
    """

    tables: tuple[Table, ...]
    units: tuple[Unit, ...]
    settings: str
    edition: Edition | None
    champion: Edition | None
    why: str
    is_contested: bool

    @property
    def name(self) -> str:
        return ", ".join(table.name for table in self.tables)

    @property
    def copied(self) -> list[Table]:
        return [table for table in self.tables if not any(table in unit.tables for unit in self.units)]

    @property
    def is_due(self) -> bool:
        return bool(self.why) or not self.edition

    @property
    def is_tried(self) -> bool:
        return self.is_due or self.is_contested

    def made_with(self, unit: Unit) -> list[str | None]:
        """The generators of the champion and of the newest edition, which may wait or have been rolled back."""
        return [each.tables[unit.name].generator for each in (self.champion, self.edition) if each]

    def holder(self, unit: Unit) -> str | None:
        return next(iter(self.made_with(unit)), None)


def check_settings(config: Config) -> None:
    """Refuse the names of generators, efforts and kinds that do not exist or are not installed, and bad rules."""
    kinds = [column.kind for table in config.tables.values() for column in table.columns.values() if column.kind]
    for what, given, known in [
        ("generator", config.generators, GENERATORS),
        ("effort", [config.effort], EFFORTS),
        ("kind", kinds, list(Kind)),
    ]:
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"There is no {what} {unknown[0]!r}. Choose from {', '.join(known)}.")
    for name in config.generators:
        check_installed(name)
    if config.judge:
        judging.check_installed()
    for rule in (rule for table in config.tables.values() for rule in table.rules):
        parse(rule)


@step("Inspecting the tables", once=True)
def plan(run: Run) -> list[Bundle]:
    intake = run.result(ingest)
    if unknown := [name for name in run.config.tables if name not in intake.tables and name not in intake.left_out]:
        raise InputError(f"The source has no table {unknown[0]!r}. It has {', '.join(map(repr, intake.tables))}.")
    if not intake.tables:
        raise InputError("Every table of the source is excluded, so there is nothing to publish.")
    staged, config, secret = intake.tables, run.config, run.pipeline.secret
    whole = {name: table.frame() for name, table in staged.items()}
    frames = {name: frame for name, frame in whole.items() if len(frame)}
    keys = relations.foreign_keys(config, frames, staged)
    schemas = {name: _schema(frame, staged[name], config.table(name), keys) for name, frame in frames.items()}
    frames = {name: frame[schemas[name].names] for name, frame in frames.items()}
    unique = [(name, key) for name, frame in frames.items() for key in staged[name].unique if set(key) <= set(frame)]
    for name in (name for name in frames if config.table(name).public):
        _check_impersonal(schemas[name], keys)
    databases, questions = decisions.review(config, frames, schemas, keys, unique, secret)
    decisions.ask(questions, len(frames))
    tables = {name: _table(run, each, whole[name], schemas.get(name), keys, databases) for name, each in staged.items()}
    units: list[Unit] = [_group(run, tables, real) for real in databases]
    related = {table.name for unit in units for table in unit.tables}
    units += [_lone(run, tables[name]) for name in frames if name not in related and not config.table(name).public]
    bundles = [_bundle(run, connected, units) for connected in _connected(tables, units)]
    refusals.check(run, (table.name for bundle in bundles if bundle.is_tried for table in bundle.tables))
    return bundles


def _connected(tables: Mapping[str, Table], units: Sequence[Unit]) -> list[tuple[Table, ...]]:
    groups = DisjointSet(tables)
    pairs = [(name, key.parent) for name, table in tables.items() for key in table.keys]
    pairs += [(name, each.table) for name, table in tables.items() for each in table.source.references]
    for name, other in [*pairs, *((unit.name, table.name) for unit in units for table in unit.tables)]:
        if other in tables:
            groups.merge(name, other)
    return [tuple(table for name, table in tables.items() if name in names) for names in groups.subsets()]


def _bundle(run: Run, tables: tuple[Table, ...], units: Sequence[Unit]) -> Bundle:
    state, due, names = run.pipeline.state, run.result(nights.decide).due, {table.name for table in tables}
    settings, own = nights.settings(run, (t.source for t in tables)), tuple(u for u in units if u.name in names)
    edition = next((each for each in state.newest if each.settings == settings), None)
    champion = next((each for each in state.champions if each.settings == settings and each.has_models), None)
    earlier = [each for each in state.newest if names & each.tables.keys()]
    why = next((due[each.id] for each in earlier if each.id in due), "")
    is_contested = run.request.is_contest and any(len(unit.candidates) > 1 for unit in own)
    return Bundle(tables, own, settings, edition, champion, why, is_contested)


def _lone(run: Run, table: Table) -> Lone:
    if table.schema.outer_rules:
        raise InputError(
            f"Table {table.name!r}: the rule '{table.schema.outer_rules[0]}' needs a key to another table."
        )
    usual = CONTESTANTS[:1] if len(table.schema.columns) > WIDE else CONTESTANTS
    return Lone((table,), _candidates(run, usual), table.entropy, run.pipeline.secret, run.pipeline.state.erased)


def _group(run: Run, tables: Mapping[str, Table], real: Database) -> Group:
    """Unless others are asked for, the cascade runs alone: it follows a parent many times faster than the others."""
    own, pipeline = tuple(tables[name] for name in real.graph.private if name in tables), run.pipeline
    entropy = pipeline.keyed("seed", *sorted(f"{table.name}\0{table.source.fingerprint}" for table in own))
    return Group(own, _candidates(run, CONTESTANTS[:1]), entropy, pipeline.secret, pipeline.state.erased, real)


def _table(
    run: Run,
    staged: Staged,
    frame: pd.DataFrame,
    schema: TableSchema | None,
    keys: Sequence[ForeignKey],
    databases: Sequence[Database],
) -> Table:
    """An empty table has no `schema`."""
    name, layout = staged.name, staged.layout
    schema = schema or TableSchema(name, tuple(Column(column, Kind.LABEL) for column in layout.names), staged.key)
    key = next((real.graph.schema(name).key for real in databases if name in real.graph.private), schema.key)
    key = key if set(key) <= set(layout.names) and not repeats(frame, key).any() else ()
    contract = Contract.of(layout, staged.rows, staged.nulls, list(map(str, key)))
    own = tuple(each for each in keys if each.table == name)
    return Table(staged, schema, contract, own, run.pipeline.keyed("seed", name, staged.fingerprint))


def _schema(frame: pd.DataFrame, staged: Staged, settings: TableConfig, keys: Sequence[ForeignKey]) -> TableSchema:
    columns = {name: column for name, column in settings.columns.items() if name in frame or not column.exclude}
    if unknown := [name for name in columns if name not in frame]:
        raise InputError(f"Table {staged.name!r} has no column {unknown[0]!r}. Correct the name in its configuration.")
    schema = relations.infer(
        frame,
        staged.name,
        keys,
        key=(staged.key or None) if settings.key is None else settings.key,
        person=settings.person,
        kinds={name: Kind(column.kind) for name, column in columns.items() if column.kind},
        sensitive=[name for name, column in columns.items() if column.sensitive],
        limits=staged.limits,
        rules=settings.rules,
        find_rules=settings.find_rules,
        read_text=False,
    )
    if named := [ref.column for rule in schema.rules for ref in rule.refs if ref.column in staged.hidden]:
        raise InputError(f"Table {staged.name!r}: column {named[0]!r} is in a rule, so it cannot be excluded.")
    joined = [
        key.columns if key.table == staged.name else key.to for key in keys if staged.name in (key.table, key.parent)
    ]
    unused = set(staged.hidden).difference(schema.person, schema.key, *joined)
    kept = tuple(column for column in schema.columns if column.name not in unused)
    if learnt := [column.name for column in kept if column.name in staged.hidden and column.kind.is_learnt]:
        raise InputError(
            f"Table {staged.name!r}: column {learnt[0]!r} helps to tell rows apart, so it cannot be excluded."
        )
    return replace(schema, columns=kept)


def _check_impersonal(schema: TableSchema, keys: Sequence[ForeignKey]) -> None:
    """A foreign key is judged by the table that it points to."""
    pointing = {name for key in keys if key.table == schema.name for name in key.columns}
    for column in (column for column in schema.columns if column.name not in pointing):
        if (column.name,) != schema.key and headings.PERSON_ID.search(headings.words(column.name)):
            raise InputError(
                f"Table {schema.name!r} refers to people in column {column.name!r}, so it cannot be public."
            )


def _candidates(run: Run, usual: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(run.config.generators)) or usual
