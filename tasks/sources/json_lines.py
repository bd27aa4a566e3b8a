"""JSON Lines: an object on each line. Nested values become JSON text, since their keys may be data."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rowloom.errors import InputError
from rowloom.tasks.sources.delimited import open_text
from rowloom.tasks.sources.grid import composed
from rowloom.tasks.sources.loose import Cells, table_of
from rowloom.tasks.sources.tables import PART_CELLS, Entry, RawTable, check_width


def read(path: Path) -> Iterator[Entry]:
    yield path.stem, partial(_load, path)


def _load(path: Path) -> RawTable:
    try:
        return table_of(_parts(path))
    except UnicodeError:
        raise InputError(f"{path} holds text that is not valid Unicode. Export it again.") from None


def _parts(path: Path) -> Iterator[Cells]:
    names: dict[str, None] = {}
    records: list[dict[str, Any]] = []
    for record in _records(path):
        if len(records) * len(names) >= PART_CELLS:
            yield {name: [each.get(name) for each in records] for name in names}
            records = []
        if not record.keys() <= names.keys():
            names |= dict.fromkeys(record)
            check_width(path, len(names))
        records.append(record)
    yield {name: [each.get(name) for each in records] for name in names}


def _records(path: Path) -> Iterator[dict[str, Any]]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    record = json.loads(line, object_pairs_hook=_tidied)
                except (ValueError, RecursionError):
                    record = None
                if not isinstance(record, dict):
                    raise InputError(f"{path}, line {number}: JSON Lines needs one whole JSON object on each line.")
                yield record


def _tidied(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: composed(cell).strip() if type(cell) is str else cell for name, cell in pairs}
