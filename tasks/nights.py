"""What a run has to do: each edition is unchanged, kept though its tables have changed, or due for a refit."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

from rowloom.expectations.contract import types_of
from rowloom.tasks import contracts
from rowloom.tasks.glance import glance
from rowloom.tasks.intake import EXCLUDED, Staged, ingest
from rowloom.tasks.releases.archive import Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition, Glance, LastGoodRun
from rowloom.tasks.step import step

GROWTH = 0.02
"""By how much a table's size may move before a scheduled run refits it."""


@dataclass(frozen=True)
class Night:
    """`due` says why each edition must be made again, by its id. Those `kept` wait, though their tables changed."""

    due: dict[str, str]
    kept: list[Edition]
    has_new_tables: bool

    @property
    def has_work(self) -> bool:
        return bool(self.due) or self.has_new_tables


def settings(run: Run, tables: Iterable[Staged]) -> str:
    """A hash of all but the rows that decides how these tables are made."""

    def of(table: Staged) -> str:
        types = sorted(types_of(table.layout).items())
        columns = [(name, held, table.definition.column(name)) for name, held in types]
        keys = table.key, table.hidden, table.unique, table.references, table.definition.checks
        return repr((table.name, run.settings(table.name), columns, keys))

    return run.pipeline.keyed("edition", str(run.config.scale), *sorted(map(of, tables)))


@step("Looking for changes", once=True)
def look(run: Run) -> str | None:
    """A digest of the configuration and of the source's cheap fingerprint, if it offers one."""
    run.destination.check({})
    if (seen := glance(run)) is None:
        return None
    suites = [path.read_text("latin-1") for name in run.config.tables for path in contracts.suite_files(run, name)]
    configuration = json.dumps(run.config.model_dump(mode="json"), sort_keys=True)
    return run.pipeline.keyed("glance", version("rowloom"), seen, configuration, *suites)


def is_quiet(run: Run) -> bool:
    """Whether all is as the last run left it, so that nothing need be staged."""
    state = run.pipeline.state
    if run.request.is_insistent or not state.glance or state.glance.digest != run.result(look):
        return False
    is_due = state.glance.until and (not run.request.is_scheduled or state.glance.until <= run.started_at)
    return not is_due and all(each.has_models and Shelf.of(run.pipeline, each).is_whole() for each in state.newest)


@step("Comparing the source with the last snapshot", once=True)
def decide(run: Run) -> Night:
    tables, newest = run.result(ingest).tables, run.pipeline.state.newest
    due = {edition.id: why for edition in newest if (why := _why_due(run, edition))}
    kept = [edition for edition in newest if edition.id not in due and _has_changed(run, edition)]
    return Night(due, kept, bool(tables.keys() - {name for edition in newest for name in edition.tables}) or not newest)


def remember(run: Run) -> None:
    """Note that this source and configuration leave nothing to make, until a kept edition is too old."""
    state, intake, digest = run.pipeline.state, run.result(ingest), run.result(look)
    kept = [edition for edition in run.result(decide).kept if edition.id in state.lineup]
    state.last = LastGoodRun(
        left_out=intake.left_out,
        excluded=intake.left_out_as(EXCLUDED),
        skipped=list(intake.skipped),
        kept=[edition.name for edition in kept],
    )
    until = min((_expiry(run, edition) for edition in kept), default=None)
    state.glance = Glance(digest=digest, until=until) if digest else None


def _expiry(run: Run, edition: Edition) -> datetime:
    """A little early, as a schedule starts its runs some minutes sooner or later each time."""
    return edition.read_at + run.config.max_age * 0.99


def _has_changed(run: Run, edition: Edition) -> bool:
    tables = run.result(ingest).tables
    return any(table.fingerprint != run.fingerprint(tables[name].fingerprint) for name, table in edition.tables.items())


def _why_due(run: Run, edition: Edition) -> str:
    tables, shelf = run.result(ingest).tables, Shelf.of(run.pipeline, edition)
    if edition.tables.keys() - tables or edition.settings != settings(run, map(tables.__getitem__, edition.tables)):
        return "the configuration or the columns have changed"
    if edition.is_retired:
        return "a person was erased"
    if not shelf.is_whole():
        return "the stored copy is damaged"
    if run.request.refit:
        return "a refit was asked for"
    if not _has_changed(run, edition):
        return ""
    # A copy of public rows tells nothing new, however often it is made.
    if not run.request.is_scheduled or run.request.accept_changes or not edition.learnt:
        return "the source has changed"
    if run.started_at >= _expiry(run, edition):
        return "the snapshot has reached max_age"
    for name, table in edition.tables.items():
        if (moved := abs(tables[name].rows - table.contract.rows)) and moved >= GROWTH * table.contract.rows:
            return f"the size of {name!r} has moved by {moved / max(table.contract.rows, 1):.0%}"
    for name, dossier in shelf.read().tables.items():
        profile = dossier.learnt and dossier.learnt.profile
        if profile and (drifted := profile.drifted(tables[name].frame())):
            return f"{name!r} has drifted in {' with '.join(map(repr, drifted[0]))}{' and more' * (len(drifted) > 1)}"
    return ""
