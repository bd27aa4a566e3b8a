"""The commands and their options. Each imports its work only when it runs, so help and mistakes answer at once."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rowloom.cli import operations, terminal
from rowloom.errors import RefusedError, RowloomError
from rowloom.tasks.locations import without_secrets

_destination = click.option(
    "--to",
    "destination",
    metavar="DEST",
    help="A folder, s3://BUCKET/FOLDER, a .duckdb or .sqlite file, or postgresql://HOST/DATABASE?schema=NAME.",
)
_source = click.argument("source", default=str(operations.CONFIG))
_GENERATOR = "A generator to enter in the contest, such as cascade or forest."
_name = click.option("--name", help="The pipeline's name. By default it comes from SOURCE and DEST.")


def _choice(command: Callable[..., None]) -> Callable[..., None]:
    """The options that choose what is read."""
    for option, name, metavar, words in [
        ("--query", "queries", "NAME=SQL", "Read this query's rows as a table."),
        ("--include", "include", "TABLE", "Read only the tables and views that are named so."),
        ("--schema", "schemas", "SCHEMA", "Read this schema, in place of the database's default one."),
    ]:
        command = click.option(option, name, multiple=True, metavar=metavar, help=words)(command)
    return command


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which a new user needs them."""
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="rowloom")
def rowloom() -> None:
    """Learn real tables, and publish synthetic snapshots that have passed a privacy gate.

    Start with `rowloom demo`, or with `rowloom run customers.csv --to out`.

    Exit status: 0 published or unchanged, 2 bad input or configuration, 3 the source broke its contract, 4 the gate
    refused or a table needs a decision, 1 anything else.
    """


@rowloom.command(short_help="Publish a snapshot of a made-up shop.")
@click.option("--folder", type=Path, default="rowloom-demo", show_default=True, help="Where all of it goes.")
def demo(folder: Path) -> None:
    """Build a made-up shop's warehouse, and publish a snapshot of it."""
    from rowloom.cli import pipeline, shop

    configuration = shop.build(folder)
    click.echo(f"The shop in {folder} is made up: none of its customers or sales are real.")
    pipeline.run(str(configuration), {}, ["run", str(configuration)])


@rowloom.command(short_help="Publish a snapshot of a file, a folder or a database.")
@_source
@_destination
@_choice
@click.option("--generator", "generators", multiple=True, metavar="NAME", help=_GENERATOR)
@click.option("--effort", metavar="LEVEL", help="quick, normal (the default) or best.")
@click.option("--scale", type=float, help="Synthetic rows for each real one. The default is 1.")
@click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to train on, in place of local workers.")
@click.option("--staging", metavar="URL", help="A place that the cluster's workers share, for a large output.")
@click.option("--judge/--no-judge", default=None, help="Score with SAINT too. By default, only with a GPU.")
@click.option("--person", multiple=True, metavar="TABLE.COLUMN", help="Whose a row is. By default it is inferred.")
@click.option("--public", multiple=True, metavar="TABLE", help="Copy this reference table as it is.")
@click.option("--accept", multiple=True, metavar="TABLE", help="Publish this table though it is too small to verify.")
@click.option("--exclude", multiple=True, metavar="TABLE[.COLUMN]", help="Leave this out.")
@click.option("--accept-changes", is_flag=True, help="Take today's tables, columns and types as the new contract.")
@click.option("--scheduled", is_flag=True, help="Keep the snapshot until drift, 2% of growth or max_age. For cron.")
@click.option("--contest", is_flag=True, help="Audit all releases together, and let every generator challenge again.")
@click.option("--refit", is_flag=True, help="Make every table again, though nothing has changed.")
@_name
@click.pass_obj
def run(arguments: list[str], /, source: str, **flags: Any) -> None:
    """Publish a snapshot of SOURCE: a file, a folder of files, the URL of either or of a database, or a rowloom.yaml.

    Without SOURCE, it is ./rowloom.yaml. Options override that file, and those that take a name may be repeated.
    """
    from rowloom.cli import pipeline

    pipeline.run(source, flags, arguments)


@rowloom.command(short_help="Write a rowloom.yaml for a source.")
@click.argument("source")
@_destination
@_choice
@click.option("--exclude", multiple=True, metavar="TABLE[.COLUMN]", help="Leave this out.")
def init(source: str, **flags: Any) -> None:
    """Write a rowloom.yaml with the kinds, keys, people and rules that are found in SOURCE."""
    from rowloom.cli import pipeline

    pipeline.init(source, flags)


@rowloom.command(short_help="Run the schedule of a rowloom.yaml on this machine.")
@click.argument("file", type=Path, default=operations.CONFIG)
def serve(file: Path) -> None:
    """Run the schedule of a rowloom.yaml on this machine, with Prefect's and MLflow's web interfaces."""
    from rowloom.flows import serving

    raise click.exceptions.Exit(serving.serve(file))


for _command in operations.COMMANDS:
    rowloom.add_command(_command)


@rowloom.command()
@_source
@_destination
@click.option("--table", required=True, help="The table that was refused.")
@_name
def clear(source: str, table: str, **flags: Any) -> None:
    """Let a refused table meet the gate again. The next manifest records it.

    SOURCE, DEST and the name are those of the run that was refused.
    """
    from rowloom.cli import pipeline

    pipeline.clear(source, flags, table)


@rowloom.command(short_help="Gate and score any tool's synthetic table.")
@click.argument("synthetic")
@click.option(
    "--train", "training", required=True, metavar="FILE", help="The real rows that SYNTHETIC was learnt from."
)
@click.option("--control", required=True, metavar="FILE", help="Real rows of other people, never learnt from.")
@click.option("--person", multiple=True, metavar="COLUMN", help="Whose a row is. By default it is inferred.")
@click.option("--accept", "accepted", is_flag=True, help="Judge the table though it is too small to verify.")
@click.option("--full", is_flag=True, help="Add the costly fidelity scores.")
@click.option("--target", metavar="COLUMN", help="Add scores for models that predict this column.")
@click.option("--judge", is_flag=True, help="Add SAINT's detection and utility. It needs the `neural` extra.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def check(as_json: bool, **arguments: Any) -> None:
    """Put any tool's output through the privacy gate, and score its fidelity."""
    from rowloom.tasks import checking
    from rowloom.tasks.step import without_cells

    with without_cells("The check"):
        verdict, scores = checking.check(**arguments)
    terminal.show_check(verdict, scores, as_json=as_json)
    if not verdict.passed:
        raise click.exceptions.Exit(RefusedError.exit_status)


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # A scheduler's request to stop then deletes the staged data, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal.quiet_libraries()
    try:
        return int(rowloom.main(arguments or ["--help"], "rowloom", standalone_mode=False, obj=arguments) or 0)
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
        # Click repeats what it does not understand, such as a URL that has lost its --to.
        for word in (part for argument in arguments for part in (argument, argument.partition("=")[2])):
            message = message.replace(word, without_secrets(word))
    except click.Abort:
        message, status = "Interrupted.", 1
    except RowloomError as error:
        message, status = "\n".join([str(error), *getattr(error, "__notes__", ())]), error.exit_status
    click.echo(f"rowloom: {message}", err=True)
    return status
