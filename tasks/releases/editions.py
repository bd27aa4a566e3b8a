"""Gathering what passed the gate into editions, which are registered and kept whether or not they are published."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from rowloom.expectations.drift import Profile
from rowloom.expectations.privacy.verdict import Verdict
from rowloom.tables.people import Side
from rowloom.tasks import files, modelling, nights, sources
from rowloom.tasks.bundles import Bundle
from rowloom.tasks.inspection import Challenger
from rowloom.tasks.intake import ingest
from rowloom.tasks.planning import plan
from rowloom.tasks.releases import archive
from rowloom.tasks.releases.archive import MODELS, TABLES, TRACES, Contents, Dossier, Learnt, Shelf
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition, EditionTable
from rowloom.tasks.step import step
from rowloom.tasks.units import Table

NOTABLE = 0.05
"""A gap in AUC that is worth a word in the summary."""


@dataclass(frozen=True, eq=False)
class Draft:
    """An edition in staging. `reason` tells the user why it replaces another, and `lines` tell of each table."""

    edition: Edition
    shelf: Shelf
    reason: str
    contents: Contents = field(default_factory=Contents)
    lines: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Findings:
    """What became of one table at the gate, and its section of the reports."""

    challenger: Challenger
    verdict: Verdict
    section: dict[str, Any]


def begin(run: Run, bundle: Bundle) -> Draft:
    id_, read_at = f"{run.id}-{run.result(plan).index(bundle)}", run.result(ingest).read_at
    edition = Edition(id=id_, run=run.id, flow_run=run.flow_run, read_at=read_at, settings=bundle.settings, tables={})
    for kind in TABLES, MODELS, TRACES:
        (run.pipeline.staging / id_ / kind).mkdir(parents=True)
    why = bundle.why if bundle.is_due else "another generator won the contest"
    return Draft(edition, Shelf(run.pipeline.staging / id_), why and f"Made {bundle.name} again, as {why}.")


def add_copy(run: Run, draft: Draft, table: Table) -> None:
    size = _add(run, draft, table, "public" if table.contract.rows else "empty", None)
    words = ", public, copied with emails and phone numbers replaced." if table.contract.rows else "."
    draft.lines[table.name] = [size + words]


@step("Keeping {}")
def add(run: Run, table: Table, *, draft: Draft, findings: Findings, tracked: str) -> None:
    challenger, verdict, section = findings.challenger, findings.verdict, findings.section
    unit, name, generator = challenger.unit, table.name, challenger.contest.winner
    if not (model := draft.shelf.folder / MODELS / unit.tables[0].source.folder.name).exists():
        shutil.copytree(modelling.fit_folder(run, unit, generator), model)
    people = {side.name.lower(): unit.whom(name, side) for side in Side}
    np.savez(draft.shelf.trace(name, ".npz"), allow_pickle=False, **people)
    with pq.ParquetFile(table.output) as file:
        pq.write_table(first := file.read_row_group(0), draft.shelf.trace(name, ".parquet"))
    profile, root = None, unit.root(name)
    if unit.is_learnt(name):
        schema = challenger.fitted.codecs[name].schema
        profile = Profile.of(table.frame(), sources.to_frame(first), schema, len(np.unique(unit.people[name])))
    identity = tuple(map(str, root.person or root.key))
    learnt = Learnt(model=model.name, section=section, profile=profile, root=root.name, identity=identity)
    size = _add(run, draft, table, str(verdict.label) if verdict.unverified else "passed", learnt)
    draft.edition.tables[name].generator, draft.edition.tables[name].mlflow_run = generator, tracked
    likeness = _likeness(section["scores"])
    likeness += f", learnt from {table.source.share:.2%} of its people" * (table.source.share < 1)
    draft.lines[name] = (
        [f"{size} by {generator}{likeness}.", f"  {verdict.message.removeprefix(f'Table {name!r}: ')}"]
        if unit.is_learnt(name)
        else [f"{size} of placeholders, as it has too few people to learn from."]
    )


@step("Tracking {} in MLflow")
def track(run: Run, table: Table, *, findings: Findings) -> str:
    """Returns the id of MLflow's run."""
    challenger, verdict, contest = findings.challenger, findings.verdict, findings.challenger.contest
    parameters = dict(challenger.fitted.model.parameters) | {
        "candidates": ",".join(contest.candidates),
        "scale": run.config.scale,
        "rows": challenger.output.rows[table.name],
        "run": run.id,
    }
    metrics = verdict.metrics() | findings.section["scores"]
    for stage, scores in ("contest", contest.scores), ("trial", contest.trials):
        metrics |= {f"{stage}.{name}.detection": round(s.detection, 2) for name, s in scores.items() if s.detection}
    for (name, *subjects), seconds in run.seconds.items():
        if subjects[:1] in ([], [table.name]):
            metrics[".".join(["seconds", name, *subjects[1:]])] = round(seconds, 2)
    return run.tracker.log(table.name, parameters, metrics, passed=verdict.passed)


