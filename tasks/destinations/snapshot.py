"""What is published, and what every destination does with it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rowloom.errors import InputError
from rowloom.tasks.databases.definitions import Definition, Reference
from rowloom.tasks.home import Pipeline

FORMAT_VERSION = 1

Names = Mapping[str, Sequence[str]]
"""The names of tables, and of their columns."""


@dataclass(frozen=True)
class TableFile:
    """A table to publish, in Parquet. Keys that use a column or a table which is not published are ignored."""

    name: str
    path: Path
    key: tuple[str, ...] = ()
    unique: tuple[tuple[str, ...], ...] = ()
    references: tuple[Reference, ...] = ()
    definition: Definition = field(default_factory=Definition)


@dataclass(frozen=True)
class Snapshot:
    """`extras` are further files, for the destinations that hold files."""

    id: str
    tables: Sequence[TableFile]
    manifest: Path
    report: Path
    extras: Sequence[Path] = ()

    @property
    def files(self) -> list[Path]:
        """The manifest comes last, so a copy that has it is whole."""
        return [*(table.path for table in self.tables), *self.extras, self.report, self.manifest]


@dataclass(frozen=True)
class Destination(ABC):
    """A reader sees the old snapshot or the new one, whole."""

    owner: Pipeline

    @property
    @abstractmethod
    def latest(self) -> str:
        """Where analysts find the newest snapshot."""

    @abstractmethod
    def report(self, snapshot: str) -> str:
        """Where they find the report on it."""

    @abstractmethod
    def check(self, names: Names) -> None:
        """Raise unless this pipeline may publish such tables here. Nothing is written."""

    @abstractmethod
    def holds(self, snapshot: str) -> bool:
        """Whether `snapshot` is the latest and still has all its tables."""

    @abstractmethod
    def publish(self, snapshot: Snapshot) -> list[str]:
        """Make `snapshot` the latest in one step, also if it was published before.

        Returns a line on each type or constraint that was left off.
        """

    @abstractmethod
    def forget(self, snapshot: str) -> None:
        """Delete what is left here of a snapshot that is not the latest."""

    @property
    def _claim(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, "pipeline": self.owner.name, "seal": self.owner.keyed("destination")}

    def _check_claim(self, place: object, claim: Any) -> None:
        if not isinstance(claim, dict) or not claim.keys() >= self._claim.keys():
            raise InputError(f"The record of who owns {place} is damaged. Restore it, or choose another destination.")
        if (version := claim["format"]) != FORMAT_VERSION:
            raise InputError(
                f"{place} has format {version}, and this rowloom writes {FORMAT_VERSION}. Upgrade rowloom."
            )
        if (name := claim["pipeline"]) != self.owner.name:
            raise InputError(
                f"{place} belongs to the pipeline {name!r}, and this is {self.owner.name!r}. "
                f"Choose another destination or, if only the source has moved, give this run the name {name}."
            )
        if claim["seal"] != self._claim["seal"]:
            raise InputError(
                f"{place} was published with another secret than the one in {self.owner.folder}. "
                "Set ROWLOOM_HOME to the private state of the earlier runs, or choose another destination."
            )
