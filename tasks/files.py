"""Writing files so that a crash leaves the old one or the new one, whole."""

import hashlib
import os
import re
from pathlib import Path


def file_name(table: str) -> str:
    """The table's name, with whatever is special in a path or a model's URI percent-encoded."""
    return re.sub(r'^\.|[\x00-\x1f/\\:*?"<>|#@%;]', lambda match: f"%{ord(match[0]):02X}", table)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace(path: Path, text: str, mode: int = 0o600) -> None:
    draft = path.with_name(f".{path.name}.partial")
    draft.touch(mode)
    draft.write_text(text, encoding="utf-8")
    sync(draft)
    draft.replace(path)
    sync(path.parent)
