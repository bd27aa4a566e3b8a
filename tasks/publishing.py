"""The end of a run: its record in MLflow, its reports, and a new snapshot or a refusal."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import pyarrow.parquet as pq

from rowloom.expectations.report.page import render
from rowloom.tasks import files, modelling, public, related, sources
from rowloom.tasks.destinations import Snapshot, TableFile
from rowloom.tasks.intake import EXCLUDED, ingest
from rowloom.tasks.planning import Table, plan
from rowloom.tasks.refusals import HeldError
from rowloom.tasks.run import Run
from rowloom.tasks.state import LastGoodRun
from rowloom.tasks.step import step

MANIFEST_VERSION = 1


@step("Tracking {} in MLflow")
def track(run: Run, table: Table) -> str:
    """Returns the id of MLflow's run."""
    model, verdict = modelling.winner(run, table.unit), run.result(modelling.gate, table)
    parameters = dict(model.parameters) | {
        "candidates": ",".join(modelling.entrants(run, table)),
        "scale": run.config.scale,
        "rows": modelling.output_rows(run, table),
    }
    metrics = verdict.metrics() | run.result(modelling.measure_fidelity, table)["scores"]
    for generator, score in run.result(modelling.choose, table.unit).scores.items():
        if score.detection is not None:
            metrics[f"contest.{generator}.detection"] = round(score.detection, 2)
    for (name, *subjects), seconds in run.seconds.items():
        if subjects[:1] in ([], [table.name]):
            metrics[".".join(["seconds", name, *subjects[1:]])] = round(seconds, 2)
    return run.tracker.log(table.name, parameters, metrics, passed=verdict.passed)


@step("Registering the model of {}")
def register(run: Run, table: Table) -> int:
    return run.tracker.register(table.name, run.result(track, table), modelling.winner_folder(run, table))


@step("Reporting the refusal of {}")
def refuse(run: Run, table: Table) -> NoReturn:
    _write_operator_report(run, [table], has_joins=False)
    message = run.result(modelling.gate, table).message
    raise HeldError(f"{message}\nNothing was published. The operator's report is {run.operator_report}", table.name)


@step("Publishing")
def publish(run: Run) -> list[str]:
    """Returns a line on each table.

    Champions and the contract move only once the snapshot is out. If that is cut short, the next run repeats it.
    """
    intake, tables, state = run.result(ingest), run.result(plan), run.pipeline.state
    learnt = [table for table in tables if table.candidates]
    copies = {table.name: _csv_copy(table) for table in tables}
    paths = {table.name: [table.output, *copies[table.name]] for table in tables}
    manifest, report = run.pipeline.staging / "manifest.json", run.pipeline.staging / "report.html"
    manifest.write_text(json.dumps(_manifest(run, paths), indent=2), encoding="utf-8")
    report.write_text(_report(run, learnt, operator=False), encoding="utf-8")
    _write_operator_report(run, learnt)
    extras = [path for group in copies.values() for path in group]
    left_off = run.destination.publish(Snapshot(run.id, [*map(_table_file, tables)], manifest, report, extras))

    for table in learnt:
        run.tracker.crown(table.name, run.result(register, table), run.id)
    contracts = {table.name: table.contract for table in tables}
    excluded = intake.left_out_as(EXCLUDED)
    state.last = LastGoodRun(snapshot=run.id, inputs=intake.inputs, contracts=contracts, excluded=excluded)
    for refusal in state.refusals:
        refusal.is_in_manifest |= refusal.table in contracts
    run.pipeline.save()
    return [line for table in tables for line in _lines(run, table)] + left_off


def _table_file(table: Table) -> TableFile:
    source = table.source
    key = source.key or table.contract.key
    found = (sources.Reference(tuple(map(str, k.columns)), k.parent, tuple(map(str, k.to))) for k in table.keys)
    references = tuple(dict.fromkeys((*source.references, *found)))
    return TableFile(table.name, table.output, key, source.unique, references, source.definition)


def _csv_copy(table: Table) -> list[Path]:
    if not sources.wants_csv(table.source.layout):
        return []
    with pq.ParquetFile(table.output) as file:
        groups = (file.read_row_group(number) for number in range(file.num_row_groups))
        sources.write_csv(groups, table.output.with_suffix(".csv"))
    return [table.output.with_suffix(".csv")]


def _manifest(run: Run, paths: dict[str, list[Path]]) -> dict[str, Any]:
    """Analysts read it, so it holds no privacy score and does not say which check once refused."""
    intake = run.result(ingest)
    return {
        "format": MANIFEST_VERSION,
        "rowloom": version("rowloom"),
        "pipeline": run.pipeline.name,
        "snapshot": run.id,
        "verdict": "passed",
        "source_read_at": intake.read_at.isoformat(timespec="seconds"),
        "tables": {table.name: _entry(run, table, paths[table.name]) for table in run.result(plan)},
        "left_out": intake.left_out,
    }


def _entry(run: Run, table: Table, paths: list[Path]) -> dict[str, Any]:
    checksums = {path.name: files.checksum(path) for path in paths}
    entry = {
        "status": "public" if table.contract.rows else "empty",
        "rows": modelling.output_rows(run, table),
        "generator": None,
        "model_version": None,
        "checksum": checksums[table.output.name],
        "files": checksums,
        "lifted_refusals": [
            refusal.model_dump(mode="json", include={"refused_at", "cleared_at"})
            | {"lifted_by": "operator" if refusal.cleared_at else "configuration"}
            for refusal in run.pipeline.state.refusals
            if refusal.table == table.name and not refusal.is_in_manifest
        ],
    }
    if not table.candidates:
        return entry
    verdict = run.result(modelling.gate, table)
    return entry | {
        "status": verdict.label if verdict.unverified else "passed",
        "generator": run.result(modelling.choose, table.unit).winner,
        "model": run.tracker.model_name(table.name),
        "model_version": run.result(register, table),
        "mlflow_run": run.result(track, table),
        "gate": verdict.analyst_view(),
    }


def _report(run: Run, tables: list[Table], *, operator: bool, has_joins: bool = True) -> str:
    notes = {table.name: public.note(table) for table in run.result(plan) if not table.candidates} | run.result(
        ingest
    ).left_out
    sections = [run.result(modelling.measure_fidelity, table) for table in tables]
    groups = dict.fromkeys(table.group for table in tables if table.group and has_joins)
    joins = [run.result(related.measure_joins, group) for group in groups]
    return render(run.pipeline.name, sections, operator=operator, notes=notes, groups=joins)


def _write_operator_report(run: Run, tables: list[Table], *, has_joins: bool = True) -> None:
    run.operator_report.parent.mkdir(exist_ok=True)
    files.replace(run.operator_report, _report(run, tables, operator=True, has_joins=has_joins))


def _lines(run: Run, table: Table) -> list[str]:
    size = f"{table.name}: {modelling.output_rows(run, table):,} rows"
    if not table.candidates:
        return [
            f"{size}, public, copied with emails and phone numbers replaced." if table.contract.rows else f"{size}."
        ]
    section = run.result(modelling.measure_fidelity, table)
    detection = section["scores"].get("detection")
    if table.group and not table.group.is_learnt(table.name):
        return [f"{size} of placeholders, as it has too few people to learn from."]
    likeness = f", detection AUC {detection:.2f} (0.50 is perfect)" if detection else ""
    verdict = run.result(modelling.gate, table).message.removeprefix(f"Table {table.name!r}: ")
    return [f"{size} by {section['generator']}{likeness}.", f"  {verdict}"]