@step("Registering the model of {}")
def register(run: Run, table: str, *, draft: Draft) -> None:
    entry, learnt = draft.edition.tables[table], draft.contents.tables[table].learnt
    assert learnt and entry.mlflow_run
    entry.model_version = run.tracker.register(table, entry.mlflow_run, draft.shelf.served(learnt, table))


@step("Storing the new editions")
def store(run: Run, *, drafts: Sequence[Draft], standing: Sequence[Edition]) -> None:
    """They join the lineup all at once, beside the `standing` ones. A challenger that nobody saw goes with that."""
    pipeline, state = run.pipeline, run.pipeline.state
    for draft in drafts:
        draft.shelf.seal(draft.contents)
        (folder := Shelf.of(pipeline, draft.edition).folder).parent.mkdir(exist_ok=True)
        files.sync(draft.shelf.folder.rename(folder).parent)
    editions = {each.id: each for each in state.editions.values() if each.is_released or each in standing}
    state.editions = editions | {draft.edition.id: draft.edition for draft in drafts}
    state.lineup = sorted([*(each.id for each in standing), *(draft.edition.id for draft in drafts)])
    state.is_registry_behind = True
    nights.remember(run)
    pipeline.save()
    archive.sweep(pipeline)


def _likeness(scores: Mapping[str, float]) -> str:
    if not (detection := scores.get("detection")):
        return ""
    protected = scores.get("detection_protected", detection)
    aside = f", or {protected:.2f} but for the rare values that are hidden" * (protected < detection - NOTABLE)
    return f", detection AUC {detection:.2f}{aside} (0.50 is perfect)"


def _add(run: Run, draft: Draft, table: Table, status: str, learnt: Learnt | None) -> str:
    """Returns how the table's line begins."""
    source, path = table.source, draft.shelf.folder / TABLES / table.output.name
    table.output.rename(path)
    names = [path.name]
    with pq.ParquetFile(path) as file:
        rows = file.metadata.num_rows
        if sources.wants_csv(source.layout):
            sources.write_csv(map(file.read_row_group, range(file.num_row_groups)), path.with_suffix(".csv"))
            names.append(path.with_suffix(".csv").name)
    found = (sources.Reference(tuple(map(str, k.columns)), k.parent, tuple(map(str, k.to))) for k in table.keys)
    draft.contents.tables[table.name] = Dossier(
        status=status,
        files=names,
        key=source.key or table.contract.key,
        unique=source.unique,
        references=tuple(dict.fromkeys((*source.references, *found))),
        definition=source.definition,
        learnt=learnt,
    )
    fingerprint = run.fingerprint(source.fingerprint)
    draft.edition.tables[table.name] = EditionTable(fingerprint=fingerprint, contract=table.contract, rows=rows)
    return f"{table.name}: {rows:,} rows"
