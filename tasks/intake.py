"""Read the source, and stage what may be used of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.config import Config
from rowloom.tables.identifiers import headings
from rowloom.tables.schema import Limits
from rowloom.tasks import sources
from rowloom.tasks.capping import drawing, pushdown
from rowloom.tasks.databases import checks
from rowloom.tasks.run import Run
from rowloom.tasks.sources import tally
from rowloom.tasks.sources.catalog import Exclusions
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

    `rows`, `nulls` (by published column) and `fingerprint` are of the whole table. `share` is the part of its people
    that are in `frame()`, and is the same for all the tables whose rows they own.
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
    def copy(self) -> Path:
        """All the rows of a public table."""
        return self.folder / "whole.parquet"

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

    def public_frames(self) -> Iterator[pd.DataFrame]:
        with pq.ParquetFile(self.copy, pre_buffer=False) as file:
            yield from (sources.to_frame(file.read_row_group(number)) for number in range(file.num_row_groups))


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


def exclusions(config: Config) -> Exclusions:
    return Exclusions(config.exclusions, partial(_may_name_people, config))


@step("Reading the source", once=True)
def ingest(run: Run) -> Intake:
    intake = _stage(run)
    pa.default_memory_pool().release_unused()
    return intake


def _stage(run: Run) -> Intake:
    read_at, secret = datetime.now(UTC), run.pipeline.keyed("sample").encode()
    source = _read(run, secret)
    new = [name for table in source.tables.values() for name in _newcomers(run, table)]
    left_out = dict.fromkeys(source.excluded, EXCLUDED) | dict.fromkeys(new, NEW)
    tables = {name: kept for name, table in source.tables.items() if (kept := _admitted(run, table))}
    staged = {}
    for number, (sample, share) in enumerate(drawing.sampled(run.config, tables, secret)):
        name, table = sample.name, tables[sample.name]
        hidden = tuple(column for column in table.rows.column_names if f"{name}.{column}" in source.excluded)
        whole = table.whole or tally.of(table.rows)
        staged[name] = Staged(
            name,
            run.pipeline.staging / str(number),
            whole.rows,
            {column: count for column, count in whole.nulls.items() if column not in hidden},
            tally.fingerprint(table.rows.schema, whole),
            share,
            sample.key,
            hidden,
            table.unique,
            table.references,
            table.definition,
        )
        _write(staged[name], sample.rows, table.rows if run.config.table(name).public else None)
    run.destination.check({name: table.layout.names for name, table in staged.items()})
    return Intake(staged, left_out, source.skipped, read_at)


def _write(staged: Staged, sample: pa.Table, public: sources.Spool | None) -> None:
    (staged.folder / "output").mkdir(parents=True, exist_ok=True)
    pq.write_table(sample, staged.path)
    if public is not None:
        with pq.ParquetWriter(staged.copy, public.schema) as writer:
            for _, batch in public.tables():
                writer.write_table(batch)


def _read(run: Run, secret: bytes) -> sources.Source:
    """The tables keep their hidden columns, which still count among the excluded."""
    config = run.config
    formats = {
        name: {column: settings.format for column, settings in table.columns.items() if settings.format}
        for name, table in config.tables.items()
    }
    return sources.stream(
        run.source,
        choice=sources.Choice.of(config),
        exclude=config.exclusions,
        hidden=exclusions(config).hidden,
        formats={name: columns for name, columns in formats.items() if columns},
        thin=partial(pushdown.thinned, config, secret, partial(_admitted, run)),
    )


def _may_name_people(config: Config, table: str, column: str) -> bool:
    settings = config.table(table)
    if settings.person is not None:
        return column in settings.person
    return not settings.public and any(pattern.search(headings.words(column)) for pattern in _PERSONAL)


def _newcomers(run: Run, table: sources.SourceTable) -> list[str]:
    """The table or the columns that the last good run did not see, and that the configuration does not name."""
    name, config, last = table.name, run.config, run.pipeline.state.last
    if last is None or run.request.accept_changes:
        return []
    if contract := run.pipeline.state.contracts.get(name):
        known = {*contract.types, *config.table(name).named_columns}
        new = [f"{name}.{column}" for column in table.rows.column_names if column not in known]
    else:
        new = [] if name in (*config.tables, *config.include, *config.queries) else [name]
    return [each for each in new if each not in last.excluded and each not in config.exclusions]


def _admitted(run: Run, table: sources.SourceTable) -> sources.SourceTable | None:
    """Without what is new."""
    if table.name in (new := _newcomers(run, table)):
        return None
    return table.without([column for column in table.rows.column_names if f"{table.name}.{column}" in new])
