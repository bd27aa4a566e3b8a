"""What the user sees: our progress and results, and nothing of the libraries'."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rowloom.expectations.privacy.verdict import Verdict

_QUIET = {
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
}


def quiet_libraries() -> None:
    """They read these settings as they are imported."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """One line that says what the run is doing and counts its fits. It is drawn on a terminal only."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    doing, fits = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[fits]}")
    columns = SpinnerColumn(), doing, BarColumn(), fits, TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as bar:
        line = bar.add_task("Starting", total=None, fits="")

        def update(description: str, done: int, total: int) -> None:
            # Rich stops the clock of a task that reaches its total, and has no call that takes a total away.
            bar.tasks[0].total = total + 0.01 if total else None
            bar.update(line, description=description, completed=done, fits=f"{done}/{total} fits" if total else "")

        yield update


def show_check(verdict: "Verdict", scores: dict[str, float], *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"passed": verdict.passed, **verdict.operator_view(), "fidelity": scores}, indent=2))
        return
    click.echo(verdict.message)
    click.echo("\nPrivacy checks")
    for result in verdict.results:
        figures = result.figures
        measured = (
            f"{figures.unit} {figures.excess:g}, limit {figures.limit:g}"
            if figures and figures.excess is not None
            else ""
        )
        click.echo(f"  {result.check:<24}{result.outcome:<16}{measured}".rstrip())
    click.echo("\nFidelity")
    for name, score in scores.items():
        click.echo(f"  {name:<23} {score:g}")
