"""From editions to the snapshot that analysts see. Each step can be done again after it was cut short."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from rowloom.errors import RowloomError
from rowloom.tasks import files
from rowloom.tasks.destinations import Snapshot, TableFile
from rowloom.tasks.releases import archive, reports
from rowloom.tasks.releases.archive import MANIFEST, REPORT, TABLES, Dossier, Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition, Refusal, SnapshotRecord
from rowloom.tasks.step import step

MANIFEST_VERSION = 1


def objection(run: Run, edition: Edition) -> str:
    """Why a challenger waits for `rowloom promote`, if it does."""
    frozen = {each.table for each in run.pipeline.state.held if each.settings is None}
    if frozen & edition.tables.keys() and not edition.is_released:
        return "the pooled audit has frozen it"
    return edition.objection or ("promotion is manual" if run.config.promotion == "manual" else "")


def with_promoted(run: Run, promoted: Sequence[Edition]) -> list[Edition]:
    """A snapshot's editions: the `promoted` challengers, and the champions of the other tables of the lineup."""
    state = run.pipeline.state
    others = {name for edition in state.newest if edition not in promoted for name in edition.tables}
    taken = {name for edition in promoted for name in edition.tables}
    staying = [each for each in state.champions if others & each.tables.keys() and not taken & each.tables.keys()]
    return sorted([*promoted, *staying], key=lambda edition: edition.id)


@step("Checking the destination")
def pending(run: Run) -> list[Edition]:
    """The editions to publish without being asked: none if analysts have them already."""
    state = run.pipeline.state
    editions = with_promoted(run, [edition for edition in state.challengers if not objection(run, edition)])
    return [] if state.latest and editions == state.champions and run.destination.holds(state.latest) else editions


@step("Publishing")
def publish(run: Run, *, editions: Sequence[Edition]) -> None:
    """A snapshot that was made of these very editions is used again."""
    pipeline, state, ids = run.pipeline, run.pipeline.state, [edition.id for edition in editions]
    if damaged := [each for each in editions if not Shelf.of(pipeline, each).is_whole((TABLES,))]:
        raise RowloomError(f"The stored copy of {damaged[0].name} is damaged, so nothing was published.")
    known = [each for each in state.snapshots.values() if each.editions == ids and _is_archived(run, each.id)]
    record = known[-1] if known else _compose(run, editions)
    folder, dossiers = archive.snapshot_folder(pipeline, record.id), archive.dossiers(pipeline, editions)
    tables, extras = [], []
    for name, (edition, dossier) in dossiers.items():
        path, *copies = (Shelf.of(pipeline, edition).folder / TABLES / file for file in dossier.files)
        tables.append(TableFile(name, path, dossier.key, dossier.unique, dossier.references, dossier.definition))
        extras += copies
    for line in run.destination.publish(Snapshot(record.id, tables, folder / MANIFEST, folder / REPORT, extras)):
        run.note(line)
    for name, (edition, _) in dossiers.items() if record.previous == state.latest else ():
        for refusal in _lifted(run, name, edition):
            refusal.is_in_manifest = True
    state.latest, state.is_registry_behind = record.id, True
    pipeline.save()


def _is_archived(run: Run, snapshot: str) -> bool:
    return all((archive.snapshot_folder(run.pipeline, snapshot) / name).exists() for name in (MANIFEST, REPORT))


def _compose(run: Run, editions: Sequence[Edition]) -> SnapshotRecord:
    """They count as released from here on, since a run may die just as the destination has taken them."""
    state, folder = run.pipeline.state, archive.snapshot_folder(run.pipeline, run.id)
    folder.mkdir(parents=True, exist_ok=True)
    files.replace(folder / MANIFEST, json.dumps(_manifest(run, editions), indent=2))
    files.replace(folder / REPORT, reports.page(run, editions, operator=False))
    for edition in editions:
        edition.is_released = True
    state.snapshots[run.id] = SnapshotRecord(id=run.id, editions=[each.id for each in editions], previous=state.latest)
    run.pipeline.save()
    return state.snapshots[run.id]


def _lifted(run: Run, table: str, edition: Edition) -> list[Refusal]:
    """Those that no manifest has told of. A snapshot that carries on an older `edition` gets past none."""
    untold = (each for each in run.pipeline.state.refusals if each.table == table and not each.is_in_manifest)
    return [each for each in untold if each.cleared_at or each.refused_at < edition.read_at]


def _manifest(run: Run, editions: Sequence[Edition]) -> dict[str, Any]:
    """Analysts read it, so it holds no privacy score and does not say which check once refused."""
    last = run.pipeline.state.last
    return {
        "format": MANIFEST_VERSION,
        "rowloom": version("rowloom"),
        "pipeline": run.pipeline.name,
        "snapshot": run.id,
        "verdict": "passed",
        "source_read_at": max(edition.read_at for edition in editions).isoformat(timespec="seconds"),
        "tables": {name: _entry(run, name, *found) for name, found in archive.dossiers(run.pipeline, editions).items()},
        "left_out": last.left_out if last else {},
    }


def _entry(run: Run, name: str, edition: Edition, dossier: Dossier) -> dict[str, Any]:
    table, checksums = edition.tables[name], Shelf.of(run.pipeline, edition).read().checksums
    entry = table.model_dump(include={"rows", "generator", "model_version"}) | {
        "status": dossier.status,
        "checksum": checksums[f"{TABLES}/{dossier.files[0]}"],
        "files": {file: checksums[f"{TABLES}/{file}"] for file in dossier.files},
        "run": edition.run,
        "prefect_flow_run": edition.flow_run,
        "source_read_at": edition.read_at.isoformat(timespec="seconds"),
        "source_fingerprint": table.fingerprint,
        "lifted_refusals": [
            refusal.model_dump(mode="json", include={"refused_at", "cleared_at"})
            | {"lifted_by": "operator" if refusal.cleared_at else "configuration"}
            for refusal in _lifted(run, name, edition)
        ],
    }
    if not dossier.learnt:
        return entry
    model = run.pipeline.model_name(name)
    return entry | {"model": model, "mlflow_run": table.mlflow_run, "gate": dossier.learnt.section["analyst"]}
