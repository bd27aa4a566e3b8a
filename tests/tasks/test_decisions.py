"""Which related tables are suggested as public. The catalogue is made up."""

import numpy as np
import pandas as pd
import pytest

from rowloom.config import parse
from rowloom.tables.inference import infer_schema
from rowloom.tables.related.keys import ForeignKey
from rowloom.tasks.decisions import review

IDS = np.arange(1, 41)
TITLES = [f"{a} {b}" for a in ("Blue", "Loud", "Slow", "Wide", "Dry") for b in "QRSTVWXZ"]
PEOPLE = [f"{a} Quell{b}" for a in ("Anna", "Peter", "Maria", "John", "Laura") for b in "abcdefgh"]


def suggested(band_names, lists):
    frames = {
        "bands": pd.DataFrame({"id": IDS, "name": band_names}),
        "albums": pd.DataFrame({"id": IDS, "title": TITLES, "band": IDS}),
        lists: pd.DataFrame({"id": IDS, "name": TITLES}),
        "entries": pd.DataFrame({"list": IDS, "album": IDS[::-1]}),
    }
    pointers = ("albums", "band", "bands"), ("entries", "list", lists), ("entries", "album", "albums")
    keys = [ForeignKey(table, (column,), parent, ("id",)) for table, column, parent in pointers]
    schemas = {name: infer_schema(frame, name) for name, frame in frames.items()}
    questions = review(parse({"source": "in", "destination": "out"}), frames, schemas, keys, (), b"made up")[1]
    return {name for name, question in questions.items() if question.setting == "public"}


@pytest.mark.parametrize(
    ("band_names", "lists", "expected"),
    [
        (TITLES, "collections", {"bands", "albums", "collections", "entries"}),
        (TITLES, "listeners", {"bands", "albums"}),
        (PEOPLE, "collections", {"collections"}),
    ],
)
def test_a_catalogue_takes_in_the_lists_that_it_points_to_but_never_people(band_names, lists, expected):
    assert suggested(band_names, lists) == expected
