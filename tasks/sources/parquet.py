"""Parquet: one file, or a folder of parts that may be partitioned into `column=value` folders."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from rowloom.errors import InputError
from rowloom.tasks.sources.tables import Entry, RawTable, check_names

SUFFIXES = (".parquet", ".pq")
_PART = re.compile(r"(part|data|chunk)[-_.]?\d.*|[\d_-]+|[\da-f-]{32,}.*")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read(path: Path) -> Iterator[Entry]:
    name = path.resolve().name.removesuffix(".parquet") if path.is_dir() else path.stem
    yield name, partial(_load, path)


def is_parts(folder: Path) -> bool:
    """Whether the folder is one table. Files with names of their own are a table each."""
    children = [path for path in folder.iterdir() if not path.name.startswith((".", "_"))]
    is_part = [
        ("=" in path.name) if path.is_dir() else _is_parquet(path) and _PART.fullmatch(path.stem) for path in children
    ]
    return (folder.suffix == ".parquet" or all(is_part)) and bool(_parts(folder))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def _parts(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if _is_parquet(path) and not any(step.startswith((".", "_")) for step in path.relative_to(folder).parts)
    ]


def _load(path: Path) -> RawTable:
    if not path.is_dir():
        return RawTable(_read_file(path))
    parts: list[pa.Table] = []
    partitions = set()
    for file in _parts(path):
        part = _read_file(file)
        for column, _, value in (
            unquote(step).partition("=") for step in file.relative_to(path).parts[:-1] if "=" in step
        ):
            if column not in part.column_names:
                cell = pa.scalar(None if value == _HIVE_NULL else value, pa.string())
                part = part.append_column(column, pa.repeat(cell, len(part)))
                partitions.add(column)
        if parts and set(part.column_names) != set(parts[0].column_names):
            raise InputError(f"{path}: its parts do not all have the same columns, so they are not one table.")
        parts.append(part)
    try:
        return RawTable(pa.concat_tables(parts, promote_options="permissive"), frozenset(partitions))
    except pa.ArrowException:
        raise InputError(f"{path}: its parts give one column different types, so they are not one table.") from None


def _read_file(path: Path) -> pa.Table:
    # A partition's folder is named after a cell.
    place = re.sub(r"=[^/\\]*(?=[/\\])", "=…", str(path))
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            check_names(place, file.schema_arrow.names)
            rows = file.read()
    except PermissionError:
        raise InputError(f"{place} cannot be read: permission denied.") from None
    except (pa.ArrowException, OSError):
        raise InputError(f"{place} is not a whole Parquet file. It may be truncated; export it again.") from None
    return _without_notes(rows)


def _without_notes(rows: pa.Table) -> pa.Table:
    """Metadata may hold anything. Only pandas' record of dtypes stays; a named index becomes a plain column."""
    record = rows.schema.pandas_metadata
    fields = [field.remove_metadata() for field in rows.schema if not re.fullmatch(r"__index_level_\d+__", field.name)]
    metadata = None
    if record:
        columns = [
            {
                "name": (name := column.get("field_name") or str(column["name"])),
                "field_name": name,
                "pandas_type": column["pandas_type"],
                "numpy_type": column["numpy_type"],
                "metadata": column["metadata"]
                and {k: v for k, v in column["metadata"].items() if k != "num_categories"},
            }
            for column in record["columns"]
        ]
        kept = {"index_columns": [], "column_indexes": [], "columns": columns}
        metadata = {"pandas": json.dumps(kept | {"pandas_version": record.get("pandas_version")})}
    return pa.Table.from_arrays([rows[field.name] for field in fields], schema=pa.schema(fields, metadata))
