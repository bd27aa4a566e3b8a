"""The steps that open a run. They need no service, so bad input and open decisions can stop a run within seconds."""

from dataclasses import dataclass

from rowloom.tasks import intake, planning
from rowloom.tasks.planning import Table
from rowloom.tasks.run import Run


@dataclass(frozen=True)
class Summary:
    """`status` is "published" or "unchanged", and `text` says so to the user."""

    status: str
    snapshot: str
    text: str


def changed_tables(run: Run) -> list[Table]:
    """The tables to publish: none if the latest snapshot came from this very source and configuration."""
    planning.check_settings(run.config)
    intake.ingest(run)
    if intake.is_unchanged(run):
        return []
    intake.validate_source(run)
    return planning.plan(run)


def summarize(run: Run, lines: list[str]) -> Summary:
    """`lines` describe the tables that were published, if any were."""
    read, latest, last = run.result(intake.ingest), run.destination.latest, run.pipeline.state.last
    assert last is not None
    if lines:
        text = [f"Published {latest}", *lines, f"Report: {run.destination.report(last.snapshot)}"]
        text += [f"Operator's report (private): {run.operator_report}"]
    else:
        text = [f"Unchanged: {latest} came from the same source and configuration."]
    if new := read.left_out_as(intake.NEW):
        text += [f"New in the source, and left out: {', '.join(new)}. To use them, run once with --accept-changes."]
    if read.skipped:
        text += [f"Not read, as they are not tables: {', '.join(read.skipped)}."]
    if run.config.schedule:
        text += ["This version does not act on `schedule`. Deploy prefect.yaml to run on a schedule."]
    return Summary("published" if lines else "unchanged", last.snapshot, "\n".join(text))
