"""Reach Dask, MLflow and the staging URL before the first fit, so that a run which cannot use them fails at once."""

from contextlib import suppress

from rowloom.errors import RowloomError
from rowloom.tasks import neural
from rowloom.tasks.planning import plan
from rowloom.tasks.run import Run
from rowloom.tasks.staging import Staging
from rowloom.tasks.step import step


@step("Starting Dask and MLflow", once=True)
def start_services(run: Run) -> neural.Placement:
    if not any(bundle.units and bundle.is_tried for bundle in run.result(plan)):
        return neural.Placement()
    # In this order, the workers start while MLflow opens its store.
    _ = run.client, run.tracker
    if run.staging:
        Staging.of(run).clear()
        run.services.callback(_tidy, Staging.of(run))
    return neural.place(run)


def _tidy(staging: Staging) -> None:
    """If this fails, the next run does it."""
    with suppress(RowloomError):
        staging.clear()
