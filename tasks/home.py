"""Private state: one home for a machine's or a project's pipelines, and a locked part of it for each."""

import hashlib
import hmac
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from rowloom.errors import InputError, RowloomError
from rowloom.tasks import files
from rowloom.tasks.locations import Location, Url
from rowloom.tasks.state import State

LOCK_PATIENCE = 2.0
"""Seconds to wait for the lock, which another pipeline's run takes for a moment to delete leftovers."""
QUEUE_PATIENCE = 12 * 3600
"""The same for a deployment's run, which takes its turn after the others."""
LOGIN = "login"


@dataclass(frozen=True, eq=False, repr=False)
class Pipeline:
    """A pipeline's part of the home. Only the holder of its lock changes it."""

    name: str
    home: Path
    folder: Path
    secret: bytes
    state: State

    @property
    def staging(self) -> Path:
        """Where real data and ungated output lie during a run."""
        return self.folder / "staging"

    @property
    def fits(self) -> Path:
        """Finished fits, which the next run uses if this one does not reach its end."""
        return self.folder / "fits"

    @property
    def artifacts(self) -> Path:
        """MLflow's files, by its runs' ids, unless a tracking server keeps them."""
        return self.folder / "models"

    @property
    def operator_reports(self) -> list[Path]:
        """Oldest first."""
        return sorted(set(self.folder.glob("reports/*.html")) - set(self.folder.glob("reports/*-for-analysts.html")))

    def model_name(self, table: str) -> str:
        return f"{self.name}.{files.file_name(table)}"

    def is_busy(self) -> bool:
        with suppress(Timeout), FileLock(self.folder / "lock", timeout=0, mode=0o600):
            return False
        return True

    def keyed(self, *parts: str) -> str:
        """A hash of `parts` that nobody can work out or test without the secret."""
        return _keyed(self.secret, *parts)

    def save(self) -> None:
        self.state.write(self.folder / "state.json")


def locate(folder: Path) -> Path:
    return Path(os.environ.get("ROWLOOM_HOME") or folder / ".rowloom").expanduser().resolve()


def default_name(source: Location, destination: Location, home: Path) -> str:
    """Paths beside the home count from there, so a project's folder can move as a whole. A login plays no part."""
    paths = [Path(str(place)) for place in (source, destination)]
    paths = [path.relative_to(home.parent) if path.is_relative_to(home.parent) else path for path in paths]
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()
    stem = Path(source.place if isinstance(source, Url) else str(source)).stem
    return "-".join([*re.findall("[a-z0-9]+", stem.lower()[:40]), digest[:8]])


@contextmanager
def open_pipeline(home: Path, name: str, *, queues: bool = False) -> Iterator[Pipeline]:
    """Lock the pipeline. However the run ends, its staged data is deleted; if it is killed, the next run does that."""
    _make_private(home)
    folder = home / "pipelines" / name
    folder.mkdir(mode=0o700, exist_ok=True)
    lock = FileLock(folder / "lock", mode=0o600)
    try:
        lock.acquire(timeout=QUEUE_PATIENCE if queues else LOCK_PATIENCE)
    except Timeout:
        raise RowloomError(f"Pipeline {name!r} is already running. Wait for that run to end.") from None
    try:
        delete_leftovers(home, folder)
        pipeline = Pipeline(name, home, folder, *_secret_and_state(folder))
        pipeline.staging.mkdir(mode=0o700)
        yield pipeline
    finally:
        shutil.rmtree(folder / "staging", ignore_errors=True)
        lock.release()


def view(home: Path, name: str | None) -> Pipeline:
    """The pipeline as it stands, without its lock. With no `name` there must be only one."""
    names = sorted(path.parent.name for path in home.glob("pipelines/*/state.json"))
    if not names:
        raise InputError(f"No pipeline has run here, as {home} has none. Work in its folder, or set ROWLOOM_HOME.")
    if name not in names and (name or len(names) > 1):
        which = f"The pipeline {name!r} has not run yet. " if name else ""
        raise InputError(f"{which}Choose a pipeline with --name, from {', '.join(names)}.")
    folder = home / "pipelines" / (name or names[0])
    return Pipeline(folder.name, home, folder, *_secret_and_state(folder))


def login(home: Path) -> str:
    """The USER:PASSWORD of the web interfaces, made when it is first asked for."""
    _make_private(home)
    with FileLock(home / f"{LOGIN}.lock", mode=0o600):
        if not (home / LOGIN).exists():
            files.replace(home / LOGIN, f"rowloom:{secrets.token_hex(16)}\n")
    if not re.fullmatch(r"[!-~]+:[!-~]+", text := (home / LOGIN).read_text("latin-1").strip()):
        raise InputError(f"{home / LOGIN} must hold USER:PASSWORD in ASCII. Delete it to get a new one.")
    return text


def _make_private(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (home / "pipelines").exists():
            if not any(home.iterdir()):
                (home / ".gitignore").write_text("*\n")
            elif home.stat().st_mode & 0o077:
                raise InputError(
                    f"{home} holds other files and is open to other users, so it cannot keep private state. "
                    "Set ROWLOOM_HOME to a new folder."
                )
        home.chmod(0o700)
        (home / "pipelines").mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot keep private state in {home}: {error.strerror}. Set ROWLOOM_HOME.") from None


def delete_leftovers(home: Path, locked: Path | None = None) -> None:
    """The staged data of every run that is no longer alive. The caller may hold the lock of one folder."""
    for staging in home.glob("pipelines/*/staging"):
        if staging.parent == locked:
            shutil.rmtree(staging)
        else:
            with suppress(Timeout), FileLock(staging.with_name("lock"), timeout=0, mode=0o600):
                shutil.rmtree(staging, ignore_errors=True)


def _secret_and_state(folder: Path) -> tuple[bytes, State]:
    secret_file, state_file = folder / "secret", folder / "state.json"
    if not secret_file.exists() and not state_file.exists():
        files.replace(secret_file, secrets.token_hex(32))
    secret = secret_file.read_bytes().strip() if secret_file.exists() else b""
    if not state_file.exists():
        State(seal=_keyed(secret, "seal")).write(state_file)
    state = State.read(state_file)
    if state.seal != _keyed(secret, "seal"):
        raise InputError(
            f"The secret {secret_file} is missing or has changed, so people who were trained on could become control "
            "people. Restore it from a backup."
        )
    return secret, state


def _keyed(secret: bytes, *parts: str) -> str:
    return hmac.digest(secret, "\0".join(parts).encode(), "sha256").hex()
