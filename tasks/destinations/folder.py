"""A folder of snapshots, with a link to the latest."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rowloom.errors import InputError
from rowloom.tasks import files
from rowloom.tasks.destinations.snapshot import Destination, Names, Snapshot

OWNER = ".rowloom-owner.json"


@dataclass(frozen=True)
class Folder(Destination):
    folder: Path

    @property
    def latest(self) -> str:
        return str(self._link)

    def report(self, snapshot: str) -> str:
        return str(self._link / "report.html")

    def check(self, names: Names) -> None:
        check_writable(self.folder, self.folder)
        if (self.folder / OWNER).exists():
            self._check_claim(self.folder, document((self.folder / OWNER).read_bytes))
        elif (self.folder / "snapshots").exists() or self._link.is_symlink():
            raise InputError(f"{self.folder} has snapshots that rowloom did not create. Choose another destination.")
        if self._link.exists() and not self._link.is_symlink():
            raise InputError(f"{self._link} is not rowloom's link, and is in the way. Move it.")

    def holds(self, snapshot: str) -> bool:
        manifest = document((self._link / "manifest.json").read_bytes)
        return is_whole(manifest, snapshot, lambda name: (self._link / name).exists())

    def publish(self, snapshot: Snapshot) -> list[str]:
        self.check({})
        self.folder.mkdir(parents=True, exist_ok=True)
        files.replace(self.folder / OWNER, json.dumps(self._claim), mode=0o666)
        draft, link = self.folder / "snapshots" / ".partial", self.folder / ".latest.partial"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for path in snapshot.files:
            files.sync(shutil.copyfile(path, draft / path.name))
        files.sync(draft)
        if (earlier := draft.with_name(snapshot.id)).exists():
            # Somebody may be reading it, so each file is swapped for its equal.
            for path in snapshot.files:
                (draft / path.name).replace(earlier / path.name)
            draft.rmdir()
            files.sync(earlier)
        else:
            files.sync(draft.rename(earlier).parent)
        link.unlink(missing_ok=True)
        link.symlink_to(Path("snapshots", snapshot.id), target_is_directory=True)
        link.replace(self._link)
        files.sync(self.folder)
        return []

    def forget(self, snapshot: str) -> None:
        """It leaves its place in one step, so no reader finds a part of it."""
        folder, draft = self.folder / "snapshots" / snapshot, self.folder / "snapshots" / ".partial"
        shutil.rmtree(draft, ignore_errors=True)
        if folder.exists():
            shutil.rmtree(folder.rename(draft))

    @property
    def _link(self) -> Path:
        return self.folder / "latest"


def check_writable(destination: Path, folder: Path) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot publish to {destination}: {existing} is not a folder that you may write to.")


def document(read: Callable[[], bytes]) -> Any:
    """None if the file is missing or is not JSON."""
    try:
        return json.loads(read())
    except (FileNotFoundError, ValueError):
        return None


def is_whole(manifest: Any, snapshot: str, exists: Callable[[str], bool]) -> bool:
    """Whether `manifest` is that of `snapshot`, and all its files exist."""
    if manifest is None or manifest["snapshot"] != snapshot:
        return False
    return all(exists(name) for table in manifest["tables"].values() for name in table["files"])
