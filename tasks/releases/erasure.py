"""Erasing people: the models that may have learnt from them are retired, and no later one learns from them."""

import shutil
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables.people import person_hashes
from rowloom.tables.schema import TableSchema
from rowloom.tasks.releases import archive
from rowloom.tasks.releases.archive import Learnt, Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step


@step("Erasing people from {}")
def erase(run: Run, table: str, *, ids: Sequence[str]) -> list[str]:
    """Returns the tables whose models were retired. Only keyed hashes of the `ids` are kept."""
    pipeline, state = run.pipeline, run.pipeline.state
    editions = [each for each in state.editions.values() if table in each.tables and each.tables[table].generator]
    if not editions or not (learnt := Shelf.of(pipeline, editions[-1]).read().tables[table].learnt):
        raise InputError(f"No model has learnt a table {table!r}.")
    if ids:
        state.erased[learnt.root] = sorted(
            {*state.erased.get(learnt.root, ()), *_people(run, table, learnt, editions, ids)}
        )
    for edition in editions:
        edition.is_retired = True
    state.is_registry_behind = True
    pipeline.save()
    archive.sweep(pipeline)
    for folder in pipeline.fits, run.checkpoints:
        shutil.rmtree(folder, ignore_errors=True)
    return list(editions[-1].tables)


def _people(run: Run, table: str, learnt: Learnt, editions: Sequence[Edition], ids: Sequence[str]) -> list[int]:
    """Retiring cannot be undone, so an id that nobody has is taken for a slip."""
    remedy = "If they are gone from the source, run the command without ids."
    if len(learnt.identity) != 1:
        raise InputError(f"No one column says whose a row of {table!r} is, so people cannot be named. {remedy}")
    (column,), known = learnt.identity, []
    for edition in editions:
        with np.load(Shelf.of(run.pipeline, edition).trace(table, ".npz")) as sides:
            known += sides.values()
    schema = TableSchema(table, (), learnt.identity, () if learnt.is_by_key else learnt.identity)
    everybody, found = pd.Index(np.concatenate(known)).unique(), []
    for number, text in enumerate(ids, 1):
        readings = [text, *pd.to_numeric(pd.Series([text]), errors="coerce").dropna()]
        hashes = [person_hashes(pd.DataFrame({column: [x]}), schema, run.pipeline.secret)[0] for x in readings]
        if not (matches := [int(each) for each in hashes if each in everybody]):
            raise InputError(f"Id number {number} is no {column!r} that any model of {table!r} has seen. {remedy}")
        found += matches
    return found
