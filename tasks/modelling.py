"""From real rows to gated synthetic ones. Steps hand each other files in the table's staging folder."""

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
from rowloom.generators.related.fitting import fit_database
from rowloom.generators.related.member import rounded
from rowloom.generators.runner import Point, Runner
from rowloom.tables import people
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import Side
from rowloom.tasks import decisions, judging, refusals, related, sources
from rowloom.tasks.planning import Group, Table, Unit, plan
from rowloom.tasks.run import Run
from rowloom.tasks.services import start_services
from rowloom.tasks.step import step


@step("Holding out people of {}")
def split(run: Run, table: Table) -> int:
    """Returns the number of validation people. Related tables were split when they were planned."""
    if table.group:
        return table.group.count(table.name, Side.VALIDATION)
    hashes = people.person_hashes(table.frame(), table.schema, run.pipeline.secret)
    sides = people.split(hashes)
    np.save(table.folder / "sides.npy", sides)
    return len(np.unique(hashes[sides == Side.VALIDATION]))


def entrants(run: Run, table: Unit) -> tuple[str, ...]:
    """The table's candidates, and those that a GPU lets join them. A table too wide for a contest gets none."""
    return table.candidates + (run.result(start_services).joining if len(table.candidates) > 1 else ())


@step("Training {1} on {0}")
def train(run: Run, table: Table | Group, generator: str) -> None:
    _fit(run, table, generator)


@step("Training {1} on {0}")
def train_neural(run: Run, table: Table | Group, generator: str) -> set[str]:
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
def choose(run: Run, table: Table | Group) -> contest.Contest:
    if len(table.candidates) == 1:
        return contest.choose({table.candidates[0]: contest.Score()})
    if isinstance(table, Group):
        return contest.choose({name: related.score(run, table, _load(table, name)) for name in entrants(run, table)})
    rows, validation = _real(table, Side.TRAINING, Side.VALIDATION)
    scores, seed = {}, table.seed("contest")
    for generator in entrants(run, table):
        candidate = _load(table, generator)
        made = candidate.sample(min(len(rows), contest.ROWS), seed=seed)
        fresh = candidate.sample(min(2 * len(validation), contest.ROWS), seed=seed + 1)
        scores[generator] = contest.score(candidate.codec, rows, validation, made, fresh=fresh, seed=seed)
    return contest.choose(scores)


@step("Sampling {}")
def sample(run: Run, table: Table) -> None:
    layout = table.source.layout
    if table.group:
        related.write(run, table, table.group)
        return
    with pq.ParquetWriter(table.output, layout) as writer:
        for batch in winner(run, table).batches(output_rows(run, table), table.seed("sampling"), threads=CPU_COUNT):
            writer.write_table(sources.to_arrow(batch[layout.names], layout))


@step("Checking the output for {}")
def validate_output(run: Run, table: Table) -> None:
    rows = pq.read_table(table.output)
    frame = sources.to_frame(rows)
    broken = codec_of(run, table).breaches(frame) if table.schema.rules else {}
    if breaches := output_breaches(frame, rows.schema, table.contract, output_rows(run, table), broken):
        raise RowloomError(f"The output for table {table.name!r} is not published, because {'; '.join(breaches)}.")


@step("Attacking {} at the privacy gate")
def gate(run: Run, table: Table) -> Verdict:
    """The gate reads the very file that would be published, and its refusal is on disk before anything else happens."""
    group, (rows, control) = table.group, _real(table, Side.TRAINING, Side.CONTROL)
    verdict = privacy.gate(
        codec_of(run, table),
        rows,
        control,
        _synthetic(run, table),
        secret=run.pipeline.secret,
        accepted=decisions.is_accepted(run.config, table.name, group.real.graph if group else None),
        validation_people=run.result(split, table),
        tables=sum(bool(each.candidates) for each in run.result(plan)),
        related=related.for_gate(run, group, table.name) if group else None,
    )
    if not verdict.passed:
        refusals.hold(run, table.name, verdict.message)
    return verdict


