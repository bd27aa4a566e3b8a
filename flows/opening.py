"""The steps that open a run. They need no service, so a quiet night, bad input and open decisions take seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowloom.config import Config
from rowloom.tasks import contracts, intake, journal, nights, notices, planning, settings
from rowloom.tasks.bundles import Bundle
from rowloom.tasks.journal import Summary
from rowloom.tasks.releases import publishing
from rowloom.tasks.run import Request, Run, open_run
from rowloom.tasks.step import without_cells
from rowloom.tasks.webhook import Webhook


@contextmanager
def opened(config: Config, folder: Path, request: Request) -> Iterator[Run]:
    """A run that is on record, however it ends, and whose webhook hears what needs a person."""
    webhook = Webhook(config.webhook, config.name or str(folder))
    with (
        notices.of_failure(webhook),
        without_cells("The run"),
        open_run(config, folder, request) as run,
        journal.recorded(run),
        notices.of_news(webhook, run),
    ):
        yield run


def survey(run: Run) -> list[Bundle]:
    """The source's tables as they go together, or none if there is nothing to make."""
    settings.check_settings(run.config)
    nights.look(run)
    if nights.is_quiet(run):
        return []
    intake.ingest(run)
    contracts.validate_source(run)
    if nights.decide(run).has_work or run.request.is_contest:
        return planning.plan(run)
    nights.remember(run)
    return []


def end_early(run: Run) -> Summary | None:
    """The summary of a run that has nothing to make, to publish or to register."""
    if survey(run) or run.pipeline.state.is_registry_behind or publishing.pending(run):
        return None
    return journal.summarize(run, made=[], is_published=False)
