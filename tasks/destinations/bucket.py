"""Snapshots in an S3 bucket. The object `latest` names the newest, and is written once all of that is there."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from rowloom.errors import InputError
from rowloom.tasks import stores
from rowloom.tasks.destinations.folder import OWNER, document, is_whole
from rowloom.tasks.destinations.snapshot import Destination, Names, Snapshot
from rowloom.tasks.locations import Url

_UNDER_WAY = ".rowloom-upload"
"""It names the snapshot that is being uploaded, so that the next run can delete what a killed one left."""


@dataclass(frozen=True)
class Bucket(Destination):
    url: Url

    @property
    def latest(self) -> str:
        return f"{self.url}/latest"

    def report(self, snapshot: str) -> str:
        return f"{self.url}/snapshots/{snapshot}/report.html"

    def check(self, names: Names) -> None:
        with self._opened() as (system, root):
            # Unlike a test for existence, a listing tells a missing bucket from a wrong key.
            system.call_s3("list_objects_v2", Bucket=system.split_path(root)[0], Prefix=system.split_path(root)[1])
            if system.exists(f"{root}/{OWNER}"):
                self._check_claim(self.url, document(lambda: system.cat_file(f"{root}/{OWNER}")))
            elif system.exists(f"{root}/snapshots") or system.exists(f"{root}/latest"):
                raise InputError(f"{self.url} has snapshots that rowloom did not create. Choose another destination.")

    def holds(self, snapshot: str) -> bool:
        with self._opened() as (system, root):
            folder = f"{root}/{_text(system, f'{root}/latest')}"
            manifest = document(lambda: system.cat_file(f"{folder}/manifest.json"))
            return is_whole(manifest, snapshot, lambda name: system.exists(f"{folder}/{name}"))

    def publish(self, snapshot: Snapshot) -> list[str]:
        self.check({})
        with self._opened() as (system, root):
            system.pipe_file(f"{root}/{OWNER}", json.dumps(self._claim).encode())
            left = _text(system, f"{root}/{_UNDER_WAY}")
            if left.startswith("snapshots/") and left != _text(system, f"{root}/latest"):
                _delete(system, f"{root}/{left}")
            folder = f"snapshots/{snapshot.id}"
            is_new = not system.exists(f"{root}/{folder}/manifest.json")
            system.pipe_file(f"{root}/{_UNDER_WAY}", folder.encode() if is_new else b"")
            for path in snapshot.files:
                system.put_file(str(path), f"{root}/{folder}/{path.name}")
            system.pipe_file(f"{root}/latest", folder.encode())
            system.rm_file(f"{root}/{_UNDER_WAY}")
        return []

    def forget(self, snapshot: str) -> None:
        with self._opened() as (system, root):
            _delete(system, f"{root}/snapshots/{snapshot}")

    def _opened(self) -> AbstractContextManager[tuple[Any, str]]:
        return stores.opened(self.url, f"Cannot publish to {self.url}")


def _delete(system: Any, folder: str) -> None:
    """The manifest goes first, since it marks a whole snapshot."""
    for file in sorted(system.find(folder), key=lambda file: not file.endswith("/manifest.json")):
        system.rm_file(file)


def _text(system: Any, path: str) -> str:
    return system.cat_file(path).decode().strip() if system.exists(path) else ""
