"""A run in the caller's process, with the services that it needs started side by side."""

import gc
import os

from rowloom.flows.opening import Summary, changed_tables, summarize
from rowloom.tasks import prefect_server
from rowloom.tasks.run import Run


def run_now(run: Run) -> Summary:
    """On the server at PREFECT_API_URL, or else on an embedded one, which starts only if there is work to do."""
    if os.environ.get("PREFECT_API_URL"):
        prefect_server.check_named(run.pipeline.home)
    elif changed_tables(run):
        run.progress("Starting Prefect, Dask and MLflow", 0, 0)
        wait_for_server = run.services.enter_context(prefect_server.embedded(run.pipeline.home))
        _load_libraries(run)
        wait_for_server()
    else:
        return summarize(run, [])
    from rowloom.flows.synthesis import synthesize_open

    return synthesize_open(run)


def _load_libraries(run: Run) -> None:
    """The server and the workers start in other processes meanwhile."""
    # Imports make millions of objects that stay alive, and searching those for garbage is a third of their time.
    gc.disable()
    try:
        _ = run.client
        import great_expectations  # noqa: F401 (loaded now, used later)

        import rowloom.flows.synthesis  # noqa: F401 (the same)

        _ = run.tracker
    finally:
        gc.freeze()
        gc.enable()
