"""A refusal holds, because tomorrow's run would be a second try and enough tries get anything through the gate."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rowloom.errors import InputError, RefusedError
from rowloom.tasks.run import Run
from rowloom.tasks.state import Refusal


class HeldError(RefusedError):
    """The refusal of `table`, which holds until its configuration changes or an operator clears it."""

    def __init__(self, message: str, table: str = "") -> None:
        super().__init__(message)
        self.table = table


def hold(run: Run, table: str, message: str) -> None:
    refusal = Refusal(table=table, settings=run.settings(table), message=message, refused_at=datetime.now(UTC))
    run.pipeline.state.refusals.append(refusal)
    run.pipeline.save()


def check(run: Run, tables: Iterable[str]) -> None:
    for table in tables:
        for refusal in _uncleared(run, table):
            if refusal.settings == run.settings(table):
                raise HeldError(
                    f"The refusal of {refusal.refused_at:%Y-%m-%d %H:%M} UTC holds.\n{refusal.message}", table
                )


def clear(run: Run, table: str) -> None:
    """The next manifest records that an operator did this."""
    if not (held := _uncleared(run, table)):
        raise InputError(f"Pipeline {run.pipeline.name!r} holds no refusal of a table {table!r}.")
    for refusal in held:
        refusal.cleared_at, refusal.is_in_manifest = datetime.now(UTC), False
    run.pipeline.save()


def _uncleared(run: Run, table: str) -> list[Refusal]:
    return [refusal for refusal in run.pipeline.state.refusals if refusal.table == table and not refusal.cleared_at]
