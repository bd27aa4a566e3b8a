"""A refusal holds, because tomorrow's run would be a second try and enough tries get anything through the gate."""

import shutil
from collections.abc import Iterable
from datetime import UTC, datetime

from rowloom.errors import InputError, RefusedError
from rowloom.tasks.run import Run
from rowloom.tasks.state import Refusal


class HeldError(RefusedError):
    """The refusal of `table`, which holds until its configuration changes or an operator clears it."""

    def __init__(self, message: str, table: str = "", is_freeze: bool = False) -> None:
        super().__init__(message)
        self.table, self.is_freeze = table, is_freeze


def hold(run: Run, table: str, message: str, *, freeze: bool = False) -> HeldError:
    """Only an operator lifts a `freeze`. What was refused is not kept."""
    settings = None if freeze else run.settings(table)
    run.pipeline.state.refusals += [
        Refusal(table=table, settings=settings, message=message, refused_at=datetime.now(UTC))
    ]
    run.pipeline.save()
    shutil.rmtree(run.pipeline.fits, ignore_errors=True)
    return HeldError(message, table, freeze)


def check(run: Run, tables: Iterable[str], *, only_frozen: bool = False) -> None:
    for table in tables:
        for refusal in _uncleared(run, table):
            if refusal.settings is None or (refusal.settings == run.settings(table) and not only_frozen):
                message = f"The refusal of {refusal.refused_at:%Y-%m-%d %H:%M} UTC holds.\n{refusal.message}"
                raise HeldError(message, table, refusal.settings is None)


def clear(run: Run, table: str) -> None:
    """The next manifest records that an operator did this."""
    if not (held := _uncleared(run, table)):
        raise InputError(f"Pipeline {run.pipeline.name!r} holds no refusal of a table {table!r}.")
    for refusal in held:
        refusal.cleared_at, refusal.is_in_manifest = datetime.now(UTC), False
    run.pipeline.save()


def _uncleared(run: Run, table: str) -> list[Refusal]:
    return [refusal for refusal in run.pipeline.state.refusals if refusal.table == table and not refusal.cleared_at]
