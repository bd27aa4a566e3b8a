"""Settle each table's schema, and whether it is copied or which generators compete for it."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from rowloom.config import Config, TableConfig
from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.generators.registry import EFFORTS, GENERATORS, check_installed
from rowloom.tables.identifiers import headings
from rowloom.tables.inference import infer_schema
from rowloom.tables.rules.language import parse
from rowloom.tables.schema import Kind, TableSchema
from rowloom.tasks import decisions, files, judging, refusals
from rowloom.tasks.intake import Staged, ingest
from rowloom.tasks.run import Run
from rowloom.tasks.step import step

CONTESTANTS = ("cascade", "forest")
WIDE = 100
"""Above this many columns the forest is too slow to be worth entering, and the first contestant runs alone."""


@dataclass(frozen=True)
class Table:
    """`candidates` are the generators that compete for the table. A public table has none, and is copied."""

    name: str
    source: Staged
    schema: TableSchema
    contract: Contract
    candidates: tuple[str, ...]
    entropy: str = field(repr=False)

    @property
    def output(self) -> Path:
        return self.source.folder / "output" / f"{files.file_name(self.name)}.parquet"

    def seed(self, purpose: str) -> int:
        """Seeds follow from the secret, the table's name and its rows, so running again is no second try."""
        return int.from_bytes(hashlib.sha256(f"{self.entropy}{purpose}".encode()).digest()[:4]) >> 1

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
    tables, questions = [], {}
    for name, staged in intake.tables.items():
        frame, settings = staged.frame(), run.config.table(name)
        schema = _schema(frame, staged, settings)
        if settings.public:
            _check_impersonal(schema)
        elif question := decisions.question(frame[schema.names], schema, run.pipeline.secret, accepted=settings.accept):
            questions[name] = question
        key = [] if set(schema.key) & set(staged.hidden) else [str(column) for column in schema.key]
        candidates = () if settings.public else _candidates(run.config, schema)
        contract, entropy = Contract.of(frame, staged.layout, key), run.pipeline.keyed("seed", name, staged.fingerprint)
        tables.append(Table(name, staged, schema, contract, candidates, entropy))
    decisions.ask(questions, len(tables))
    refusals.check(run, intake.tables)
    return tables


def _schema(frame: pd.DataFrame, staged: Staged, settings: TableConfig) -> TableSchema:
    columns = {name: column for name, column in settings.columns.items() if name in frame or not column.exclude}
    if unknown := [name for name in columns if name not in frame]:
        raise InputError(f"Table {staged.name!r} has no column {unknown[0]!r}. Correct the name in its configuration.")
    schema = infer_schema(
        frame,
        staged.name,
        key=(staged.key or None) if settings.key is None else settings.key,
        person=settings.person,
        kinds={name: Kind(column.kind) for name, column in columns.items() if column.kind},
        sensitive=[name for name, column in columns.items() if column.sensitive],
        limits=staged.limits,
        rules=settings.rules,
        find_rules=settings.find_rules,
        read_text=False,
    )
    if schema.outer_rules:
        raise InputError(f"Table {staged.name!r}: the rule '{schema.outer_rules[0]}' reaches beyond the table.")
    if named := [ref.column for rule in schema.rules for ref in rule.refs if ref.column in staged.hidden]:
        raise InputError(f"Table {staged.name!r}: column {named[0]!r} is in a rule, so it cannot be excluded.")
    unused = set(staged.hidden) - {*schema.person, *schema.key}
    kept = tuple(column for column in schema.columns if column.name not in unused)
    if learnt := [column.name for column in kept if column.name in staged.hidden and column.kind.is_learnt]:
        raise InputError(
            f"Table {staged.name!r}: column {learnt[0]!r} helps to tell rows apart, so it cannot be excluded."
        )
    return replace(schema, columns=kept)


def _check_impersonal(schema: TableSchema) -> None:
    for column in schema.columns:
        if (column.name,) != schema.key and headings.PERSON_ID.search(headings.words(column.name)):
            raise InputError(
                f"Table {schema.name!r} refers to people in column {column.name!r}, so it cannot be public."
            )


def _candidates(config: Config, schema: TableSchema) -> tuple[str, ...]:
    return tuple(dict.fromkeys(config.generators)) or (CONTESTANTS[:1] if len(schema.columns) > WIDE else CONTESTANTS)
