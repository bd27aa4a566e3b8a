"""The Prefect flow: real tables in, a gated snapshot out."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from prefect import flow
from prefect.runtime import flow_run

from rowloom import config as configuration
from rowloom.errors import InputError
from rowloom.flows.making import carry_out
from rowloom.flows.opening import opened
from rowloom.tasks import journal
from rowloom.tasks.artifacts import with_summary
from rowloom.tasks.journal import Summary
from rowloom.tasks.run import Request, Run
from rowloom.tasks.webhook import hearing_of_mistakes

rowloom_flow = flow(name="rowloom", persist_result=False, log_prints=False, retries=0)


@rowloom_flow
def synthesize(
    config: str, accept_changes: bool = False, scheduled: bool = False, contest: bool = False, refit: bool = False
) -> Summary:
    """Run the pipeline of a rowloom.yaml. The other parameters are the flags of `rowloom run`."""

    def work(file: Path) -> Summary:
        with hearing_of_mistakes(file):
            settings = configuration.parse(configuration.read(file))
        with opened(settings, file.parent, Request(accept_changes, scheduled, contest, refit, queues=True)) as run:
            return _steps(run)

    return deployed(config, work)


def deployed(config: str, work: Callable[[Path], Summary]) -> Summary:
    """The body of a deployment's flow. The terminal of its worker, or of `rowloom serve`, sees how it ended."""
    if not config:
        raise InputError("The flow needs the path of a rowloom.yaml. Set ROWLOOM_CONFIG when you deploy it.")
    return with_summary(partial(work, Path(config).absolute()), show=partial(print, flush=True))


def synthesize_open(run: Run) -> Summary:
    """The same flow for a run that the caller has opened. Prefect stores parameters, so it gets only the name."""

    @rowloom_flow
    def named(pipeline: str) -> Summary:
        return with_summary(partial(_steps, run))

    return named(run.pipeline.name)


def _steps(run: Run) -> Summary:
    journal.enter_flow(run, flow_run.get_id())
    return carry_out(run)
