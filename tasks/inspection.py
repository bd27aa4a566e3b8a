"""The checks that a table's output meets: its contract, the privacy gate, and the fidelity scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from rowloom.errors import RowloomError
from rowloom.expectations.contest import Contest
from rowloom.expectations.contract import output_breaches
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.privacy import gate as privacy
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.privacy.verdict import Verdict
from rowloom.expectations.report.section import describe
from rowloom.generators.runner import Runner
from rowloom.tables.cells import Hashes, row_hashes
from rowloom.tables.people import Side
from rowloom.tasks import decisions, judging, partitions, refusals, sources
from rowloom.tasks.partitions import Output
from rowloom.tasks.planning import plan
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services
from rowloom.tasks.step import step
from rowloom.tasks.units import Fitted, Table, Unit


@dataclass(frozen=True, eq=False)
class Challenger:
    """The winner of a unit's contest, with what it drew."""

    fitted: Fitted
    contest: Contest
    output: Output

    @property
    def unit(self) -> Unit:
        return self.fitted.unit

    def judged(self, table: Table) -> pd.DataFrame:
        published = self.output.published(table)
        return published.drop(columns=self.fitted.unjudged(table.name, published))


@step("Checking the output for {}")
def validate_output(run: Run, table: Table, *, challenger: Challenger) -> None:
    promised, file = replace(table.contract, rows=challenger.output.rows[table.name]), pq.ParquetFile(table.output)
    with file:
        breaches = output_breaches(
            file.schema_arrow, file.metadata.num_rows, promised, _suspects(table.output, promised.key)
        )
    if breaches:
        raise RowloomError(f"The output for table {table.name!r} is not published, because {'; '.join(breaches)}.")


@step("Attacking {} at the privacy gate")
def gate(run: Run, table: Table, *, challenger: Challenger) -> Verdict:
    """A refusal is on disk before anything else happens."""
    unit, fitted, output = challenger.unit, challenger.fitted, challenger.output
    codec, (training, control) = fitted.codecs[table.name], unit.rows(table.name, Side.TRAINING, Side.CONTROL)
    related, synthetic = fitted.related(table.name, output.first), challenger.judged(table)
    # The workers get a key that tells nothing of the pipeline's secret.
    key, derived = run.pipeline.keyed("partitions").encode(), related.derived if related else ()
    evidence = partial(Evidence, codec, training, control, secret=key, derived=derived)
    unjudged = [name for name in table.source.layout.names if name not in synthetic]
    verdict = privacy.gate(
        codec,
        training,
        control,
        synthetic,
        secret=run.pipeline.secret,
        accepted=decisions.is_accepted(run.config, table.name, unit.graph),
        validation_people=len(unit.whom(table.name, Side.VALIDATION)),
        tables=sum(len(each.tables) for bundle in run.result(plan) for each in bundle.units),
        related=related,
        elsewhere=partitions.search(run, table, output, evidence, unjudged),
    )
    if not verdict.passed:
        refusals.hold(run, table.name, verdict.message)
    return verdict


@step("Measuring the fidelity of {}")
def measure_fidelity(run: Run, table: Table, *, challenger: Challenger, verdict: Verdict) -> dict[str, Any]:
    """Returns the table's section of the reports."""
    unit, held, made = challenger.unit, challenger.contest, challenger.judged(table)
    codec = challenger.fitted.codecs[table.name]
    rows, control = unit.rows(table.name, Side.TRAINING, Side.CONTROL)
    judge = judging.saint(Runner(client=run.client)) if run.result(start_services).judges else None
    fresh = challenger.fitted.fresh.frames[table.name]
    return describe(
        codec,
        rows,
        made,
        verdict=verdict,
        fidelity=measure(codec, rows, control, made, judge=judge, fresh=fresh, seed=table.seed("fidelity")),
        generator=held.winner,
        contest=held if len(held.candidates) > 1 else None,
        source=unit.frame(table.name),
        n_rows=challenger.output.rows[table.name],
    )


@step("Measuring the joins of {}")
def measure_joins(run: Run, unit: Unit, *, challenger: Challenger) -> list[dict[str, Any]]:
    return challenger.fitted.joins(challenger.output.first)


def _suspects(path: Path, key: tuple[str, ...]) -> pd.DataFrame:
    """The keys whose hashes repeat, which spares holding all of them."""
    if not key:
        return pd.DataFrame()
    hashes = np.sort(np.concatenate([own for _, own in _keys(path, key)]))
    repeated = hashes[1:][hashes[1:] == hashes[:-1]]
    if not len(repeated):
        return pd.DataFrame()
    return pd.concat([frame[np.isin(own, repeated)] for frame, own in _keys(path, key)])


def _keys(path: Path, key: tuple[str, ...]) -> Iterator[tuple[pd.DataFrame, Hashes]]:
    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            frame = sources.to_frame(file.read_row_group(number, list(key)))
            yield frame, row_hashes((frame[name] for name in key), len(frame))
