"""From one table's real rows to gated synthetic ones. Steps hand each other files in the table's staging folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from dask.system import CPU_COUNT

from rowloom.errors import RowloomError
from rowloom.expectations import contest
from rowloom.expectations.contract import output_breaches
from rowloom.expectations.fidelity.scores import measure
from rowloom.expectations.privacy import gate as privacy
from rowloom.expectations.privacy.verdict import Verdict
from rowloom.expectations.report.section import describe
from rowloom.generators import model, training
from rowloom.generators.registry import is_neural
from rowloom.generators.runner import Point, Runner
from rowloom.tables import people
from rowloom.tables.people import Side
from rowloom.tasks import judging, refusals, sources
from rowloom.tasks.planning import Table, plan
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services
from rowloom.tasks.step import step


@step("Holding out people of {}")
def split(run: Run, table: Table) -> int:
    """Returns the number of validation people."""
    hashes = people.person_hashes(table.frame(), table.schema, run.pipeline.secret)
    sides = people.split(hashes)
    np.save(table.source.folder / "sides.npy", sides)
    return len(np.unique(hashes[sides == Side.VALIDATION]))


def entrants(run: Run, table: Table) -> tuple[str, ...]:
    """The table's candidates, and those that a GPU lets join them. A table too wide for a contest gets none."""
    return table.candidates + (run.result(start_services).joining if len(table.candidates) > 1 else ())


@step("Training {1} on {0}")
def train(run: Run, table: Table, generator: str) -> None:
    _fit(run, table, generator)


@step("Training {1} on {0}")
def train_neural(run: Run, table: Table, generator: str) -> set[str]:
    """Returns the kinds of device that it trained on."""
    devices = set()
    with run.tracker.curves(table.name, generator) as log:

        def follow(point: Point) -> None:
            if run.is_stopping:
                raise RowloomError(f"Training {generator} was stopped, as another step failed.")
            log(point)
            devices.add(point.device)
            where = f"on the {'CPU' if point.device == 'cpu' else 'GPU'}, step {point.step} of {point.steps}"
            run.progress(f"Training {generator} on {table.name} {where}", 0, 0)

        _fit(run, table, generator, follow)
    return devices


@step("Choosing a generator for {}")
def choose(run: Run, table: Table) -> contest.Contest:
    if len(table.candidates) == 1:
        return contest.choose({table.candidates[0]: contest.Score()})
    rows, validation = _real(table, Side.TRAINING, Side.VALIDATION)
    scores, seed = {}, table.seed("contest")
    for generator in entrants(run, table):
        candidate = model.load(_folder(table, generator))
        made = candidate.sample(min(len(rows), contest.ROWS), seed=seed)
        scores[generator] = contest.score(candidate.codec, rows, validation, made, seed=seed)
    return contest.choose(scores)


@step("Sampling {}")
def sample(run: Run, table: Table) -> None:
    layout = table.source.layout
    with pq.ParquetWriter(table.output, layout) as writer:
        for batch in winner(run, table).batches(output_rows(run, table), table.seed("sampling"), threads=CPU_COUNT):
            writer.write_table(sources.to_arrow(batch[layout.names], layout))


@step("Checking the output for {}")
def validate_output(run: Run, table: Table) -> None:
    rows = pq.read_table(table.output)
    frame = sources.to_frame(rows)
    broken = winner(run, table).codec.breaches(frame) if table.candidates and table.schema.rules else {}
    if breaches := output_breaches(frame, rows.schema, table.contract, output_rows(run, table), broken):
        raise RowloomError(f"The output for table {table.name!r} is not published, because {'; '.join(breaches)}.")


@step("Attacking {} at the privacy gate")
def gate(run: Run, table: Table) -> Verdict:
    """The gate reads the very file that would be published, and its refusal is on disk before anything else happens."""
    rows, control = _real(table, Side.TRAINING, Side.CONTROL)
    verdict = privacy.gate(
        winner(run, table).codec,
        rows,
        control,
        _synthetic(table),
        secret=run.pipeline.secret,
        accepted=run.config.table(table.name).accept,
        validation_people=run.result(split, table),
        tables=sum(bool(each.candidates) for each in run.result(plan)),
    )
    if not verdict.passed:
        refusals.hold(run, table.name, verdict.message)
    return verdict


@step("Measuring the fidelity of {}")
def measure_fidelity(run: Run, table: Table) -> dict[str, Any]:
    """Returns the table's section of the reports."""
    codec, outcome = winner(run, table).codec, run.result(choose, table)
    (rows, control), made = _real(table, Side.TRAINING, Side.CONTROL), _synthetic(table)
    judge = judging.saint(Runner(client=run.client)) if run.result(start_services).judges else None
    fidelity = measure(codec, rows, control, made, judge=judge, seed=table.seed("fidelity"))
    verdict, held = run.result(gate, table), outcome if len(table.candidates) > 1 else None
    return describe(
        codec,
        rows,
        made,
        verdict=verdict,
        fidelity=fidelity,
        generator=outcome.winner,
        contest=held,
        source=table.frame(),
    )


def notes(run: Run, tables: list[Table]) -> list[str]:
    """What the user should know of where the neural generators trained."""
    fits = [(table, name) for table in tables for name in entrants(run, table) if is_neural(name)]
    on_cpu = dict.fromkeys(name for table, name in fits if "cpu" in run.result(train_neural, table, name))
    lines = [f"{name} trained on the CPU, as no worker with a GPU was at hand." for name in on_cpu]
    return [*lines, note] if (note := run.result(start_services).note) else lines


def output_rows(run: Run, table: Table) -> int:
    """The whole source times the scale, to three significant digits: an exact size would tell when one person joins."""
    if not table.candidates:
        return table.contract.rows
    return max(1, round(float(f"{table.contract.rows * run.config.scale:.3g}")))


def winner_folder(run: Run, table: Table) -> Path:
    return _folder(table, run.result(choose, table).winner)


def winner(run: Run, table: Table) -> model.Model:
    return model.load(winner_folder(run, table))


def _fit(run: Run, table: Table, generator: str, curve: Callable[[Point], None] | None = None) -> None:
    (rows,) = _real(table, Side.TRAINING)
    progress = partial(run.progress, f"Training {generator} on {table.name}")
    training.train(
        rows,
        table.schema,
        generator=generator,
        effort=run.config.effort,
        seed=table.seed("training"),
        runner=Runner(CPU_COUNT, run.client, progress, curve, run.checkpoints),
        secret=run.pipeline.secret,
    ).save(_folder(table, generator))


def _folder(table: Table, generator: str) -> Path:
    return table.source.folder / generator / "model"


def _real(table: Table, *sides: Side) -> list[pd.DataFrame]:
    frame, side_of = table.frame(), np.load(table.source.folder / "sides.npy")
    return [frame[side_of == side].reset_index(drop=True) for side in sides]


def _synthetic(table: Table) -> pd.DataFrame:
    return sources.to_frame(pq.read_table(table.output))
