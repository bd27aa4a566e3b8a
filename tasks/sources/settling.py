"""Typing a table in batches, when any one cell may decide a column's type.

Each batch is typed together with the witnesses, a few rows from all over the table. Where a batch comes out unlike
the witnesses alone, its deciding rows join them, and the batches before it are typed again.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tasks.sources.spool import Positions, Spool
from rowloom.tasks.sources.tables import SourceTable

WITNESSES = 4_096
MAX_PASSES = 6

Typed = Callable[[list[pa.Table], Positions | None], SourceTable]
"""From pieces of a table, and their rows' positions unless they are all of it, to those rows with their types."""
Outcome = SourceTable | InputError
"""An error is not final: a later row may end the doubt about a date, or show that stray cells are no mistakes."""


def settled(name: str, parts: Spool, typed: Typed) -> SourceTable:
    """The typed table, with a spool for its rows."""
    batches = parts.batches()
    if len(batches) < 2:
        table = typed(list(parts), None)
        return replace(table, rows=Spool([table.rows]))
    witnesses = _Witnesses(parts, typed)
    for rows in parts.spread(min(WITNESSES, max(map(len, batches)) // 8)):
        witnesses.add(rows)
    witnesses.outcome = witnesses.joined_by(range(0))
    for _ in range(MAX_PASSES):
        spool = Spool(witnesses.alike(batches))
        if isinstance(witnesses.outcome, InputError):
            raise witnesses.outcome
        if len(spool) == len(parts):
            return replace(witnesses.outcome, rows=spool)
    raise InputError(f"Table {name!r}: its cells fit no one spelling. Give its columns a format.")


@dataclass
class _Witnesses:
    table: Spool
    typed: Typed
    pieces: list[pa.Table] = field(default_factory=list)
    positions: Positions = field(default_factory=lambda: np.arange(0))
    outcome: Outcome = field(init=False)

    def add(self, rows: range) -> None:
        self.pieces, self.positions = self._with(rows)

    def joined_by(self, rows: range) -> Outcome:
        """What becomes of the rows in the company of the witnesses."""
        try:
            table = self.typed(*self._with(rows))
        except InputError as error:
            return error
        assert isinstance(table.rows, pa.Table)
        return replace(table, rows=table.rows[len(self.positions) :])

    def alike(self, batches: list[range]) -> Iterator[pa.Table]:
        """The typed batches. If the types change on the way the rest is withheld, though it is still looked at."""
        is_steady = True
        for rows in batches:
            outcome = self.joined_by(rows)
            if not _is_same(outcome, self.outcome):
                self.add(self._deciding(rows, outcome))
                self.outcome, is_steady = outcome, rows == batches[0]
            if is_steady and isinstance(outcome, SourceTable):
                yield outcome.rows

    def _deciding(self, rows: range, outcome: Outcome) -> range:
        """A short run of the rows that has the same outcome as all of them."""
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if len(rows) > 100 else ():
            if _is_same(self.joined_by(half), outcome):
                return self._deciding(half, outcome)
        return rows

    def _with(self, rows: range) -> tuple[list[pa.Table], Positions]:
        pieces = self.table.parts(rows) if rows else []
        return [*self.pieces, *pieces], np.append(self.positions, np.arange(rows.start, rows.stop))


def _is_same(a: Outcome, b: Outcome) -> bool:
    if isinstance(a, InputError) or isinstance(b, InputError):
        return isinstance(a, InputError) and isinstance(b, InputError)
    return a.definition == b.definition and bool(a.rows.schema.equals(b.rows.schema, check_metadata=True))
