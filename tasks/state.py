"""What a pipeline remembers between runs. It holds names, counts and keyed hashes, and no cell."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.tasks import files

FORMAT_VERSION = 1
RUNNING, KILLED = "running", "killed"


class Refusal(BaseModel):
    """It holds until an operator clears it or `settings`, a hash of the table's configuration, changes.

    One without `settings` comes from the pooled audit, and holds whatever the configuration.
    """

    table: str
    settings: str | None
    message: str
    refused_at: datetime
    cleared_at: datetime | None = None
    is_in_manifest: bool = False


class LastGoodRun(BaseModel):
    """`left_out` says why, by "table" or "table.column", and `excluded` are those that the configuration left out.

    `skipped` are not tables, and `kept` names the editions that wait for a refit though their tables have changed.
    """

    left_out: dict[str, str]
    excluded: list[str]
    skipped: list[str]
    kept: list[str]


class EditionTable(BaseModel):
    """`fingerprint` and `contract` are of the table that was read. A copied one has no generator or model."""

    fingerprint: str
    contract: Contract
    rows: int
    generator: str | None = None
    model_version: int | None = None
    mlflow_run: str | None = None


class Edition(BaseModel):
    """Connected tables as one run made them, past the gate. Its files lie in the archive.

    `objection` says why it is not promoted unasked. It `is_released` once analysts may have seen it, `is_retired` once
    a person in it was erased, and `is_pruned` once only what the pooled audit needs is left of it.
    """

    id: str
    run: str
    flow_run: str | None
    read_at: datetime
    settings: str
    tables: dict[str, EditionTable]
    objection: str = ""
    is_released: bool = False
    is_retired: bool = False
    is_pruned: bool = False

    @property
    def name(self) -> str:
        return ", ".join(self.tables)

    @property
    def learnt(self) -> set[str]:
        """The tables that were not copied."""
        return {name for name, table in self.tables.items() if table.generator}

    @property
    def has_models(self) -> bool:
        return not (self.is_retired or self.is_pruned)


class SnapshotRecord(BaseModel):
    """`previous` is the snapshot that it replaced."""

    id: str
    editions: list[str]
    previous: str | None


class RunRecord(BaseModel):
    id: str
    started_at: datetime
    status: str = RUNNING
    text: str = ""
    flow_run: str | None = None


class Glance(BaseModel):
    """A source and a configuration that gave no work. Where changes were put off, that holds `until` a time."""

    digest: str
    until: datetime | None


class State(BaseModel):
    """`seal` is derived from the secret, and so tells when that has been lost or changed.

    `lineup` has the newest edition of each table, and `latest` is the snapshot that analysts see. `erased` has keyed
    hashes of people, by table. `is_registry_behind` until MLflow's aliases and versions agree with all this.
    `told` has, by event, the subjects that the webhook has heard of.
    """

    format: int = FORMAT_VERSION
    seal: str
    last: LastGoodRun | None = None
    glance: Glance | None = None
    refusals: list[Refusal] = []
    erased: dict[str, list[int]] = {}
    editions: dict[str, Edition] = {}
    lineup: list[str] = []
    snapshots: dict[str, SnapshotRecord] = {}
    latest: str | None = None
    is_registry_behind: bool = False
    runs: list[RunRecord] = []
    told: dict[str, list[str]] = {}

    @property
    def newest(self) -> list[Edition]:
        return self.among(self.lineup)

    @property
    def champions(self) -> list[Edition]:
        return self.among(self.snapshots[self.latest].editions) if self.latest else []

    @property
    def challengers(self) -> list[Edition]:
        return [edition for edition in self.newest if edition not in self.champions]

    @property
    def contracts(self) -> dict[str, Contract]:
        return {name: table.contract for edition in self.newest for name, table in edition.tables.items()}

    @property
    def held(self) -> list[Refusal]:
        """The refusals that no operator has cleared, and no snapshot has got past."""
        return [each for each in self.refusals if not (each.cleared_at or each.is_in_manifest)]

    def among(self, ids: Iterable[str]) -> list[Edition]:
        return [self.editions[each] for each in ids]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored["format"]) == FORMAT_VERSION:
                return cls.model_validate(stored)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is damaged. Restore it from a backup.") from None
        raise InputError(f"{path} has format {version}, and this rowloom reads {FORMAT_VERSION}. Upgrade rowloom.")

    def write(self, path: Path) -> None:
        files.replace(path, self.model_dump_json(indent=2))