@step("Measuring the fidelity of {}")
def measure_fidelity(run: Run, table: Table) -> dict[str, Any]:
    """Returns the table's section of the reports."""
    codec, outcome = codec_of(run, table), run.result(choose, table.unit)
    (rows, control), made = _real(table, Side.TRAINING, Side.CONTROL), _synthetic(run, table)
    judge = judging.saint(Runner(client=run.client)) if run.result(start_services).judges else None
    if group := table.group:
        source = related.with_people(group.real, group.people[table.name], table.name)
        fresh = run.result(related.draw, group).fresh.frames[table.name]
    else:
        source, fresh = table.frame(), winner(run, table).sample(min(len(control), contest.ROWS), table.seed("fresh"))
    fidelity = measure(codec, rows, control, made, judge=judge, fresh=fresh, seed=table.seed("fidelity"))
    verdict, held = run.result(gate, table), outcome if len(table.candidates) > 1 else None
    return describe(
        codec,
        rows,
        made,
        verdict=verdict,
        fidelity=fidelity,
        generator=outcome.winner,
        contest=held,
        source=source,
    )


def notes(run: Run, tables: list[Table]) -> list[str]:
    """What the user should know of where the neural generators trained."""
    fits = [(table.unit, name) for table in tables for name in entrants(run, table) if is_neural(name)]
    on_cpu = dict.fromkeys(name for table, name in fits if "cpu" in run.result(train_neural, table, name))
    lines = [f"{name} trained on the CPU, as no worker with a GPU was at hand." for name in on_cpu]
    return [*lines, note] if (note := run.result(start_services).note) else lines


def output_rows(run: Run, table: Table) -> int:
    """The whole source times the scale, rounded."""
    if not table.candidates:
        return table.contract.rows
    if table.group:
        return len(run.result(related.draw, table.group).made.frames[table.name])
    return max(1, rounded(table.contract.rows * run.config.scale))


def winner_folder(run: Run, table: Table) -> Path:
    return table.folder / "model" if table.group else _folder(table, run.result(choose, table).winner)


def winner(run: Run, unit: Unit) -> Any:
    """A table's `Model`, or a group's `DatabaseModel`."""
    return _load(unit, run.result(choose, unit).winner)


def codec_of(run: Run, table: Table) -> TableCodec:
    return run.result(related.codecs, table.group)[table.name] if table.group else winner(run, table).codec


def _fit(run: Run, unit: Table | Group, generator: str, curve: Callable[[Point], None] | None = None) -> None:
    progress = partial(run.progress, f"Training {generator} on {unit.name}")
    runner = Runner(CPU_COUNT, run.client, progress, curve, run.checkpoints)
    options: dict[str, Any] = {"generator": generator, "effort": run.config.effort, "seed": unit.seed("training")}
    options |= {"runner": runner, "secret": run.pipeline.secret}
    if isinstance(unit, Group):
        public = {each.name: _published(each) for each in run.result(plan) if each.name in unit.real.graph.public}
        fit_database(unit.real, public=public, **options).save(_folder(unit, generator))
    else:
        training.train(_real(unit, Side.TRAINING)[0], unit.schema, **options).save(_folder(unit, generator))


def _folder(unit: Unit, generator: str) -> Path:
    return unit.folder / generator / "model"


def _load(unit: Unit, generator: str) -> Any:
    return model.load(_folder(unit, generator))


def _real(table: Table, *sides: Side) -> list[pd.DataFrame]:
    if table.group:
        return [related.real_rows(table.group, table.name, side) for side in sides]
    frame, side_of = table.frame(), np.load(table.folder / "sides.npy")
    return [frame[side_of == side].reset_index(drop=True) for side in sides]


def _published(table: Table) -> pd.DataFrame:
    return sources.to_frame(pq.read_table(table.output))


def _synthetic(run: Run, table: Table) -> pd.DataFrame:
    return related.as_judged(run, table.group, table.name, _published(table)) if table.group else _published(table)
