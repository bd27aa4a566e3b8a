"""The diagram of a made-up database."""

import re

import numpy as np
import pandas as pd
from related_tables import refers, relate

from rowloom.expectations.report.diagram import BOX, HEIGHT, diagram

KEYS = {"a": ["a"], "b": ["a"], "c": ["b"], "d": ["c", "a", "a", "e"], "e": [], "f": ["b", "e"]}


def test_each_key_has_an_arrow_of_its_own_that_passes_behind_no_table():
    ids = np.arange(200) + 1
    frames = {
        name: pd.DataFrame({"id": ids} | {f"k{i}": np.roll(ids, i + 1) // 2 + 1 for i in range(len(parents))})
        for name, parents in KEYS.items()
    }
    tables = {name: {"references": [refers(p, f"k{i}") for i, p in enumerate(KEYS[name])]} for name in KEYS}
    drawn = diagram(relate(frames, **tables).graph)
    paths = {arrow["path"] for arrow in drawn["arrows"]}
    assert len(paths) == sum(map(len, KEYS.values()))
    centres = np.array([(box["x"], box["y"]) for box in drawn["boxes"]])
    assert (np.abs(centres[:, None] - centres) < (BOX, HEIGHT)).all(axis=2).sum() == len(centres)
    for path in paths:
        points = np.array(re.findall(r"[-\d.]+", path), float).reshape(-1, 2)
        assert (points >= 0).all() and (points <= (drawn["width"], drawn["height"])).all()
        assert not (np.abs(points[1:-1, None] - centres) <= (BOX / 2, HEIGHT / 2)).all(axis=2).any()
