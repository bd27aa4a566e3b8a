"""The Prefect flow: real tables in, a gated snapshot out."""

from pathlib import Path

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from rowloom import config as configuration
from rowloom.errors import InputError
from rowloom.flows.making import make
from rowloom.flows.opening import opened, survey
from rowloom.tasks import journal
from rowloom.tasks.journal import Summary
from rowloom.tasks.releases import publishing, registry
from rowloom.tasks.run import Request, Run

rowloom_flow = flow(name="rowloom", persist_result=False, log_prints=False, retries=0)


@rowloom_flow
def synthesize(
    config: str, accept_changes: bool = False, scheduled: bool = False, contest: bool = False, refit: bool = False
) -> Summary:
    """Run the pipeline of a rowloom.yaml. The other parameters are the flags of `rowloom run`."""
    if not config:
        raise InputError("The flow needs the path of a rowloom.yaml. Set ROWLOOM_CONFIG when you deploy it.")
    path, request = Path(config).absolute(), Request(accept_changes, scheduled, contest, refit)
    with opened(configuration.parse(configuration.read(path)), path.parent, request) as run:
        return _steps(run)


def synthesize_open(run: Run) -> Summary:
    """The same flow for a run that the caller has opened. Prefect stores parameters, so it gets only the name."""

    @rowloom_flow
    def named(pipeline: str) -> Summary:
        return _steps(run)

    return named(run.pipeline.name)


def _steps(run: Run) -> Summary:
    journal.enter_flow(run, flow_run.get_id())
    made = make(run, bundles) if (bundles := survey(run)) else []
    if editions := publishing.pending(run):
        publishing.publish(run, editions=editions)
    if run.pipeline.state.is_registry_behind:
        registry.update_registry(run)
    summary = journal.summarize(run, made=made, is_published=bool(editions))
    get_run_logger().info(summary.text)
    return summary
