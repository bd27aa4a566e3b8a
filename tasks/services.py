"""Start Dask and MLflow before the first fit, so that a run which cannot use them fails at once."""

from rowloom.tasks import neural
from rowloom.tasks.planning import plan
from rowloom.tasks.run import Run
from rowloom.tasks.step import step


@step("Starting Dask and MLflow")
def start_services(run: Run) -> neural.Placement:
    if not any(table.candidates for table in run.result(plan)):
        return neural.Placement()
    # In this order, the workers start while MLflow opens its store.
    _ = run.client, run.tracker
    return neural.place(run)
