"""A folder of snapshots. A reader sees the old snapshot or the new one, whole."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rowloom.errors import InputError
from rowloom.tasks import files
from rowloom.tasks.home import Pipeline

OWNER = ".rowloom-owner.json"
FORMAT_VERSION = 1


def check_apart(destination: Path, source: Path, home: Path) -> None:
    """Analysts read the destination, so neither real data nor private state may lie in it."""
    if source.is_relative_to(destination) or destination.is_relative_to(source):
        raise InputError(f"The destination {destination} overlaps the source {source}. Choose a separate folder.")
    if home.is_relative_to(destination) or destination.is_relative_to(home):
        raise InputError(
            f"The destination {destination} overlaps the private state in {home}. "
            "Choose a separate folder, or set ROWLOOM_HOME."
        )


@dataclass(frozen=True)
class Destination:
    folder: Path
    owner: Pipeline

    @property
    def latest(self) -> Path:
        return self.folder / "latest"

    def check(self) -> None:
        """Raise unless this pipeline may publish here. Nothing is written."""
        existing = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"Cannot publish to {self.folder}: {existing} is not a folder that you may write to.")
        if (self.folder / OWNER).exists():
            self._check_owner()
        elif (self.folder / "snapshots").exists() or self.latest.is_symlink():
            raise InputError(f"{self.folder} has snapshots that rowloom did not create. Choose another destination.")
        if self.latest.exists() and not self.latest.is_symlink():
            raise InputError(f"{self.latest} is not rowloom's link, and is in the way. Move it.")

    def holds(self, snapshot: str) -> bool:
        """Whether `snapshot` is the latest and still has all its files."""
        try:
            manifest = json.loads((self.latest / "manifest.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return False
        names = [name for table in manifest["tables"].values() for name in table["files"]]
        return manifest["snapshot"] == snapshot and all((self.latest / name).exists() for name in names)

    def publish(self, snapshot: str, paths: Iterable[Path]) -> None:
        """Copy `paths` into a new snapshot, and make it the latest in one step."""
        self.check()
        self.folder.mkdir(parents=True, exist_ok=True)
        files.replace(self.folder / OWNER, json.dumps(self._claim), mode=0o666)
        draft, link = self.folder / "snapshots" / ".partial", self.folder / ".latest.partial"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        for path in paths:
            files.sync(shutil.copyfile(path, draft / path.name))
        files.sync(draft)
        files.sync(draft.rename(draft.with_name(snapshot)).parent)
        link.unlink(missing_ok=True)
        link.symlink_to(Path("snapshots", snapshot), target_is_directory=True)
        link.replace(self.latest)
        files.sync(self.folder)

    @property
    def _claim(self) -> dict[str, object]:
        return {"format": FORMAT_VERSION, "pipeline": self.owner.name, "seal": self.owner.keyed("destination")}

    def _check_owner(self) -> None:
        try:
            claim = json.loads((self.folder / OWNER).read_bytes())
            name, seal = claim["pipeline"], claim["seal"]
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{self.folder / OWNER} is damaged. Restore it, or choose another destination.") from None
        if name != self.owner.name:
            raise InputError(
                f"{self.folder} belongs to the pipeline {name!r}, and this is {self.owner.name!r}. "
                f"Choose another destination or, if only the source has moved, give this run the name {name}."
            )
        if seal != self._claim["seal"]:
            raise InputError(
                f"{self.folder} was published with another secret than the one in {self.owner.folder}. "
                "Set ROWLOOM_HOME to the private state of the earlier runs, or choose another destination."
            )
