"""MLflow's registry follows the state: aliases on the champions and challengers, and no version beyond those kept."""

from collections.abc import Iterable

from rowloom.errors import RowloomError
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step

CHAMPION, CHALLENGER = "champion", "challenger"


def versions(editions: Iterable[Edition]) -> list[tuple[str, int]]:
    """Each registered model's table and version."""
    return [(name, t.model_version) for each in editions for name, t in each.tables.items() if t.model_version]


@step("Updating MLflow's registry")
def update_registry(run: Run) -> None:
    try:
        if versions(run.pipeline.state.editions.values()):
            _align(run)
    except RowloomError as error:
        raise type(error)(f"{error} All else is done, and the next run updates the registry.") from None
    run.pipeline.state.is_registry_behind = False
    run.pipeline.save()


def _align(run: Run) -> None:
    state, editions = run.pipeline.state, run.pipeline.state.editions.values()
    # An operator's shell may lack the variable, and erased people's models would then stay where they are.
    if all(run.tracker.aliases(table) is None for table in dict(versions(editions))):
        raise RowloomError(
            "This MLflow store has none of the pipeline's models. Set MLFLOW_TRACKING_URI as its runs have it, "
            "or register them here by one run with --refit."
        )
    holders = {
        alias: dict(versions(each for each in holding if each.has_models))
        for alias, holding in ((CHAMPION, state.champions), (CHALLENGER, state.challengers))
    }
    kept, retired = versions(e for e in editions if e.has_models), versions(e for e in editions if e.is_retired)
    for table in run.tracker.align(holders, kept, retired):
        run.note(f"MLflow has lost the model of {table}. Run once with --refit to register it again.")
