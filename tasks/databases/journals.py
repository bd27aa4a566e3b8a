"""The files in which SQLite and DuckDB keep changes that the database's own file does not have yet."""

from pathlib import Path

SUFFIXES = ("-journal", "-wal", ".wal")


def beside(path: Path) -> list[Path]:
    return [path.with_name(path.name + suffix) for suffix in SUFFIXES]
