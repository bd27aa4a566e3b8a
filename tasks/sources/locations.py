"""Where a source is. No message here repeats a URL, which may hold a password."""

import re
from pathlib import Path
from urllib.parse import unquote

from rowloom.errors import InputError

_SCHEME = re.compile(r"([A-Za-z][\w+.:-]+)://")


def is_url(source: str) -> bool:
    return _SCHEME.match(source) is not None


def locate(source: str, base: Path) -> str:
    """The absolute form of a path or an SQLite URL that may be relative to `base`."""
    path = (base / path_of(source)).resolve()
    return f"sqlite:///{path.as_posix().replace('%', '%25').replace('?', '%3F')}" if is_url(source) else str(path)


def path_of(source: str) -> Path:
    if match := re.fullmatch(r"sqlite(\+pysqlite)?:///([^?]+)(\?.*)?", source):
        return Path(unquote(match[2])).expanduser()
    if scheme := _SCHEME.match(source):
        raise InputError(
            f"rowloom cannot read this {scheme[1]}:// URL. Give a file, a folder of files, or sqlite:///PATH."
        )
    if re.search(r"(?i)(password|pwd)\s*=|^[^/\\]+:[^/\\]*@|://", source):
        raise InputError("The source looks like a database address. Give a file, a folder of files, or sqlite:///PATH.")
    return Path(source).expanduser()
