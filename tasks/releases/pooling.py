"""The pooled audit: all that analysts have been given of a table, attacked at once."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rowloom.expectations.contract import types_of
from rowloom.expectations.privacy import pooled
from rowloom.expectations.privacy.size import MIN_CONTROL
from rowloom.expectations.privacy.verdict import Outcome
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import PERSON, Side
from rowloom.tables.schema import TableSchema
from rowloom.tasks import refusals, sources
from rowloom.tasks.releases.archive import TRACES, Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.step import step
from rowloom.tasks.units import Table, Unit


@step("Attacking all releases of {} at once")
def audit(run: Run, table: Table, *, unit: Unit) -> None:
    """Above the limit the table's refits are frozen. An operator who clears that is asked again after the next one."""
    name, state = table.name, run.pipeline.state
    editions = [e for e in state.editions.values() if e.is_released and name in e.learnt]
    cleared = [
        each.cleared_at for each in state.refusals if each.table == name and not each.settings and each.cleared_at
    ]
    if len(editions) < 2 or not unit.is_learnt(name) or any(editions[-1].read_at < time for time in cleared):
        return
    shelves = [shelf for edition in editions if (shelf := Shelf.of(run.pipeline, edition)).is_whole((TRACES,))]
    if n_lost := len(editions) - len(shelves):
        run.note(f"The pooled audit of {name} lacks {n_lost} of its releases, whose stored copies are damaged.")
    if len(shelves) < 2:
        return
    frame = unit.frame(name).assign(**{PERSON: unit.people[name]})
    training, control = (frame[_throughout(unit, name, side, shelves)] for side in (Side.TRAINING, Side.CONTROL))
    if min(training[PERSON].nunique(), control[PERSON].nunique()) < MIN_CONTROL:
        run.note(f"The pooled audit passed over {name}: too few people were in all of its {len(shelves)} releases.")
        return
    paths = [shelf.trace(name, ".parquet") for shelf in shelves]
    codec = TableCodec.fit(training, _shared(table, unit, paths), pd.factorize(training[PERSON])[0], secret=unit.secret)
    result = pooled.audit(codec, training, control, (sources.to_frame(pq.read_table(p)) for p in paths), unit.secret)
    figures = f": AUC {result.figures.excess:.2f}, limit {result.figures.limit}" if result.figures else ""
    if result.outcome in (Outcome.PASSED, Outcome.NOT_APPLICABLE):
        run.note(f"The {len(shelves)} releases of {name} passed the pooled audit{figures}.")
        return
    message = f"Table {name!r}: its {len(shelves)} releases together tell who was in the data{figures}."
    raise refusals.hold(
        run, name, f"{message} Its refits are frozen. Raise max_age to release less often.", freeze=True
    )


def _throughout(unit: Unit, table: str, side: Side, shelves: list[Shelf]) -> np.ndarray:
    """The rows of those who were on this side in every release."""
    always = reduce(np.intersect1d, (shelf.people(table)[side.name.lower()] for shelf in shelves))
    return unit.on_side(table, side) & np.isin(unit.people[table], always)


def _shared(table: Table, unit: Unit, paths: list[Path]) -> TableSchema:
    """The learnt columns that every release has, with today's type."""
    types = set(table.contract.types.items()).intersection(*(types_of(pq.read_schema(path)).items() for path in paths))
    schema = unit.graph.schema(table.name) if unit.graph else table.schema
    columns = tuple(column for column in schema.columns if column.kind.is_learnt and column.name in dict(types))
    return replace(schema, columns=columns, key=(), person=(PERSON,), rules=(), outer_rules=(), finds_rules=False)
