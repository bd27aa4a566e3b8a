"""People whom no heading names, known by the values that they repeat in each of their rows.

Counting such rows as people would make one person's values look common, and put that person among the control too,
where the gate could not see them leak.
"""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.tables.cells import as_arrow, row_hashes
from rowloom.tables.identifiers import headings
from rowloom.tables.schema import CROWD, Kind, Name

SAMPLE, ANCHORS = 20_000, 8
FINE = 0.04
"""A column tells people apart if two random rows are at most this likely to agree in it."""
TRAITS, ROWS = 3, 3
"""So many fine columns must repeat together, in so many rows on average."""

Codes = NDArray[np.int64]


def repeated_traits(frame: pd.DataFrame, kinds: Mapping[Name, Kind]) -> tuple[Name, ...]:
    """Fine columns that repeat together, unless they describe a thing, a place or a moment that the table names."""
    rows = frame.sample(min(len(frame), SAMPLE), random_state=0)
    codes = {name: _groups(rows[[name]]) for name, kind in kinds.items() if kind != Kind.OPAQUE}
    chances = {name: chance for name, each in codes.items() if 0 < (chance := _chance(each)) <= FINE}
    things = {name for name in chances if not kinds[name].is_learnt or _names_a_thing(name, kinds[name])}
    pairs = {name: _pairs(codes[name]) for name in sorted(chances, key=chances.__getitem__) if name not in things}
    # Both rows of a pair must be in the sample.
    enough = max(CROWD, len(rows) ** 2 / len(frame) / 4)
    for anchor in [name for name, (first, _) in pairs.items() if len(first) >= enough][:ANCHORS]:
        first, second = pairs[anchor]
        together = [name for name in chances if np.mean(codes[name][first] == codes[name][second]) >= 0.3]
        traits = [name for name in together if name not in things]
        if len(traits) < TRAITS or len(others := _apart_from(anchor, rows[traits], kinds)) < TRAITS - 1:
            continue
        # Two measures meet again by chance, and then so does a third that is worked out from them.
        meeting, by_luck = _chance(_groups(rows[others])), math.prod(chances[name] for name in others)
        if meeting < CROWD * by_luck and _chance(_groups(rows[[*others, anchor]])) > 0.9 * meeting:
            continue
        # A town is shared by many of those who live in it, but has its own height and population to itself.
        n_groups = _groups(rows[traits]).max() + 1
        if any(codes[name].max() + 1 >= 0.9 * n_groups for name in together if name in things):
            continue
        groups = _groups(frame[traits])
        if ROWS * (groups.max() + 1) <= np.count_nonzero(groups >= 0):
            return tuple(traits)
    return ()


def _groups(rows: pd.DataFrame) -> Codes:
    """Equal rows get one number, and those with a null get -1."""
    groups, known = np.full(len(rows), -1), rows.notna().all(axis=1).to_numpy()
    groups[known] = pd.factorize(row_hashes((rows[name] for name in rows), len(rows))[known])[0]
    return groups


def _chance(codes: Codes) -> float:
    """That two rows with a value have the same one."""
    counts = np.bincount(codes[codes >= 0]).astype(float)
    return float(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))


def _pairs(codes: Codes) -> tuple[Codes, Codes]:
    """Each row that repeats a value, and the one that had it before."""
    order = np.argsort(codes, kind="stable")
    repeats = np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order][1:] >= 0))
    return order[repeats], order[repeats + 1]


def _apart_from(anchor: Name, rows: pd.DataFrame, kinds: Mapping[Name, Kind]) -> list[Name]:
    """The columns that do not merely rise or fall with the anchor, as a price's tax does."""
    numbers = pd.DataFrame({name: _ranks(rows[name]) for name in rows if kinds[name] == Kind.NUMBER})
    tied = numbers.corrwith(numbers[anchor]).abs() > 0.95 if anchor in numbers else {}
    return [name for name in rows if name != anchor and not tied.get(name)]


def _ranks(column: pd.Series) -> pa.Array:
    cells = as_arrow(column)
    return pc.rank(cells.cast(pa.float32()) if cells.type == pa.float16() else cells, tiebreaker="dense")


def _names_a_thing(name: Name, kind: Kind) -> bool:
    words = headings.words(name)
    if kind == Kind.DATE:
        return not headings.LIFE_EVENT.search(words)
    return any(pattern.search(words) for pattern in (headings.THING, headings.SORT, headings.PLACE))
