"""The files of each edition and snapshot, in the private state. Whatever a destination gets comes from here."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel

from rowloom.errors import RowloomError
from rowloom.expectations.drift import Profile
from rowloom.tables.cells import Hashes
from rowloom.tasks import files
from rowloom.tasks.databases.definitions import Definition, Reference
from rowloom.tasks.home import Pipeline
from rowloom.tasks.state import Edition

if TYPE_CHECKING:
    from rowloom.generators.model import Model
    from rowloom.generators.related.model import DatabaseModel
    from rowloom.generators.related.served import TableModel

TABLES, MODELS, TRACES = "tables", "models", "traces"
MANIFEST, REPORT = "manifest.json", "report.html"
_CONTENTS = "edition.json"


class Learnt(BaseModel):
    """`model` names a folder of MODELS. `identity` are the columns by which a person is known, in the `root` table."""

    model: str
    section: dict[str, Any]
    profile: Profile | None
    root: str
    identity: tuple[str, ...]


class Dossier(BaseModel):
    """What publishing needs of a table. `files` are in TABLES, and the first is its Parquet file."""

    status: str
    files: list[str]
    key: tuple[str, ...]
    unique: tuple[tuple[str, ...], ...]
    references: tuple[Reference, ...]
    definition: Definition
    learnt: Learnt | None = None


class Contents(BaseModel):
    """`joins` are the reports' sections on related tables. `checksums` are by path."""

    tables: dict[str, Dossier] = {}
    joins: list[dict[str, Any]] = []
    checksums: dict[str, str] = {}


@dataclass(frozen=True)
class Shelf:
    """An edition's folder."""

    folder: Path

    @classmethod
    def of(cls, pipeline: Pipeline, edition: Edition) -> Self:
        return cls(pipeline.folder / "editions" / edition.id)

    def table(self, dossier: Dossier) -> Path:
        return self.folder / TABLES / dossier.files[0]

    def model(self, learnt: Learnt) -> "Model | DatabaseModel":
        """Of a whole unit."""
        from rowloom.generators.model import load

        return load(self.folder / MODELS / learnt.model)

    def served(self, learnt: Learnt, table: str) -> "Model | TableModel":
        from rowloom.generators.related.model import DatabaseModel
        from rowloom.generators.related.served import TableModel

        return TableModel(model, table) if isinstance(model := self.model(learnt), DatabaseModel) else model

    def trace(self, table: str, suffix: str) -> Path:
        """For the pooled audit: the ".parquet" rows that the gate's distance checks saw, and the ".npz" of people."""
        return self.folder / TRACES / f"{files.file_name(table)}{suffix}"

    def people(self, table: str) -> dict[str, Hashes]:
        """By the name of each side, in lower case."""
        with np.load(self.trace(table, ".npz")) as sides:
            return dict(sides)

    def read(self) -> Contents:
        try:
            return Contents.model_validate_json((self.folder / _CONTENTS).read_bytes())
        except (FileNotFoundError, ValueError):
            raise RowloomError(f"{self.folder} is damaged. The next run makes its tables again.") from None

    def seal(self, contents: Contents) -> None:
        """Write `contents`, with the checksums of all that is in the folder, and wait for the disk."""
        guarded = filter(Path.is_file, self.folder.glob("*/**/*"))
        contents.checksums = {path.relative_to(self.folder).as_posix(): files.checksum(path) for path in guarded}
        (self.folder / _CONTENTS).write_text(contents.model_dump_json(), encoding="utf-8")
        for path in self.folder.rglob("*"):
            files.sync(path)

    def is_whole(self, kinds: tuple[str, ...] = (TABLES, MODELS)) -> bool:
        try:
            sums = self.read().checksums.items()
            return all(files.checksum(self.folder / path) == known for path, known in sums if path.startswith(kinds))
        except (FileNotFoundError, RowloomError):
            return False


def snapshot_folder(pipeline: Pipeline, snapshot: str) -> Path:
    """It has the manifest and the analysts' report."""
    return pipeline.folder / "snapshots" / snapshot


def dossiers(pipeline: Pipeline, editions: Iterable[Edition]) -> dict[str, tuple[Edition, Dossier]]:
    found = {
        name: (edition, dossier)
        for edition in editions
        for name, dossier in Shelf.of(pipeline, edition).read().tables.items()
    }
    return dict(sorted(found.items()))


def sweep(pipeline: Pipeline) -> None:
    """Delete what the state no longer has, or never came to have."""
    state, unwanted = pipeline.state, []
    for kind, known in ("editions", state.editions), ("snapshots", state.snapshots):
        unwanted += [folder for folder in pipeline.folder.glob(f"{kind}/*") if folder.name not in known]
    for edition in state.editions.values():
        gone = {MODELS: not edition.has_models, TABLES: edition.is_pruned}
        unwanted += [Shelf.of(pipeline, edition).folder / kind for kind, is_gone in gone.items() if is_gone]
        if edition.is_retired:
            # MLflow knows these by the place that the home once had, or not at all if its store was lost.
            unwanted += [pipeline.artifacts / table.mlflow_run for table in edition.tables.values() if table.mlflow_run]
    for folder in filter(Path.exists, unwanted):
        shutil.rmtree(folder)
