"""Read the source, stage what may be used, and hold it to the contract of the last good run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.tables.identifiers import headings
from rowloom.tables.schema import Limits
from rowloom.tasks import sources
from rowloom.tasks.databases import checks
from rowloom.tasks.run import Run
from rowloom.tasks.sources import survey
from rowloom.tasks.step import step

NEW = "New since the last snapshot, and left out until somebody says that it may be used."
EXCLUDED = "Left out by the configuration."

_PERSONAL = [headings.PERSON, headings.PERSON_ID, headings.PERSON_NUMBER, headings.FULL_NAME, headings.LOGIN]
_PERSONAL += [headings.EMAIL, headings.PHONE, headings.ACCOUNT]


@dataclass(frozen=True)
class Staged:
    """A source table in the staging folder.

    `hidden` are excluded columns that may say whose each row is. Without them a person with ten rows would count as
    ten people, so they are read, though never published.

    `rows`, `nulls` (by published column) and `fingerprint` are of the whole table. `share` is the chance that a person
    is in `frame()`.
    """

    name: str
    folder: Path
    rows: int
    nulls: dict[str, int]
    fingerprint: str
    share: float
    key: tuple[str, ...]
    hidden: tuple[str, ...]
    unique: tuple[tuple[str, ...], ...]
    references: tuple[sources.Reference, ...]
    definition: sources.Definition

    @property
    def path(self) -> Path:
        return self.folder / "source.parquet"

    @property
    def layout(self) -> pa.Schema:
        """The columns to publish, with their types."""
        stored = pq.read_schema(self.path)
        return pa.schema([field for field in stored if field.name not in self.hidden], stored.metadata)

    @property
    def limits(self) -> dict[str, Limits]:
        """What the definitions of the published columns allow."""
        return limits(self.layout, self.definition)

    def frame(self) -> pd.DataFrame:
        return sources.to_frame(pq.read_table(self.path))


@dataclass(frozen=True)
class Intake:
    """`left_out` says why, by "table" or "table.column"."""

    tables: dict[str, Staged]
    left_out: dict[str, str]
    skipped: tuple[str, ...]
    read_at: datetime

    def left_out_as(self, reason: str) -> list[str]:
        return [name for name, why in self.left_out.items() if why == reason]


def limits(layout: pa.Schema, definition: sources.Definition) -> dict[str, Limits]:
    enumerated = checks.enumerated(definition)
    # An array of an enum is no label.
    closed = {f.name for f in layout if f.name in enumerated and not (f.type.num_fields or f.type == pa.json_())}
    columns = {name: definition.column(name) for name in layout.names}
    return {name: Limits(column.required, column.width, name in closed) for name, column in columns.items()}


def glance(run: Run) -> str | None:
    """A cheap fingerprint of what the run would read, which changes whenever that does. None if there is none."""
    return None


@step("Reading the source", once=True)
def ingest(run: Run) -> Intake:
    read_at = datetime.now(UTC)
    source = _read(run)
    left_out = dict.fromkeys(source.excluded, EXCLUDED) | dict.fromkeys(_newcomers(run, source), NEW)
    tables = {name: _without(table, left_out, NEW) for name, table in source.tables.items() if name not in left_out}
    staged = {}
    for number, (name, table) in enumerate(tables.items()):
        folder, hidden = run.pipeline.staging / str(number), tuple(_among(table, left_out, EXCLUDED))
        declared = table.unique, table.references, table.definition
        nulls = {k: int(n) for k, n in sources.to_frame(table.rows).isna().sum().items() if k not in hidden}
        whole = len(table.rows), nulls, survey.fingerprint(table.rows)
        staged[name] = Staged(name, folder, *whole, 1.0, table.key, hidden, *declared)
        (folder / "output").mkdir(parents=True)
        pq.write_table(table.rows, staged[name].path)
    run.destination.check({name: table.layout.names for name, table in staged.items()})
    return Intake(staged, left_out, source.skipped, read_at)


def _read(run: Run) -> sources.Source:
    """The tables keep their hidden columns, which still count among the excluded."""
    config = run.config
    formats = {
        name: {column: settings.format for column, settings in table.columns.items() if settings.format}
        for name, table in config.tables.items()
    }
    formats = {name: columns for name, columns in formats.items() if columns}
    choice, hidden = sources.Choice.of(config), partial(_may_name_people, run)
    return sources.read(run.source, choice=choice, exclude=config.exclusions, hidden=hidden, formats=formats)


def _may_name_people(run: Run, table: str, column: str) -> bool:
    settings = run.config.table(table)
    if settings.person is not None:
        return column in settings.person
    return not settings.public and any(pattern.search(headings.words(column)) for pattern in _PERSONAL)


def _newcomers(run: Run, source: sources.Source) -> list[str]:
    """Tables and columns that the last good run did not see, and that the configuration does not name."""
    last = run.pipeline.state.last
    if last is None or run.request.accept_changes:
        return []
    new = []
    for name, table in source.tables.items():
        if contract := last.contracts.get(name):
            known = {*contract.types, *run.config.table(name).named_columns}
            new += [f"{name}.{column}" for column in table.rows.column_names if column not in known]
        elif name not in (*run.config.tables, *run.config.include, *run.config.queries):
            new.append(name)
    return [name for name in new if name not in last.excluded and name not in source.excluded]


def _among(table: sources.SourceTable, left_out: dict[str, str], reason: str) -> list[str]:
    return [column for column in table.rows.column_names if left_out.get(f"{table.name}.{column}") == reason]


def _without(table: sources.SourceTable, left_out: dict[str, str], reason: str) -> sources.SourceTable:
    return table.without(_among(table, left_out, reason))
