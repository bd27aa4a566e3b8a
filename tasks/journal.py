"""The record of a pipeline's last runs, and how each one ended."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from uuid import UUID

from rowloom.errors import ContractError, DecisionError, RefusedError, RowloomError
from rowloom.tasks.intake import NEW
from rowloom.tasks.releases.publishing import objection
from rowloom.tasks.run import Run
from rowloom.tasks.state import KILLED, RUNNING, Edition, RunRecord

RUNS_KEPT = 50
_STOPS = {ContractError: "broken contract", RefusedError: "refused", DecisionError: "needs a decision"}


@dataclass(frozen=True)
class Summary:
    """`status` is "published", "unchanged", "kept" or "waiting", and `text` says so to the user."""

    status: str
    snapshot: str | None
    text: str


def status_of(error: BaseException) -> str:
    return next((words for kind, words in _STOPS.items() if isinstance(error, kind)), "failed")


@contextmanager
def recorded(run: Run) -> Iterator[None]:
    """This run has the lock, so any other that is on record as running was killed."""
    for earlier in (each for each in run.pipeline.state.runs if each.status == RUNNING):
        earlier.status = KILLED
    record = _record(run)
    run.pipeline.save()
    try:
        yield
    except BaseException as error:
        record.status, record.text = status_of(error), str(error) if isinstance(error, RowloomError) else ""
        # On a full disk the first error says more.
        with suppress(OSError):
            run.pipeline.save()
        raise


def enter_flow(run: Run, flow_run: str | None) -> None:
    """From here on steps are Prefect's tasks. Nothing else tells Prefect of a killed run that had no worker."""
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound
    from prefect.states import Crashed

    with get_client(sync_client=True) as client:
        for record in (each for each in run.pipeline.state.runs if each.status == KILLED and each.flow_run):
            with suppress(ObjectNotFound):
                if (known := client.read_flow_run(UUID(record.flow_run))).state and known.state.is_running():
                    client.set_flow_run_state(known.id, Crashed(message="Its process was killed."), force=True)
            record.flow_run = None
    run.flow_run = _record(run).flow_run = flow_run
    run.pipeline.save()


def conclude(run: Run, status: str, lines: list[str]) -> Summary:
    summary, record = Summary(status, run.pipeline.state.latest, "\n".join([*lines, *run.notes])), _record(run)
    record.status, record.text = status, summary.text
    run.pipeline.save()
    return summary


def summarize(run: Run, *, made: list[str], is_published: bool) -> Summary:
    """`made` are the lines on the editions that this run made."""
    state, latest, last = run.pipeline.state, run.destination.latest, run.pipeline.state.last
    assert last
    if is_published:
        status, lines = "published", [f"Published {latest}"]
    elif state.challengers:
        status, lines = "waiting", [f"Waiting: {latest} stays as it is."]
    elif last.kept:
        status, lines = "kept", [f"Kept: {latest} stays as it is."]
    else:
        status, lines = "unchanged", [f"Unchanged: {latest} came from the same source and configuration."]
    lines += made
    if last.kept:
        lines += [f"Changed too little to be refitted before max_age: {'; '.join(last.kept)}."]
    lines += [waits(run, edition) for edition in state.challengers]
    if is_published and state.latest:
        lines += [f"Report: {run.destination.report(state.latest)}"]
    if run.operator_report.exists():
        lines += [f"Operator's report (private): {run.operator_report}"]
    if new := [name for name, why in last.left_out.items() if why == NEW]:
        lines += [f"New in the source, and left out: {', '.join(new)}. To use them, run once with --accept-changes."]
    if last.skipped:
        lines += [f"Not read, as they are not tables: {', '.join(last.skipped)}."]
    return conclude(run, status, lines)


def waits(run: Run, challenger: Edition) -> str:
    return f"The challenger for {challenger.name} waits for `rowloom promote`, as {objection(run, challenger)}."


def _record(run: Run) -> RunRecord:
    state = run.pipeline.state
    if not state.runs or state.runs[-1].id != run.id:
        state.runs = [*state.runs, RunRecord(id=run.id, started_at=run.started_at)][-RUNS_KEPT:]
    return state.runs[-1]
