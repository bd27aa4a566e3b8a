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
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import Entry, Joined, RawTable, check_names

SUFFIXES = (".parquet", ".pq")
_PART = re.compile(r"(part|data|chunk)[-_.]?\d.*|[\d_-]+|[\da-f-]{32,}.*")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
PART_CELLS, PART_BYTES = 1_000_000, 16 * 2**20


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
    partitions: set[str] = set()

    def join(pieces: list[pa.Table]) -> Joined:
        try:
            return Joined(pa.concat_tables(pieces, promote_options="permissive"), frozenset(partitions))
        except pa.ArrowException:
            raise InputError(f"{path}: its parts give one column different types, so they are not one table.") from None

    return RawTable(Spool(_read_folder(path, partitions) if path.is_dir() else _read_file(path)), join)


def _read_folder(path: Path, partitions: set[str]) -> Iterator[pa.Table]:
    """The columns that come from the names of folders are added to `partitions`."""
    names = None
    for file in _parts(path):
        steps = [unquote(step).partition("=") for step in file.relative_to(path).parts[:-1] if "=" in step]
        for part in _read_file(file):
            for column, _, value in steps:
                if column not in part.column_names:
                    cell = pa.scalar(None if value == _HIVE_NULL else value, pa.string())
                    part = part.append_column(column, pa.repeat(cell, len(part)))
                    partitions.add(column)
            if set(part.column_names) != set(names := names or part.column_names):
                raise InputError(f"{path}: its parts do not all have the same columns, so they are not one table.")
            yield part.select(names)


def _read_file(path: Path) -> Iterator[pa.Table]:
    # A partition's folder is named after a cell.
    place = re.sub(r"=[^/\\]*(?=[/\\])", "=…", str(path))
    try:
        # With a buffer, not even a row group is held whole.
        with path.open("rb") as stream, pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False) as file:
            check_names(place, file.schema_arrow.names)
            schema = _without_notes(file.schema_arrow)
            if not file.metadata.num_rows:
                yield schema.empty_table()
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                most = PART_CELLS // max(len(schema), 1), PART_BYTES * group.num_rows // max(group.total_byte_size, 1)
                for batch in file.iter_batches(max(min(most), 1), [number], use_threads=False):
                    yield pa.Table.from_arrays([batch[name] for name in schema.names], schema=schema)
    except PermissionError:
        raise InputError(f"{place} cannot be read: permission denied.") from None
    except (pa.ArrowException, OSError):
        raise InputError(f"{place} is not a whole Parquet file. It may be truncated; export it again.") from None


def _without_views(field: pa.Field) -> pa.Field:
    """Arrow cannot pick rows out of its views of text. To Parquet they are the same as other text."""
    held, is_ = field.type, pa.types
    if "_view" not in str(held):
        return field
    if is_.is_string_view(held) or is_.is_binary_view(held):
        return field.with_type(pa.large_string() if is_.is_string_view(held) else pa.large_binary())
    if is_.is_struct(held):
        return field.with_type(pa.struct(map(_without_views, held)))
    if is_.is_map(held):
        return field.with_type(pa.map_(_without_views(held.key_field), _without_views(held.item_field)))
    return field.with_type(pa.large_list(_without_views(held.value_field))) if is_.is_nested(held) else field


def _without_notes(stored: pa.Schema) -> pa.Schema:
    """Metadata may hold anything. Only pandas' record of dtypes stays; a named index becomes a plain column."""
    record = stored.pandas_metadata
    fields = [field.remove_metadata() for field in stored if not re.fullmatch(r"__index_level_\d+__", field.name)]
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
    return pa.schema(map(_without_views, fields), metadata)
