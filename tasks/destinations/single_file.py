"""A database in one file. The new snapshot is built in a copy, which then takes the file's place."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowloom.errors import InputError, PassingError
from rowloom.tasks import files
from rowloom.tasks.databases import journals
from rowloom.tasks.databases.definitions import RECORD, Reference, quoted
from rowloom.tasks.destinations.database import RECORD_COLUMNS, Contents, Database, names_of
from rowloom.tasks.destinations.folder import check_writable
from rowloom.tasks.destinations.snapshot import Snapshot
from rowloom.tasks.destinations.tables import Constraint, Table


@dataclass(frozen=True)
class SingleFile(Database):
    """Neither engine can add every constraint to a table that exists, so rows are staged and tables made whole."""

    path: Path

    @abstractmethod
    def _opened(self, path: Path, *, read_only: bool) -> AbstractContextManager[Any]: ...

    @abstractmethod
    def _objects(self, connection: Any) -> dict[str, bool]:
        """Whether each has the mark, children before their parents."""

    @abstractmethod
    def _stage(self, connection: Any, table: Table) -> list[str]:
        """Make the rows readable as `staged(table.name)`, and return the columns' definitions."""

    @abstractmethod
    def _create(self, connection: Any, name: str, parts: str) -> None:
        """Create a table that has the mark."""

    @abstractmethod
    def _fill(self, connection: Any, table: Table, parts: str, references: Sequence[Reference]) -> str | None:
        """Create the table with its staged rows, or else say why its constraints forbid that."""

    @abstractmethod
    def _finish(self, connection: Any) -> None:
        """Bring all that was written into the file itself."""

    @property
    def latest(self) -> str:
        return str(self.path)

    def _replace(self, snapshot: Snapshot, tables: Sequence[Table]) -> None:
        self.check(names_of(tables))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft, version = self.path.with_name(f".{self.path.name}.partial"), self._version()
        try:
            _delete(draft)
            if self._has_content():
                shutil.copy(self.path, draft)
            with self._opened(draft, read_only=False) as connection:
                self._build(connection, snapshot, tables)
            files.sync(draft)
            if self._version() != version:
                raise PassingError(f"{self.path} was written to during the run, and is left as it is.")
            draft.replace(self.path)
            files.sync(self.path.parent)
        finally:
            _delete(draft)

    def _build(self, connection: Any, snapshot: Snapshot, tables: Sequence[Table]) -> None:
        for name, is_ours in self._objects(connection).items():
            if is_ours:
                connection.execute(f"DROP TABLE main.{quoted(name)}")
        columns = {table.name: self._stage(connection, table) for table in tables}
        for table in tables:
            self._fill_as_far_as_allowed(connection, table, columns[table.name])
        record = self._record(snapshot, tables)
        self._create(connection, RECORD, RECORD_COLUMNS)
        connection.execute(f"INSERT INTO {quoted(RECORD)} VALUES ({', '.join('?' * len(record))})", record)
        self._finish(connection)

    def _fill_as_far_as_allowed(self, connection: Any, table: Table, columns: list[str]) -> None:
        def refusal(constraints: Sequence[Constraint]) -> str | None:
            connection.execute(f"DROP TABLE IF EXISTS main.{quoted(table.name)}")
            references = [each.reference for each in constraints if each.reference]
            parts = ", ".join([*columns, *(each.clause for each in constraints)])
            return self._fill(connection, table, parts, references)

        if refusal(table.constraints):
            kept: list[Constraint] = []
            for constraint in table.constraints:
                if why := refusal([*kept, constraint]):
                    table.leave_off(constraint.words, why)
                else:
                    kept.append(constraint)
            if refusal(kept):
                raise InputError(f"Cannot publish to {self.path}: table {table.name!r} has cells that it cannot hold.")

    def _contents(self) -> Contents:
        check_writable(self.path, self.path.parent)
        if self.path.is_dir():
            raise InputError(f"Cannot publish to {self.path}: it is a folder.")
        # The journal of the old file would be replayed into the new one.
        if any(journal.stat().st_size for journal in journals.beside(self.path) if journal.exists()):
            raise PassingError(f"Cannot publish to {self.path}: another program has it open for writing. Close that.")
        if not self._has_content():
            return Contents({}, None)
        with self._opened(self.path, read_only=True) as connection:
            return Contents.of(self._objects(connection), connection)

    def _folded(self, name: str) -> str:
        return name.encode().lower().decode()

    def _has_content(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def _version(self) -> list[tuple[int, int]]:
        found = (path.stat() for path in (self.path, *journals.beside(self.path)) if path.exists())
        return [(status.st_mtime_ns, status.st_size) for status in found if status.st_size]


def staged(table: str) -> str:
    return f"temp.{quoted(f'{RECORD} {table}')}"


def _delete(draft: Path) -> None:
    for path in (draft, *journals.beside(draft)):
        path.unlink(missing_ok=True)
