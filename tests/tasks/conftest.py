import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from rowloom.config import Config
from rowloom.tasks.run import open_run


@dataclass(frozen=True)
class DatabaseFile:
    """It offers what a database on a server does."""

    path: Path

    @property
    def url(self):
        return str(self.path)

    def connect(self, **options):
        if self.path.suffix == ".sqlite":
            return closing(sqlite3.connect(self.path, isolation_level=None))
        return duckdb.connect(self.path, config={"autoinstall_known_extensions": False}, **options)

    def run(self, sql):
        with self.connect() as connection:
            is_script = self.path.suffix == ".sqlite" and ";" in sql
            return (connection.executescript if is_script else connection.execute)(sql).fetchall()


@pytest.fixture
def sqlite_file(tmp_path):
    return DatabaseFile(tmp_path / "a shop.sqlite")


@pytest.fixture
def duckdb_file(tmp_path):
    return DatabaseFile(tmp_path / "a shop.duckdb")


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a run on a source, with these settings. The pipeline's name is its secret too, so that samples repeat."""
    monkeypatch.setenv("ROWLOOM_HOME", str(tmp_path / "home"))

    def opened(source, name="shop", **settings):
        (folder := tmp_path / "home" / "pipelines" / name).mkdir(parents=True, exist_ok=True)
        (folder / "secret").write_text(name)
        return open_run(Config(name=name, source=str(source), destination="out", **settings), tmp_path)

    return opened
