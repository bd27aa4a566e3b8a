"""A run in the caller's process, with the services that it needs started side by side."""

import os

from rowloom.flows.opening import Summary, changed_tables, summarize
from rowloom.tasks import prefect_server
from rowloom.tasks.loading import lasting_objects
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services


def run_now(run: Run) -> Summary:
    """On the server at PREFECT_API_URL, or else on an embedded one, which starts only if there is work to do."""
    if os.environ.get("PREFECT_API_URL"):
        prefect_server.check_named(run.pipeline.home)
    elif changed_tables(run):
        wait_for_server = run.services.enter_context(prefect_server.embedded(run.pipeline.home))
        with lasting_objects():
            start_services(run)
            run.progress("Starting Prefect", 0, 0)
            import great_expectations  # noqa: F401 (loaded while the server starts)

            import rowloom.flows.synthesis  # noqa: F401 (the same)
        wait_for_server()
    else:
        return summarize(run, [])
    from rowloom.flows.synthesis import synthesize_open

    return synthesize_open(run)
