"""The commands that open a pipeline, and the next command to offer when one stops."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from rowloom import config
from rowloom.cli import terminal
from rowloom.errors import ContractError, InputError


def run(source: str, flags: Mapping[str, Any], arguments: Sequence[str], *, accept_changes: bool = False) -> None:
    """`arguments` are the command as it was typed."""
    settings, folder = _configure(source, flags)
    with terminal.progress() as progress:
        from rowloom.flows.foreground import run_now
        from rowloom.tasks.decisions import UndecidedError
        from rowloom.tasks.refusals import HeldError
        from rowloom.tasks.run import open_run
        from rowloom.tasks.step import without_cells

        try:
            with without_cells("The run"), open_run(settings, folder) as opened:
                opened.accept_changes, opened.progress = accept_changes, progress
                summary = run_now(opened)
        except UndecidedError as error:
            added = [word for table, setting in error.suggestions.items() for word in (f"--{setting}", table)]
            error.add_note(_offer("If you agree, run", *arguments, *added))
            raise
        except ContractError as error:
            error.add_note(_offer("If that is as it should be, run once", *arguments, "--accept-changes"))
            raise
        except HeldError as error:
            given = {"--to": flags.get("destination"), "--name": flags.get("name"), "--table": error.table}
            words = [word for option, value in given.items() if value for word in (option, value)]
            advice = "The refusal holds until the table's configuration changes, or until you mend its cause and run"
            error.add_note(_offer(advice, "clear", source, *words))
            raise
    click.echo(summary.text)


def clear(source: str, flags: Mapping[str, Any], table: str) -> None:
    settings, folder = _configure(source, flags)
    from rowloom.tasks import refusals
    from rowloom.tasks.run import open_run
    from rowloom.tasks.step import without_cells

    with without_cells("Clearing"), open_run(settings, folder) as opened:
        refusals.clear(opened, table)
    click.echo(f"Table {table!r} will meet the gate again in the next run.")


def _configure(source: str, flags: Mapping[str, Any]) -> tuple[config.Config, Path]:
    """The configuration with the flags laid over it, and the folder where its relative paths start."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if source.lower().endswith((".yaml", ".yml")):
        settings, folder = config.read(Path(source)), Path(source).absolute().parent
        if "destination" in given and "://" not in given["destination"]:
            given["destination"] = str(Path(given["destination"]).expanduser().absolute())
    elif "destination" in given:
        settings, folder = {"source": source}, Path.cwd()
    else:
        raise InputError("Say where the snapshots go, with --to DEST.")
    marks = {setting: given.pop(setting, ()) for setting in ("public", "accept", "exclude")}
    base = config.parse(settings | given).model_dump(exclude_defaults=True)
    base["exclude"] = [*base.get("exclude", ()), *marks.pop("exclude")]
    for setting, tables in marks.items():
        for table in tables:
            base.setdefault("tables", {}).setdefault(table, {})[setting] = True
    return config.parse(base), folder


def _offer(advice: str, *arguments: str) -> str:
    return f"{advice}:\n  {shlex.join(['rowloom', *arguments])}"
