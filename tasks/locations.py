"""Where a source or a destination is. Nothing here prints a password."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

from rowloom.errors import InputError

SOURCE_PASSWORD, DESTINATION_PASSWORD = "ROWLOOM_SOURCE_PASSWORD", "ROWLOOM_DESTINATION_PASSWORD"
PATIENCE = 10
"""Seconds that a server may take to accept a connection."""

_SCHEME = re.compile(r"([A-Za-z][\w+.:-]+)://")
# A password reaches to the last @, since people paste theirs without encoding it.
_URL = re.compile(
    r"(?s)(?P<scheme>.+?)://(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@)?(?P<place>[^?]*)\??(?P<query>.*)"
)
_LOCAL = re.compile(r"(?si)(?:(?P<engine>sqlite|duckdb)(?:\+pysqlite)?:///|file://(?=/))(?P<path>[^?]+)(?:\?.*)?")
_SECRET = "pass(?!file)|pwd|secret|token|(?<!ssl)key|credential|sig|connect="
_SECRET_OPTION = re.compile(rf"(?i)(?<=[?&;])[^=&?;]*({_SECRET})[^&]*&?")
_ADDRESS = re.compile(r"(?i)(password|pwd)\s*=|[^/\\]:[^/\\]*@|://")
_BAD_PORT = re.compile(r"[^/:\[]*:(?!:|\d+(/|$))")
_ALIASES = {"postgres": "postgresql", "s3a": "s3"}
ENGINES = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".db": "sqlite", ".duckdb": "duckdb", ".ddb": "duckdb"}


@dataclass(frozen=True, repr=False)
class Url:
    """A server or a store. As text it has no login, and only those options that say which place it is."""

    scheme: str
    user: str | None
    password: str | None
    place: str
    query: str

    @property
    def system(self) -> str:
        """The scheme without its driver."""
        name = self.scheme.partition("+")[0]
        return _ALIASES.get(name, name)

    @property
    def options(self) -> dict[str, str]:
        return {name: value for name, value in parse_qsl(self.query) if name != "schema"}

    @property
    def schemas(self) -> tuple[str, ...]:
        return tuple(value for name, value in parse_qsl(self.query) if name == "schema")

    def __str__(self) -> str:
        shown = urlencode([pair for pair in parse_qsl(self.query) if pair[0] in ("host", "port", "schema")], safe="/")
        return f"{self.system}://{self.place.rstrip('/')}{shown and '?'}{shown}"


@dataclass(frozen=True)
class DatabaseFile:
    engine: str
    path: Path

    def __str__(self) -> str:
        return str(self.path)


Location = Path | DatabaseFile | Url


def is_url(text: str) -> bool:
    return _SCHEME.match(text) is not None


def parse(text: str, password_variable: str = SOURCE_PASSWORD) -> Location:
    if local := _LOCAL.fullmatch(text):
        path = Path(unquote(local["path"])).expanduser()
        return DatabaseFile(local["engine"].lower(), path) if local["engine"] else path
    if not (is_url(text) and (url := _URL.fullmatch(text))):
        if _ADDRESS.search(text):
            raise InputError("That looks like a database address. Write it as a URL: postgresql://USER@HOST/DATABASE.")
        return Path(text).expanduser()
    scheme = url["scheme"].lower()
    if scheme.partition("+")[0] in ENGINES.values():
        raise InputError(f"A {scheme}:// URL names a file, after a third slash: {scheme}:///PATH.")
    if re.match(r"\d+[/?]", url["password"] or "") or _BAD_PORT.match(url["place"]):
        raise InputError(
            f"The {scheme}:// URL is not of the form USER@HOST:PORT/NAME. "
            f"Put its password in {password_variable}, and write any other @ as %40."
        )
    password = unquote(url["password"]) if url["password"] else os.environ.get(password_variable)
    return Url(scheme, url["user"] and unquote(url["user"]), password, url["place"], url["query"])


def locate(text: str, base: Path, password_variable: str = SOURCE_PASSWORD) -> str:
    """`text` with its path, if it has a local one, made absolute from `base`."""
    location = parse(text, password_variable)
    if isinstance(location, DatabaseFile):
        path = (base / location.path).resolve().as_posix()
        return f"{location.engine}:///{path.replace('%', '%25').replace('?', '%3F')}"
    return str((base / location).resolve()) if isinstance(location, Path) else text


def path_of(local: Path | DatabaseFile) -> Path:
    return local if isinstance(local, Path) else local.path


def as_database(path: Path) -> DatabaseFile | None:
    """The database that a file of this name is, or would be."""
    engine = ENGINES.get(path.suffix.lower())
    if engine and path.is_file():
        with path.open("rb") as file:
            engine = "duckdb" if file.read(12)[8:] == b"DUCK" else engine
    return DatabaseFile(engine, path) if engine and not path.is_dir() else None


def without_secrets(text: str) -> str:
    """`text` as it was typed, less the password and the secret options of a URL in it."""
    if "://" not in text:
        return re.sub(r"(?is)\b(password|pwd)\s*=.*", r"\1=…", text)
    kept, n_removed = _SECRET_OPTION.subn("", text)
    return re.sub(r"(?s)(://[^:/?]*):.*@", r"\1@", kept.rstrip("?&") if n_removed else kept)
