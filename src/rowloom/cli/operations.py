"""The commands that work on a pipeline which has run, from the folder of its rowloom.yaml or of its private state."""

import sys
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rowloom.cli import terminal
from rowloom.errors import InputError

if TYPE_CHECKING:
    from rowloom.tasks.home import Pipeline
    from rowloom.tasks.run import Run

CONFIG = Path("rowloom.yaml")

_destination = click.option("--to", "destination", metavar="DEST", help="The destination, if there is no rowloom.yaml.")


def _which(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--name", help="The pipeline's name, if the private state has several.")(command)
    return click.option("--config", "file", type=Path, metavar="FILE", help=f"In place of ./{CONFIG}.")(command)


@click.command(short_help="Show the snapshot, what waits, and the last runs.")
@_which
def status(**which: Any) -> None:
    """Show the latest snapshot, the champions, what waits for a decision, and the last runs."""
    from rowloom.tasks.status import describe

    click.echo("\n".join(describe(_pipeline(**which))))


@click.command()
@click.option("--operator", is_flag=True, help="The private report, with privacy scores, on the newest models.")
@_which
def report(operator: bool, **which: Any) -> None:
    """Open the report on the latest snapshot, and print its path."""
    from rowloom.tasks import status

    click.echo(path := status.report(_pipeline(**which), operator=operator))
    if sys.stdout.isatty():
        webbrowser.open(path.as_uri())


@click.command()
@click.argument("table")
@click.option("--rows", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--where", multiple=True, metavar="CONDITION", help="plan=gold, plan=gold,basic, age=30..40 or age>=30.")
@click.option("--seed", type=click.IntRange(0), help="The same seed gives the same rows.")
@click.option("-o", "--output", type=Path, required=True, metavar="FILE", help="A .parquet or .csv file.")
@_which
def sample(table: str, rows: int, where: tuple[str, ...], seed: int | None, output: Path, **which: Any) -> None:
    """Draw more rows of TABLE from its champion. They have not met the gate, so they are not for analysts."""
    from rowloom.tasks.releases import champions

    for line in champions.sample(_pipeline(**which), table, rows, output, where=where, seed=seed):
        click.echo(line)


@click.command()
@click.argument("tables", nargs=-1, metavar="[TABLE]...")
@_destination
@_which
def promote(tables: tuple[str, ...], **which: Any) -> None:
    """Make the waiting challengers champions, and publish them. Related tables go together."""
    from rowloom.flows import operations

    with _opened(**which) as run:
        summary = operations.promote(run, tables)
    click.echo(summary.text)


@click.command()
@_destination
@_which
def rollback(**which: Any) -> None:
    """Restore the previous snapshot and its champions. `rowloom promote` undoes this."""
    from rowloom.flows import operations

    with _opened(**which) as run:
        summary = operations.rollback(run)
    click.echo(summary.text)


@click.command()
@click.option("--keep", type=click.IntRange(1), help="How many snapshots stay. The default is 30.")
@_destination
@_which
def prune(**which: Any) -> None:
    """Delete old snapshots and their models. The latest snapshot and the champions always stay."""
    from rowloom.flows import operations

    with _opened(**which) as run:
        summary = operations.prune(run)
    click.echo(summary.text)


@click.command(short_help="Delete the models that learnt from erased people.")
@click.argument("table")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@_which
def erase(table: str, ids: tuple[str, ...], **which: Any) -> None:
    """Delete every model of TABLE and its relatives, after people were erased from it. The next run refits them.

    People named by ID are never learnt from again, even while the source still has them.
    """
    from rowloom.flows import operations

    with _opened(**which, destination="") as run:
        summary = operations.erase(run, table, ids)
    click.echo(summary.text)


COMMANDS = [status, report, sample, promote, rollback, prune, erase]


def _pipeline(file: Path | None, name: str | None) -> "Pipeline":
    from rowloom.tasks import run

    return run.find(file or (CONFIG if CONFIG.exists() else None), name)


def _as_flagged(pipeline: "Pipeline") -> dict[str, Any]:
    """Without a file, the tables that earlier runs copied stand for their --public flags."""
    copied = (name for each in pipeline.state.editions.values() for name in each.tables.keys() - each.learnt)
    return {"tables": {name: {"public": True} for name in copied}}


@contextmanager
def _opened(file: Path | None, name: str | None, **flags: Any) -> Iterator["Run"]:
    """The source's settings are not read, so its variables need not be set."""
    from rowloom import config
    from rowloom.tasks.locations import DESTINATION_PASSWORD, locate
    from rowloom.tasks.run import OPERATOR_SETTINGS, open_run
    from rowloom.tasks.step import without_cells

    file = file or (CONFIG if CONFIG.exists() else None)
    given = {key: value for key, value in flags.items() if value is not None}
    if given.get("destination"):
        given["destination"] = locate(given["destination"], Path.cwd(), DESTINATION_PASSWORD)
    pipeline = _pipeline(file, name)
    settings = (config.read(file, only=OPERATOR_SETTINGS - given.keys()) if file else _as_flagged(pipeline)) | given
    if "destination" not in settings:
        raise InputError("Say where the snapshots are, with --to DEST.")
    settings |= {"name": pipeline.name, "source": ""}
    folder = file.absolute().parent if file else Path.cwd()
    with terminal.progress() as progress, without_cells("The command"), open_run(config.parse(settings), folder) as run:
        run.progress = progress
        yield run
