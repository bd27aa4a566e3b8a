"""Tables that wait for their user: those too small to verify, and those that look like reference data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from rowloom.config import Config
from rowloom.errors import DecisionError, InputError
from rowloom.expectations.privacy.size import MIN_CONTROL, MIN_PEOPLE, too_small
from rowloom.tables.cells import Hashes
from rowloom.tables.people import Side, person_hashes, split
from rowloom.tables.related.assembly import assemble
from rowloom.tables.related.database import MIN_LEARNERS, Database
from rowloom.tables.related.graph import Graph
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import CROWD, Name, TableSchema
from rowloom.tasks.sources.survey import looks_like_reference


class Question(NamedTuple):
    """`setting` is the one that most likely suits the table: public, accept or exclude."""

    setting: str
    reason: str


class UndecidedError(DecisionError):
    """`suggestions` are settings by table."""

    def __init__(self, message: str, suggestions: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.suggestions = suggestions or {}


def review(
    config: Config,
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    keys: Sequence[ForeignKey],
    unique: Sequence[tuple[str, tuple[Name, ...]]],
    secret: bytes,
) -> tuple[list[Database], dict[str, Question]]:
    """The groups of related tables, as they would be if every suggestion were taken, and the questions by table."""
    public = {name for name in frames if config.table(name).public}
    suggested = _reference_data(config, frames, schemas, keys, public)
    declared = [name for name in frames if config.table(name).person]
    groups = assemble(frames, schemas, keys, public=public | suggested, unique=unique, declared_people=declared)
    advice = "If it says nothing about people, mark it public to copy it as it is."
    questions = dict.fromkeys(suggested, Question("public", f"looks like reference data. {advice}"))
    related = {name: (group, hashes) for group in groups for name, hashes in group.people(secret).items()}
    for name in (name for name in frames if name not in public | suggested):
        group, people = related.get(name) or (None, person_hashes(frames[name], schemas[name], secret))
        graph = group.graph if group else None
        is_linked = any(name in (key.table, key.parent) for key in keys)
        if question := _of_size(
            people, bool(schemas[name].person or graph), is_linked, is_accepted(config, name, graph)
        ):
            questions[name] = question
    return groups, {name: questions[name] for name in frames if name in questions}


def is_accepted(config: Config, table: str, graph: Graph | None) -> bool:
    """Accepting a table accepts those whose rows it owns."""
    return any(
        config.table(name).accept for name in (table, *(e.parent for e in (graph.lineage(table) if graph else ())))
    )


def _reference_data(
    config: Config,
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    keys: Sequence[ForeignKey],
    public: set[str],
) -> set[str]:
    """Lists of things, and tables that only pair those, unless they point to any other table."""

    def is_pairing(name: str) -> bool:
        own = [key for key in keys if key.table == name]
        return len(own) > 1 and set(schemas[name].names) <= {
            *schemas[name].key,
            *(c for key in own for c in key.columns),
        }

    open_ = [name for name in frames if name not in public and not config.table(name).accept]
    found = {name for name in open_ if is_pairing(name) or looks_like_reference(frames[name], schemas[name])}
    # What a list of things points to, as an album does to its artist, is one too unless it looks personal.
    lists = {name for name in found | public if not is_pairing(name)}
    while more := {
        key.parent
        for key in keys
        if key.table in lists and key.parent in open_ and key.parent not in lists
        if looks_like_reference(frames[key.parent], schemas[key.parent], is_catalogued=True)
    }:
        found, lists = found | more, lists | more
    while tied := {key.table for key in keys if key.table in found and key.parent not in found | public}:
        found -= tied
    return found


def _of_size(people: Hashes, has_person: bool, is_linked: bool, is_accepted: bool) -> Question | None:
    sides = split(np.unique(people))
    n_training, _, n_control = np.bincount(sides, minlength=len(Side))
    size = f"has {len(sides):,} {'people' if has_person else 'rows'}"
    need = f"{size}, too few to learn from: whatever is learnt must be shared by {CROWD} training people."
    if is_linked and n_training < MIN_LEARNERS:
        return None if is_accepted else Question("accept", f"{need} Accept it to fill it with placeholders.")
    if n_training < CROWD:
        return Question("exclude", need)
    if not is_accepted and too_small(len(sides), n_control):
        need = f"the privacy gate needs {MIN_PEOPLE} people, with {MIN_CONTROL} held out"
        advice = "Accept it to publish it labelled as unverified."
        return Question("accept", f"{size}, too few to verify: {need}. {advice}")
    return None


def ask(questions: Mapping[str, Question], n_tables: int) -> None:
    """Stop if there is any question. Where nothing would be left to publish, there is nothing to decide."""
    message = "\n".join(f"Table {table!r} {reason}" for table, (_, reason) in questions.items())
    suggestions = {table: setting for table, (setting, _) in questions.items()}
    if list(suggestions.values()).count("exclude") == n_tables:
        raise InputError(message)
    if questions:
        raise UndecidedError(message, suggestions)
