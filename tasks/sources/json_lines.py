"""JSON Lines: an object on each line. Nested values become JSON text, since their keys may be data."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rowloom.errors import InputError
from rowloom.tasks.sources.delimited import open_text
from rowloom.tasks.sources.grid import composed
from rowloom.tasks.sources.loose import column_of, table_of
from rowloom.tasks.sources.tables import Entry, RawTable, check_width


def read(path: Path) -> Iterator[Entry]:
    yield path.stem, partial(_load, path)


def _load(path: Path) -> RawTable:
    cells: dict[str, list[Any]] = {}
    for n_before, record in enumerate(_records(path)):
        if not record.keys() <= cells.keys():
            check_width(path, len(cells.keys() | record.keys()))
            cells |= {name: [None] * n_before for name in record if name not in cells}
        for name, column in cells.items():
            column.append(record.get(name))
    try:
        return table_of({name: column_of(column) for name, column in cells.items()})
    except UnicodeError:
        raise InputError(f"{path} holds text that is not valid Unicode. Export it again.") from None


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
