"""What the databases among the destinations share: a record of whose they are, and a mark on what rowloom made."""

import json
import shutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rowloom.errors import InputError
from rowloom.tasks.databases.definitions import RECORD, quoted
from rowloom.tasks.destinations.snapshot import Destination, Names, Snapshot
from rowloom.tasks.destinations.tables import Table, tables_of

MARK = "Synthetic data, published by rowloom."
"""The comment on each table that rowloom made. It replaces no other."""
RECORD_COLUMNS = "format integer, pipeline text, seal text, snapshot text, manifest text, report text, left_off text"


@dataclass(frozen=True)
class Contents:
    """`objects` says of each table and view whether it has the mark. `record` is the row in RECORD, if there is one."""

    objects: dict[str, bool]
    record: dict[str, Any] | None

    @classmethod
    def of(cls, objects: dict[str, bool], connection: Any) -> "Contents":
        if not objects.get(RECORD):
            return cls(objects, None)
        cursor = connection.execute(f"SELECT * FROM {quoted(RECORD)}")
        return cls(
            objects, dict(zip([column[0] for column in cursor.description], cursor.fetchone() or (), strict=False))
        )

    @property
    def ours(self) -> list[str]:
        return [name for name, is_ours in self.objects.items() if is_ours and name != RECORD]


@dataclass(frozen=True)
class Database(Destination):
    dialect: ClassVar[str]

    @abstractmethod
    def _replace(self, snapshot: Snapshot, tables: Sequence[Table]) -> None:
        """Put the tables and the record in place of the last ones, in one step."""

    @abstractmethod
    def _contents(self) -> Contents:
        """Raise if the place cannot be written to."""

    @abstractmethod
    def _folded(self, name: str) -> str:
        """A form of `name` that is equal for names which the database cannot tell apart."""

    def report(self, snapshot: str) -> str:
        """The record has it too, but there nobody can open it."""
        return str(self.owner.folder / "reports" / f"{snapshot}-for-analysts.html")

    def publish(self, snapshot: Snapshot) -> list[str]:
        tables, report = tables_of(snapshot, self.dialect), Path(self.report(snapshot.id))
        self._replace(snapshot, tables)
        report.parent.mkdir(exist_ok=True)
        shutil.copyfile(snapshot.report, report)
        return _left_off(tables)

    def forget(self, snapshot: str) -> None:
        Path(self.report(snapshot)).unlink(missing_ok=True)

    def check(self, names: Names) -> None:
        self._admit(self._contents(), names)

    def holds(self, snapshot: str) -> bool:
        contents = self._contents()
        if not contents.record or contents.record["snapshot"] != snapshot:
            return False
        tables = json.loads(contents.record["manifest"])["tables"]
        return set(map(self._folded, tables)) <= set(map(self._folded, contents.ours))

    def _admit(self, contents: Contents, names: Names) -> None:
        if contents.record is not None:
            self._check_claim(self.latest, contents.record)
        elif contents.objects:
            raise InputError(
                f"{self.latest} holds {min(contents.objects)!r}, which rowloom did not create. "
                "Choose a destination that is new or empty."
            )
        theirs = {self._folded(name) for name, is_ours in contents.objects.items() if not is_ours}
        if taken := [name for name in names if self._folded(name) in theirs]:
            raise InputError(f"{self.latest} holds a {taken[0]!r} that rowloom did not create. Rename or move it.")
        groups = {"tables": [RECORD, *names]} | {f"columns of {name!r}": columns for name, columns in names.items()}
        for what, group in groups.items():
            counts = Counter(map(self._folded, group))
            if alike := [name for name in group if counts[self._folded(name)] > 1]:
                raise InputError(f"{self.latest} cannot tell apart the names {alike} among the {what}. Rename one.")

    def _record(self, snapshot: Snapshot, tables: Sequence[Table]) -> list[object]:
        texts = [path.read_text(encoding="utf-8") for path in (snapshot.manifest, snapshot.report)]
        return [*self._claim.values(), snapshot.id, *texts, "\n".join(_left_off(tables))]


def names_of(tables: Sequence[Table]) -> Names:
    return {table.name: table.layout.names for table in tables}


def _left_off(tables: Sequence[Table]) -> list[str]:
    return [line for table in tables for line in table.left_off]
