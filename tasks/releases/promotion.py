"""An operator's choice of champions: the challengers, or those of the previous snapshot."""

from collections.abc import Iterable, Sequence

import pyarrow.parquet as pq

from rowloom.errors import InputError, RefusedError
from rowloom.tasks import refusals
from rowloom.tasks.releases import archive, publishing, registry
from rowloom.tasks.run import Run
from rowloom.tasks.state import Edition
from rowloom.tasks.step import step


@step("Choosing the challengers")
def promoted(run: Run, *, tables: Sequence[str]) -> list[Edition]:
    """The snapshot's editions, with the challengers that have any of `tables`, or else with all."""
    state = run.pipeline.state
    known = {name for edition in state.newest for name in edition.tables}
    if unknown := [name for name in tables if name not in known]:
        raise InputError(f"There is no table {unknown[0]!r}. The tables are {sorted(known)}.")
    # Only what passed is ever registered, but anybody with MLflow can add a version and give it the alias.
    gated = {(name, e.tables[name].model_version) for e in state.editions.values() for name in e.learnt}
    for name in dict(gated).keys() & (tables or known):
        version = (run.tracker.aliases(name) or {}).get(registry.CHALLENGER)
        if version and (name, version) not in gated:
            raise RefusedError(f"Version {version} of {name!r} has not passed the privacy gate, so it is not promoted.")
    # A champion leaves whole, so each of its tables needs its challenger.
    wanted = _with_relatives(tables or known, [*state.champions, *state.challengers])
    if not (chosen := [each for each in state.challengers if each.tables.keys() & wanted]):
        if refused := [each for each in state.held if not tables or each.table in tables]:
            raise RefusedError(f"No challenger is waiting, as the last one was refused.\n{refused[-1].message}")
        raise InputError("No challenger is waiting. `rowloom status` shows the champions.")
    refusals.check(run, [name for each in chosen if not each.is_released for name in each.tables], only_frozen=True)
    _check_unretired(chosen)
    _check_allowed(run, editions := publishing.with_promoted(run, chosen))
    return editions


@step("Finding the previous snapshot")
def previous(run: Run) -> list[Edition]:
    """Its editions. Those that it displaces become challengers, which wait until their tables are refitted."""
    state = run.pipeline.state
    # A run that was killed may have switched the destination without noting it.
    shown = next(filter(run.destination.holds, list(state.snapshots)[-1:]), state.latest)
    if not (record := state.snapshots.get((shown and state.snapshots[shown].previous) or "")):
        raise InputError("There is no previous snapshot to restore: none was published, or it has been pruned.")
    editions = state.among(record.editions)
    _check_unretired(editions)
    _check_allowed(run, editions)
    for edition in (each for each in state.newest if each not in editions):
        edition.objection = edition.objection or "it was rolled back"
    return editions


def _with_relatives(tables: Iterable[str], editions: Sequence[Edition]) -> set[str]:
    names = set(tables)
    while more := {name for each in editions if each.tables.keys() & names for name in each.tables} - names:
        names |= more
    return names


def _check_unretired(editions: Sequence[Edition]) -> None:
    if retired := [each for each in editions if each.is_retired]:
        raise RefusedError(f"That copy of {retired[0].name} was retired, as a person in it has been erased since.")


def _check_allowed(run: Run, editions: Sequence[Edition]) -> None:
    """Nothing is published that has since been excluded or made private, even if no run has followed that up."""
    state = run.pipeline.state
    excluded = {*run.config.exclusions, *(state.last.excluded if state.last else ())}
    private = {name for each in state.newest for name in each.learnt}
    for name, (edition, dossier) in archive.dossiers(run.pipeline, editions).items():
        columns = pq.read_schema(archive.Shelf.of(run.pipeline, edition).table(dossier)).names
        if barred := excluded.intersection([name, *(f"{name}.{column}" for column in columns)]):
            raise RefusedError(f"That snapshot has {min(barred)!r}, which has been excluded since.")
        if dossier.status == "public" and (name in private or not run.config.table(name).public):
            raise RefusedError(f"That snapshot has a copy of {name!r}, which the configuration no longer makes public.")
