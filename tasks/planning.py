"""Settle each table's schema and relatives, and whether it is copied or which generators compete for it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rowloom.config import Config, TableConfig
from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.generators.registry import EFFORTS, GENERATORS, check_installed
from rowloom.tables.cells import Hashes
from rowloom.tables.crowds import Ints
from rowloom.tables.identifiers import headings
from rowloom.tables.people import Side
from rowloom.tables.related.database import MIN_LEARNERS, Database
from rowloom.tables.related.keys import ForeignKey, repeats
from rowloom.tables.rules.language import parse
from rowloom.tables.schema import Column, Kind, TableSchema
from rowloom.tasks import decisions, files, judging, refusals, relations
from rowloom.tasks.intake import Staged, ingest
from rowloom.tasks.run import Run
from rowloom.tasks.step import step

CONTESTANTS = ("cascade", "forest")
WIDE = 100
"""Above this many columns the forest is too slow to be worth entering, and the first contestant runs alone."""


@dataclass(frozen=True, eq=False)
class Unit:
    """What is learnt at once. `candidates` are the generators that compete for it, and `folder` is for their models."""

    name: str
    folder: Path
    candidates: tuple[str, ...]
    entropy: str = field(repr=False)

    def seed(self, purpose: str) -> int:
        """Seeds follow from the secret, the tables' names and their rows, so running again is no second try."""
        return int.from_bytes(hashlib.sha256(f"{self.entropy}{purpose}".encode()).digest()[:4]) >> 1


@dataclass(frozen=True, eq=False)
class Group(Unit):
    """Related tables. `tables` are the source's private ones, with the columns to publish."""

    real: Database = field(repr=False)
    tables: dict[str, list[str]]
    people: dict[str, Hashes] = field(repr=False)
    sides: dict[str, Ints] = field(repr=False)

    def count(self, table: str, side: Side) -> int:
        """The table's people on that side."""
        return len(np.unique(self.people[table][self.sides[table] == side]))

    def is_learnt(self, table: str) -> bool:
        return self.count(table, Side.TRAINING) >= MIN_LEARNERS


@dataclass(frozen=True, eq=False)
class Table(Unit):
    """A public or an empty table has no candidates, and is copied. `keys` are its foreign keys."""

    source: Staged
    schema: TableSchema
    contract: Contract
    keys: tuple[ForeignKey, ...]
    group: Group | None

    @property
    def unit(self) -> "Group | Table":
        return self.group or self

    @property
    def output(self) -> Path:
        return self.folder / "output" / f"{files.file_name(self.name)}.parquet"

    def frame(self) -> pd.DataFrame:
        return self.source.frame()[self.schema.names]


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


@step("Inspecting the tables")
def plan(run: Run) -> list[Table]:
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
    refusals.check(run, staged)
    groups = [_group(run, staged, real) for real in databases]
    return [_table(run, table, whole[name], schemas.get(name), keys, groups) for name, table in staged.items()]


def _group(run: Run, staged: Mapping[str, Staged], real: Database) -> Group:
    """Unless others are asked for, the cascade runs alone: it follows a parent many times faster than the others."""
    tables = {name: staged[name].layout.names for name in real.graph.private if name in staged}
    first, people = staged[next(iter(tables))], real.people(run.pipeline.secret)
    entropy = run.pipeline.keyed("seed", *(f"{name}\0{staged[name].fingerprint}" for name in sorted(tables)))
    candidates = tuple(dict.fromkeys(run.config.generators)) or CONTESTANTS[:1]
    return Group(first.name, first.folder, candidates, entropy, real, tables, people, real.sides(people))


def _table(
    run: Run,
    staged: Staged,
    frame: pd.DataFrame,
    schema: TableSchema | None,
    keys: Sequence[ForeignKey],
    groups: Sequence[Group],
) -> Table:
    """An empty table has no `schema`."""
    name, layout = staged.name, staged.layout
    group, candidates = next((group for group in groups if name in group.tables), None), tuple[str, ...]()
    if schema and not run.config.table(name).public:
        candidates = group.candidates if group else _candidates(run.config, schema)
        if schema.outer_rules and not group:
            raise InputError(f"Table {name!r}: the rule '{schema.outer_rules[0]}' needs a key to another table.")
    schema = schema or TableSchema(name, tuple(Column(column, Kind.LABEL) for column in layout.names), staged.key)
    key = group.real.graph.schema(name).key if group else schema.key
    key = key if set(key) <= set(layout.names) and not repeats(frame, key).any() else ()
    contract, entropy = (
        Contract.of(frame, layout, list(map(str, key))),
        run.pipeline.keyed("seed", name, staged.fingerprint),
    )
    own = tuple(each for each in keys if each.table == name)
    return Table(name, staged.folder, candidates, entropy, staged, schema, contract, own, group)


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


def _candidates(config: Config, schema: TableSchema) -> tuple[str, ...]:
    return tuple(dict.fromkeys(config.generators)) or (CONTESTANTS[:1] if len(schema.columns) > WIDE else CONTESTANTS)
