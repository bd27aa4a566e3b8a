"""A table's configuration, held against what rowloom knows and against the table itself."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from rowloom.config import Config, TableConfig
from rowloom.errors import InputError
from rowloom.generators.registry import EFFORTS, GENERATORS, check_installed
from rowloom.tables.identifiers import headings
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.rules.language import parse
from rowloom.tables.schema import Kind, TableSchema
from rowloom.tasks import judging, relations
from rowloom.tasks.intake import Staged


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


def schema_of(frame: pd.DataFrame, staged: Staged, settings: TableConfig, keys: Sequence[ForeignKey]) -> TableSchema:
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


def check_impersonal(schema: TableSchema, keys: Sequence[ForeignKey]) -> None:
    """A foreign key is judged by the table that it points to."""
    pointing = {name for key in keys if key.table == schema.name for name in key.columns}
    for column in (column for column in schema.columns if column.name not in pointing):
        if (column.name,) != schema.key and headings.PERSON_ID.search(headings.words(column.name)):
            raise InputError(
                f"Table {schema.name!r} refers to people in column {column.name!r}, so it cannot be public."
            )
