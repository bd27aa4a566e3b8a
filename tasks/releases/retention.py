"""Letting go of old snapshots and their models. The latest snapshot, the champions and the challengers stay."""

from rowloom.errors import InputError
from rowloom.tasks.releases import archive
from rowloom.tasks.run import Run
from rowloom.tasks.step import step


@step("Pruning")
def prune(run: Run) -> list[str]:
    """Keep the newest `keep` snapshots and the latest. Returns those that were deleted."""
    pipeline, state, keep = run.pipeline, run.pipeline.state, run.config.keep
    run.destination.check({})
    # A run that was killed may have switched the destination without noting it.
    shown = next(filter(run.destination.holds, reversed(state.snapshots)), None)
    if state.latest and not shown:
        raise InputError(
            f"{run.destination.latest} is no snapshot of this pipeline, so nothing was deleted. "
            "Name the destination of its runs, or run it to restore the snapshot."
        )
    old = [each for each in list(state.snapshots)[:-keep] if each not in (state.latest, shown)]
    for snapshot in old:
        run.destination.forget(snapshot)
        del state.snapshots[snapshot]
    needed = {*state.lineup, *(each for record in state.snapshots.values() for each in record.editions)}
    for edition in state.editions.values():
        edition.is_pruned = edition.id not in needed
    state.is_registry_behind = True
    pipeline.save()
    archive.sweep(pipeline)
    for report in pipeline.operator_reports[:-keep]:
        report.unlink()
    return old
