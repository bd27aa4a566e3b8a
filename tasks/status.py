"""A pipeline's state in words: its snapshot, its models, what waits for a decision, and its last runs."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from rowloom.errors import InputError
from rowloom.tasks.home import Pipeline
from rowloom.tasks.releases import archive
from rowloom.tasks.state import KILLED, RUNNING, Edition

RUNS_SHOWN = 5


def describe(pipeline: Pipeline) -> Iterator[str]:
    state = pipeline.state
    yield f"Pipeline {pipeline.name}: " + (f"analysts see {state.latest}." if state.latest else "nothing is published.")
    if state.champions:
        yield "\nChampions"
        yield from (line for edition in state.champions for line in _models(edition))
    for edition in state.challengers:
        yield f"\nWaiting for `rowloom promote`{edition.objection and f', as {edition.objection}'}"
        yield from _models(edition)
    for refusal in state.held:
        yield f"\nRefused at {_time(refusal.refused_at)}\n{textwrap.indent(refusal.message, '  ')}"
    yield "\nLast runs"
    for record in reversed(state.runs[-RUNS_SHOWN:]):
        is_dead = record.status == RUNNING and not pipeline.is_busy()
        yield f"  {_time(record.started_at)}  {KILLED if is_dead else record.status}"
        if record is state.runs[-1] and record.text:
            yield textwrap.indent(record.text, "    ")


def report(pipeline: Pipeline, *, operator: bool) -> Path:
    """The analysts' report on the latest snapshot, or the operator's on the last run that made or refused anything."""
    if operator and pipeline.operator_reports:
        return pipeline.operator_reports[-1]
    if not operator and pipeline.state.latest:
        return archive.snapshot_folder(pipeline, pipeline.state.latest) / archive.REPORT
    other = " Add --operator for the report on what was refused or waits." if pipeline.operator_reports else ""
    raise InputError(f"Pipeline {pipeline.name!r} has published nothing yet.{other}")


def _models(edition: Edition) -> Iterator[str]:
    for name, table in edition.tables.items():
        made = f"version {table.model_version} by {table.generator}" if table.generator else "copied"
        retired = ", retired" if edition.is_retired and table.generator else ""
        yield f"  {name}: {table.rows:,} rows, {made}{retired}, from the source of {_time(edition.read_at)}"


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
