"""MLflow's registry follows the state: aliases on the champions and challengers, and no version beyond those kept."""

from collections.abc import Iterable

from rowloom.errors import RowloomError
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step

CHAMPION, CHALLENGER = "champion", "challenger"


def _versions(editions: Iterable[Edition]) -> dict[tuple[str, int], str]:
    """The table of each registered model, by its run and its number."""
    tables = (pair for each in editions for pair in each.tables.items())
    return {(t.mlflow_run, t.model_version): name for name, t in tables if t.mlflow_run and t.model_version}


@step("Updating MLflow's registry")
def update_registry(run: Run) -> None:
    try:
        if _versions(run.pipeline.state.editions.values()):
            _align(run)
    except RowloomError as error:
        raise type(error)(f"{error} All else is done, and the next run updates the registry.") from None
    run.pipeline.state.is_registry_behind = False
    run.pipeline.save()


def _align(run: Run) -> None:
    state, editions = run.pipeline.state, run.pipeline.state.editions.values()
    # An operator's shell may lack the variable, and erased people's models would then stay where they are.
    if all(run.tracker.aliases(table) is None for table in set(_versions(editions).values())):
        raise RowloomError(
            "This MLflow store has none of the pipeline's models. Set MLFLOW_TRACKING_URI as its runs have it, "
            "or register them here by one run with --refit."
        )
    holders = {
        alias: _versions(each for each in holding if each.has_models)
        for alias, holding in ((CHAMPION, state.champions), (CHALLENGER, state.challengers))
    }
    kept, retired = _versions(e for e in editions if e.has_models), _versions(e for e in editions if e.is_retired)
    left = run.tracker.align(holders, kept, retired)
    for table in (table for each in holders.values() for version, table in each.items() if version not in left):
        run.note(f"MLflow has lost the model of {table}. Run once with --refit to register it again.")
