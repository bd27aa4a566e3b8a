"""Erasing people: the models that may have learnt from them are retired, and no later one learns from them."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from uuid import UUID

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables.people import person_hashes
from rowloom.tables.schema import TableSchema
from rowloom.tasks.releases import archive
from rowloom.tasks.releases.archive import TRACES, Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step

_REMEDY = "If they are gone from the source, run the command without ids."


@step("Erasing people from {}")
def erase(run: Run, table: str, *, ids: Sequence[str]) -> list[str]:
    """Returns the tables whose models were retired. Only keyed hashes of the `ids` are kept."""
    pipeline, state = run.pipeline, run.pipeline.state
    if not (editions := [each for each in state.editions.values() if table in each.learnt]):
        raise InputError(f"No model has learnt a table {table!r}.")
    if ids:
        _bar(run, table, editions, ids)
    tables = {name for each in editions for name in each.learnt}
    # A relative may have been learnt alone, before a key joined the two or since.
    for edition in (each for each in state.editions.values() if tables & each.learnt):
        edition.is_retired = True
    state.is_registry_behind = True
    pipeline.save()
    archive.sweep(pipeline)
    for folder in pipeline.fits, run.checkpoints:
        shutil.rmtree(folder, ignore_errors=True)
    return sorted(tables)


def _bar(run: Run, table: str, editions: Sequence[Edition], ids: Sequence[str]) -> None:
    """From each table that has their rows. Retiring cannot be undone, so an id that nobody has is taken for a slip."""
    shelves, erased = [Shelf.of(run.pipeline, each) for each in editions], run.pipeline.state.erased
    learnt = {name: dossier.learnt for name, dossier in shelves[-1].read().tables.items() if dossier.learnt}
    if len(identity := learnt[table].identity) != 1:
        raise InputError(f"No one column says whose a row of {table!r} is, so people cannot be named. {_REMEDY}")
    everybody, found = set(erased.get(table, ())), set[int]()
    for shelf in (each for each in shelves if each.is_whole((TRACES,))):
        everybody.update(*(side.tolist() for side in shelf.people(table).values()))
    for number, text in enumerate(ids, 1):
        if not (matches := [each for each in _hashes(text, run.pipeline.secret) if each & everybody]):
            raise InputError(
                f"Id number {number} is no {identity[0]!r} that any model of {table!r} has seen. {_REMEDY}"
            )
        found.update(*matches)
    for name in (name for name, each in learnt.items() if each.root == learnt[table].root):
        erased[name] = sorted(found.union(erased.get(name, ())))


def _hashes(text: str, secret: bytes) -> Iterator[set[int]]:
    """For each way to read `text`, its hash as a key and as a person: rows that outlive their parent's go by that."""
    readings = [pd.Series([text]), pd.to_numeric(pd.Series([text]), errors="coerce").dropna()]
    with suppress(ValueError):
        readings.append(pd.Series(pd.arrays.ArrowExtensionArray(pa.array([UUID(text).bytes], pa.uuid()))))
    schemas = [TableSchema("", (), ("id",), person) for person in ((), ("id",))]
    for reading in (each for each in readings if len(each)):
        yield {int(person_hashes(reading.to_frame("id"), schema, secret)[0]) for schema in schemas}
