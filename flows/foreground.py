"""A run in the caller's process, with the services that it needs started side by side."""

import os
from importlib import import_module

from rowloom.flows.opening import end_early, survey
from rowloom.tasks import prefect_server
from rowloom.tasks.journal import Summary
from rowloom.tasks.loading import lasting_objects
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services

_LOADED_MEANWHILE = ("rowloom.flows.synthesis", "great_expectations", "xgboost", "rowloom.expectations.report.charts")
"""Slow imports that the opening steps do without. They are done while the server starts."""


def run_now(run: Run) -> Summary:
    """On the server at PREFECT_API_URL, or else on an embedded one, which starts only if there is work to do."""
    if os.environ.get("PREFECT_API_URL"):
        prefect_server.check_named(run.pipeline.home)
    elif summary := end_early(run):
        return summary
    else:
        wait_for_server = run.services.enter_context(prefect_server.embedded(run.pipeline.home))
        with lasting_objects():
            if survey(run):
                start_services(run)
            run.progress("Starting Prefect", 0, 0)
            for module in _LOADED_MEANWHILE:
                import_module(module)
        wait_for_server()
    from rowloom.flows.synthesis import synthesize_open

    return synthesize_open(run)
