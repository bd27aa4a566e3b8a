"""Tables that wait for their user: those too small to verify, and those that look like reference data."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rowloom.errors import DecisionError, InputError
from rowloom.expectations.privacy.size import MIN_CONTROL, MIN_PEOPLE, too_small
from rowloom.tables.people import Side, person_hashes, split
from rowloom.tables.schema import CROWD, TableSchema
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


def question(frame: pd.DataFrame, schema: TableSchema, secret: bytes, *, accepted: bool) -> Question | None:
    """None if the table can be synthesized as it is."""
    if not accepted and looks_like_reference(frame, schema):
        advice = "If it says nothing about people, mark it public to copy it as it is."
        return Question("public", f"looks like reference data. {advice}")
    sides = split(np.unique(person_hashes(frame, schema, secret)))
    n_training, _, n_control = np.bincount(sides, minlength=len(Side))
    size = f"has {len(sides):,} {'people' if schema.person else 'rows'}"
    if n_training < CROWD:
        need = f"whatever is learnt must be shared by {CROWD} training people"
        return Question("exclude", f"{size}, too few to learn from: {need}.")
    if not accepted and too_small(len(sides), n_control):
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
