"""The output in partitions. The run draws the first, and the cluster draws and searches the others in staging."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from dask.system import CPU_COUNT

from rowloom.errors import RowloomError
from rowloom.expectations.privacy import gate
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.generators.runner import Runner
from rowloom.tables.people import PERSON
from rowloom.tables.schema import Name
from rowloom.tasks import sources
from rowloom.tasks.run import Run
from rowloom.tasks.staging import Staging
from rowloom.tasks.step import step, without_cells
from rowloom.tasks.units import Codecs, Fitted, Part, Table


@dataclass(frozen=True, eq=False)
class Output:
    """The `first` of `count` partitions, and the number of `rows` in all of them, by table."""

    first: Part
    count: int
    rows: dict[str, int]

    def published(self, table: Table) -> pd.DataFrame:
        """The first partition as it is read from the very file that would be published, with each row's person."""
        drawn = self.first.frames[table.name]
        with pq.ParquetFile(table.output) as file:
            frame = sources.to_frame(file.read_row_group(0))
        return frame.assign(**{PERSON: drawn[PERSON].to_numpy()}) if PERSON in drawn else frame


@step("Sampling {}")
def sample(run: Run, fitted: Fitted) -> Output:
    """Writes each table's file, with a row group for each partition."""
    unit, (draw, count), staging = fitted.unit, fitted.partitions(run.config.scale), Staging.of(run)
    layouts, codecs = {table.name: table.source.layout for table in unit.tables}, fitted.codecs
    work = partial(_stage, staging, draw, layouts, codecs)
    sizes = _spread(run, f"Sampling {unit.name}", work, count)
    first = draw(0, CPU_COUNT)
    for table in unit.tables:
        with pq.ParquetWriter(table.output, layouts[table.name]) as writer:
            for number in range(count):
                rows = staging.get(table.name, number) if number else _checked(table.name, first, layouts, codecs)
                writer.write_table(rows.select(layouts[table.name].names), row_group_size=max(len(rows), 1))
    return Output(first, count, {n: len(first.frames[n]) + sum(size[n] for size in sizes) for n in layouts})


def search(
    run: Run, table: Table, output: Output, evidence: Callable[[pd.DataFrame], Evidence], unjudged: list[Name]
) -> list[gate.Findings]:
    """What the gate's hashes find in each partition but the first."""
    work = partial(_search, Staging.of(run), table.name, evidence, unjudged)
    return _spread(run, f"Attacking {table.name} at the privacy gate", work, output.count)


def _spread(run: Run, doing: str, work: Callable[[int], Any], count: int) -> list[Any]:
    """The workers of a named cluster see no folder of ours, so without a staging URL this machine does the work."""
    if count == 1:
        return []
    client = run.client if run.staging or not run.config.cluster else None
    return Runner(CPU_COUNT, client, partial(run.progress, doing)).map(partition, (doing, work), range(1, count))


def partition(shared: tuple[str, Callable[[int], Any]], number: int) -> Any:
    doing, work = shared
    with without_cells(doing):
        return work(number)


def _stage(
    staging: Staging, draw: Callable[[int, int], Part], layouts: Mapping[str, pa.Schema], codecs: Codecs, number: int
) -> dict[str, int]:
    part = draw(number, 1)
    for name, frame in part.frames.items():
        rows = _checked(name, part, layouts, codecs)
        staging.put(name, number, rows.append_column(PERSON, pa.array(frame[PERSON])) if PERSON in frame else rows)
    return {name: len(frame) for name, frame in part.frames.items()}


def _checked(table: str, part: Part, layouts: Mapping[str, pa.Schema], codecs: Codecs) -> pa.Table:
    """The rows in the source's types, in which they must still obey the declared rules."""
    rows, codec = sources.to_arrow(part.frames[table], layouts[table]), codecs[table]
    broken = codec.breaches(sources.to_frame(rows)) if codec.schema.rules else {}
    if rules := [rule for rule, is_broken in broken.items() if is_broken.any()]:
        raise RowloomError(f"The output for table {table!r} is not published, because it breaks the rule '{rules[0]}'.")
    return rows


def _search(
    staging: Staging, table: str, evidence: Callable[[pd.DataFrame], Evidence], unjudged: list[Name], number: int
) -> gate.Findings:
    return gate.search(evidence(sources.to_frame(staging.get(table, number)).drop(columns=unjudged)))
