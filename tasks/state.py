"""What a pipeline remembers between runs. It holds names, counts and keyed hashes, and no cell."""

import json
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from rowloom.errors import InputError
from rowloom.expectations.contract import Contract
from rowloom.tasks import files

FORMAT_VERSION = 1


class Refusal(BaseModel):
    """It holds while `settings`, a hash of the table's configuration, is the same and no operator has cleared it."""

    table: str
    settings: str
    message: str
    refused_at: datetime
    cleared_at: datetime | None = None
    is_in_manifest: bool = False


class LastGoodRun(BaseModel):
    """`inputs` is a hash of the source and the configuration, and `excluded` what the configuration left out."""

    snapshot: str
    inputs: str
    contracts: dict[str, Contract]
    excluded: list[str]


class State(BaseModel):
    """`seal` is derived from the secret, and so tells when that has been lost or changed."""

    format: int = FORMAT_VERSION
    seal: str
    last: LastGoodRun | None = None
    refusals: list[Refusal] = []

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
