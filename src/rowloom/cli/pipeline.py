"""The commands that open a pipeline, and the next command to offer when one stops."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from rowloom import config
from rowloom.cli import terminal
from rowloom.cli.operations import CONFIG
from rowloom.errors import InputError
from rowloom.tasks.locations import DESTINATION_PASSWORD, SOURCE_PASSWORD, locate, without_secrets
from rowloom.tasks.webhook import hearing_of_mistakes

_HOLDS = "The refusal holds until the table's configuration changes, or until you mend its cause and run"
_REQUEST = ("accept_changes", "scheduled", "contest", "refit")


def run(source: str, flags: Mapping[str, Any], arguments: Sequence[str]) -> None:
    """`arguments` are the command as it was typed."""
    with hearing_of_mistakes(Path(source)) if _is_configuration(source) else nullcontext():
        settings, folder = _configure(source, {name: value for name, value in flags.items() if name not in _REQUEST})
    with terminal.progress() as progress:
        from rowloom.flows.foreground import run_now
        from rowloom.flows.opening import opened
        from rowloom.tasks.contracts import ChangeError
        from rowloom.tasks.decisions import UndecidedError
        from rowloom.tasks.refusals import HeldError
        from rowloom.tasks.run import Request

        try:
            with opened(settings, folder, Request(*(bool(flags.get(name)) for name in _REQUEST))) as this:
                this.progress = progress
                summary = run_now(this)
        except UndecidedError as error:
            added = [word for table, setting in error.suggestions.items() for word in (f"--{setting}", table)]
            advice = "If you agree, run"
            if _is_configuration(source):
                # A flag would be gone by the next night.
                lines = ", ".join(f"`{setting}: true` for {table!r}" for table, setting in error.suggestions.items())
                advice = f"If you agree, set {lines} under `tables` in {source}. For this run alone"
            error.add_note(_offer(advice, *arguments, *added))
            raise
        except ChangeError as error:
            error.add_note(_offer("If that is as it should be, run once", *arguments, "--accept-changes"))
            raise
        except HeldError as error:
            given = {"--to": flags.get("destination"), "--name": flags.get("name"), "--table": error.table}
            words = [word for option, value in given.items() if value for word in (option, value)]
            advice = "It holds until you mend its cause and run" if error.is_freeze else _HOLDS
            error.add_note(_offer(advice, "clear", source, *words))
            raise
    click.echo(summary.text)


def init(source: str, flags: Mapping[str, Any]) -> None:
    path = CONFIG
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and is never overwritten. Move it away, or work in another folder.")
    if _is_configuration(source):
        raise InputError("init takes a file of data, a folder of such files or a URL, not a configuration.")
    # Snapshots may not lie inside their source.
    is_inside = Path.cwd().is_relative_to(origin := locate(source, Path.cwd()))
    usual = os.path.relpath(f"{origin}-snapshots") if is_inside else "snapshots"
    settings, folder = _configure(source, {**flags, "destination": flags["destination"] or usual})
    from rowloom.tasks.drafting import draft
    from rowloom.tasks.step import without_cells

    with without_cells("Inspecting the source"):
        text, undecided = draft(settings, folder)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    todo = f"Settle the lines marked DECIDE, for {', '.join(map(repr, undecided))}" if undecided else "Check it"
    click.echo(_offer(f"Wrote {path}. {todo}, then run", "run", str(path)))


def clear(source: str, flags: Mapping[str, Any], table: str) -> None:
    settings, folder = _configure(source, flags)
    from rowloom.tasks import refusals
    from rowloom.tasks.run import open_run
    from rowloom.tasks.step import without_cells

    with without_cells("Clearing"), open_run(settings, folder) as opened:
        refusals.clear(opened, table)
    click.echo(f"Table {table!r} will meet the gate again in the next run.")


def _is_configuration(source: str) -> bool:
    return source.lower().endswith((".yaml", ".yml"))


def _configure(source: str, flags: Mapping[str, Any]) -> tuple[config.Config, Path]:
    """The configuration with the flags laid over it, and the folder where its relative paths start."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if source == str(CONFIG) and not CONFIG.exists():
        raise InputError(f"There is no {CONFIG} here. Name a source, as in: rowloom run customers.csv --to out")
    if _is_configuration(source):
        settings, folder = config.read(Path(source)), Path(source).absolute().parent
        if "destination" in given:
            given["destination"] = locate(given["destination"], Path.cwd(), DESTINATION_PASSWORD)
    elif "destination" in given:
        settings, folder = {"source": source}, Path.cwd()
    else:
        raise InputError("Say where the snapshots go, with --to DEST.")
    if "queries" in given:
        given["queries"] = dict(map(_named_query, given["queries"]))
    marks = {setting: given.pop(setting, ()) for setting in ("public", "accept", "exclude")}
    people = _people(given.pop("person", ()))
    base = config.parse(settings | given).model_dump(exclude_defaults=True)
    base["exclude"] = [*base.get("exclude", ()), *marks.pop("exclude")]
    for setting, tables in marks.items():
        for table in tables:
            base.setdefault("tables", {}).setdefault(table, {})[setting] = True
    for table, columns in people.items():
        base.setdefault("tables", {}).setdefault(table, {})["person"] = columns
    return config.parse(base), folder


def _people(columns: Sequence[str]) -> dict[str, list[str]]:
    people: dict[str, list[str]] = {}
    for table, _, column in (each.rpartition(".") for each in columns):
        if not (table and column):
            raise InputError("Give --person a table and its column, as in --person visits.patient_id.")
        people.setdefault(table, []).append(column)
    return people


def _named_query(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"(?s)\s*([^\s=]+)\s*=(.*\S.*)", text)):
        raise InputError("Give each --query a name for its table: --query 'recent=SELECT ...'.")
    return match[1], match[2]


def _offer(advice: str, *arguments: str) -> str:
    """A URL with a password is shown as the variable that holds it, or else without the password."""
    variables = {value: f'"${name}"' for name, value in os.environ.items() if name.isidentifier()}
    words, needed = ["rowloom"], []
    for before, argument in pairwise(["", *arguments]):
        safe = without_secrets(argument) if "://" in argument else argument
        words.append(variables[argument] if safe != argument and argument in variables else shlex.quote(safe))
        if safe != argument and argument not in variables:
            needed.append(DESTINATION_PASSWORD if before == "--to" or argument.startswith("--to=") else SOURCE_PASSWORD)
    passwords = f", with {' and '.join(needed)} set to the password" if needed else ""
    return f"{advice}{passwords}:\n  {' '.join(words)}"
