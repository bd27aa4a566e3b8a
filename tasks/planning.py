"""Settle each table's schema and relatives, and whether it is copied or which generators compete for it."""

from collections.abc import Mapping, Sequence

import pandas as pd

from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.tables.related.database import Database
from rowloom.tables.related.keys import ForeignKey, repeats
from rowloom.tables.schema import Column, Kind, TableSchema
from rowloom.tasks import decisions, refusals, relations
from rowloom.tasks.bundles import Bundle, bundled
from rowloom.tasks.group import Group
from rowloom.tasks.intake import Intake, Staged, ingest
from rowloom.tasks.lone import Lone
from rowloom.tasks.run import Run
from rowloom.tasks.settings import check_impersonal, schema_of
from rowloom.tasks.step import step
from rowloom.tasks.units import Table, Unit

CONTESTANTS = ("cascade", "forest")
WIDE = 100
"""Above this many columns the forest is too slow to be worth entering, and the first contestant runs alone."""


@step("Inspecting the tables", once=True)
def plan(run: Run) -> list[Bundle]:
    staged, config = _checked(run.config, run.result(ingest)), run.config
    whole = {name: table.frame() for name, table in staged.items()}
    frames = {name: frame for name, frame in whole.items() if len(frame)}
    keys = relations.foreign_keys(config, frames, staged)
    schemas = {name: schema_of(frame, staged[name], config.table(name), keys) for name, frame in frames.items()}
    databases = _databases(run, {name: frame[schemas[name].names] for name, frame in frames.items()}, schemas, keys)
    tables = {name: _table(run, each, whole[name], schemas.get(name), keys, databases) for name, each in staged.items()}
    units: list[Unit] = [_group(run, tables, real) for real in databases]
    related = {table.name for unit in units for table in unit.tables}
    units += [_lone(run, tables[name]) for name in frames if name not in related and not config.table(name).public]
    bundles = bundled(run, tables, units)
    refusals.check(run, (table.name for bundle in bundles if bundle.is_tried for table in bundle.tables))
    return bundles


def _checked(config: Config, intake: Intake) -> dict[str, Staged]:
    if unknown := [name for name in config.tables if name not in intake.tables and name not in intake.left_out]:
        raise InputError(f"The source has no table {unknown[0]!r}. It has {', '.join(map(repr, intake.tables))}.")
    if not intake.tables:
        raise InputError("Every table of the source is excluded, so there is nothing to publish.")
    return intake.tables


def _databases(
    run: Run, frames: Mapping[str, pd.DataFrame], schemas: Mapping[str, TableSchema], keys: Sequence[ForeignKey]
) -> list[Database]:
    """The groups of related tables, unless a table waits for its user."""
    for name in (name for name in frames if run.config.table(name).public):
        check_impersonal(schemas[name], keys)
    staged = run.result(ingest).tables
    unique = [(name, key) for name, frame in frames.items() for key in staged[name].unique if set(key) <= set(frame)]
    databases, questions = decisions.review(run.config, frames, schemas, keys, unique, run.pipeline.secret)
    decisions.ask(questions, len(frames))
    return databases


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


def _candidates(run: Run, usual: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(run.config.generators)) or usual
