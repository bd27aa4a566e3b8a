"""Hold the source to the contract of the last good run, and to the user's own suites."""

import json
from dataclasses import replace
from pathlib import Path

from rowloom.errors import ContractError, InputError
from rowloom.expectations import contract
from rowloom.expectations.contract import Contract
from rowloom.tasks.intake import Staged, ingest
from rowloom.tasks.run import Run
from rowloom.tasks.step import step


class ChangeError(ContractError):
    """A breach that --accept-changes lifts."""


def suite_files(run: Run, table: str) -> list[Path]:
    paths = [run.folder / name for name in run.config.table(table).suites]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"Table {table!r}: its suite {missing[0]} does not exist.")
    return paths


@step("Checking the source against its contract", once=True)
def validate_source(run: Run) -> None:
    intake, promised = run.result(ingest), {} if run.request.accept_changes else run.pipeline.state.contracts
    changes = [f"Table {name!r} is gone." for name in promised if name not in (*intake.tables, *intake.left_out)]
    unmet = []
    for name, table in intake.tables.items():
        if name in promised and (found := _changes(run, table, promised[name])):
            changes.append(f"Table {name!r}: {'; '.join(found)}.")
        for path in suite_files(run, name):
            if found := _unmet(table, path):
                unmet.append(f"Table {name!r}, suite {path.name}: {'; '.join(found)}.")
    if changes or unmet:
        message = "\n".join(["The source broke its contract, so the last snapshot stays.", *changes, *unmet])
        raise ChangeError(message) if changes else ContractError(message)


def _changes(run: Run, table: Staged, promised: Contract) -> list[str]:
    """A table that its newest edition was made from is not checked, which spares loading Great Expectations."""
    known = [each.tables[table.name].fingerprint for each in run.pipeline.state.newest if table.name in each.tables]
    if known == [run.fingerprint(table.fingerprint)]:
        return []
    left_out = run.result(ingest).left_out
    types = {column: held for column, held in promised.types.items() if f"{table.name}.{column}" not in left_out}
    key = promised.key if run.config.table(table.name).key is None else ()
    today, frame = Contract.of(table.layout, table.rows, table.nulls), table.frame()
    return contract.source_breaches(
        today, replace(promised, types=types, key=key), frame[frame.columns.intersection(key)]
    )


def _unmet(table: Staged, path: Path) -> list[str]:
    from great_expectations.exceptions.exceptions import GreatExpectationsError

    try:
        suite = contract.read_suite(json.loads(path.read_bytes()))
    except (GreatExpectationsError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is no suite as Great Expectations saves it in JSON ({type(error).__name__})."
        ) from None
    return contract.suite_breaches(suite, table.frame(), table.rows)
