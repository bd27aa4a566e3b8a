"""Decide how each table is treated, and stop where only the user can decide."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rowloom.config import Config, TableConfig
from rowloom.errors import DecisionError, InputError
from rowloom.expectations.contract import Contract
from rowloom.expectations.privacy.size import MIN_CONTROL, MIN_PEOPLE, too_small
from rowloom.generators.registry import EFFORTS, GENERATORS
from rowloom.tables.identifiers import headings
from rowloom.tables.inference import infer_schema
from rowloom.tables.people import Side, person_hashes, split
from rowloom.tables.schema import CROWD, Kind, TableSchema
from rowloom.tasks import files, refusals
from rowloom.tasks.intake import Staged, ingest
from rowloom.tasks.run import Run
from rowloom.tasks.sources.survey import looks_like_reference
from rowloom.tasks.step import step

CONTESTANTS = ("cascade", "forest")
WIDE = 100
"""Above this many columns the forest is too slow to be worth entering, and the first contestant runs alone."""


class UndecidedError(DecisionError):
    """`suggestions` give each table that waits for a decision the setting that most likely suits it."""

    def __init__(self, message: str, suggestions: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.suggestions = suggestions or {}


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
    """Refuse the names of generators, efforts and kinds that do not exist."""
    kinds = [column.kind for table in config.tables.values() for column in table.columns.values() if column.kind]
    for what, given, known in [
        ("generator", config.generators, GENERATORS),
        ("effort", [config.effort], EFFORTS),
        ("kind", kinds, list(Kind)),
    ]:
        if unknown := [name for name in given if name not in known]:
            raise InputError(f"There is no {what} {unknown[0]!r}. Choose from {', '.join(known)}.")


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
        elif question := _question(frame[schema.names], schema, settings, run.pipeline.secret):
            questions[name] = question
        key = [] if set(schema.key) & set(staged.hidden) else [str(column) for column in schema.key]
        candidates = () if settings.public else _candidates(run.config, schema)
        contract, entropy = Contract.of(frame, staged.layout, key), run.pipeline.keyed("seed", name, staged.fingerprint)
        tables.append(Table(name, staged, schema, contract, candidates, entropy))
    if questions:
        message = "\n".join(f"Table {name!r} {reason}" for name, (_, reason) in questions.items())
        suggestions = {name: setting for name, (setting, _) in questions.items()}
        if list(suggestions.values()) == ["exclude"] * len(tables):
            raise InputError(message)
        raise UndecidedError(message, suggestions)
    refusals.check(run, intake.tables)
    return tables


def _schema(frame: pd.DataFrame, staged: Staged, settings: TableConfig) -> TableSchema:
    columns = {name: column for name, column in settings.columns.items() if name in frame or not column.exclude}
    if unknown := [name for name in columns if name not in frame]:
        raise InputError(f"Table {staged.name!r} has no column {unknown[0]!r}. Correct the name in its configuration.")
    declared_key = staged.key if staged.key and set(staged.key) <= set(frame) else None
    schema = infer_schema(
        frame,
        staged.name,
        key=declared_key if settings.key is None else settings.key,
        person=settings.person,
        kinds={name: Kind(column.kind) for name, column in columns.items() if column.kind},
        sensitive=[name for name, column in columns.items() if column.sensitive],
    )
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


def _question(frame: pd.DataFrame, schema: TableSchema, settings: TableConfig, secret: bytes) -> tuple[str, str] | None:
    """The setting to suggest and the reason, if the table cannot be synthesized as it is."""
    sides = split(np.unique(person_hashes(frame, schema, secret)))
    n_people, (n_training, _, n_control) = len(sides), np.bincount(sides, minlength=len(Side))
    if not settings.accept and looks_like_reference(frame, schema):
        return (
            "public",
            "looks like reference data. If it says nothing about people, mark it public to copy it as it is.",
        )
    size = f"has {n_people:,} people" if schema.person else f"has {n_people:,} rows"
    if n_training < CROWD:
        return (
            "exclude",
            f"{size}, too few to learn from: whatever is learnt must be shared by {CROWD} training people.",
        )
    if not settings.accept and too_small(n_people, n_control):
        return "accept", (
            f"{size}, too few to verify: the privacy gate needs {MIN_PEOPLE} people, with {MIN_CONTROL} held out. "
            "Accept it to publish it labelled as unverified."
        )
    return None


def _candidates(config: Config, schema: TableSchema) -> tuple[str, ...]:
    return tuple(dict.fromkeys(config.generators)) or (CONTESTANTS[:1] if len(schema.columns) > WIDE else CONTESTANTS)
