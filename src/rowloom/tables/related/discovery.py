"""Keys that nobody declared, from the names and values of columns."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.cells import as_arrow, as_text, comparable
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.detection import Profile
from rowloom.tables.related.keys import NULL, ForeignKey, hashes, repeats
from rowloom.tables.related.moments import is_moment
from rowloom.tables.schema import CROWD, Name

Keys = Mapping[str, tuple[Name, ...]]
Pointed = Callable[[ForeignKey, pd.DataFrame], pd.DataFrame]
"""Rows of the key's parent, among which are all that the given rows point to."""

REPEATED = 0.02
"""The share of rows that may repeat in a column which is still taken for a key."""
MAX_SHARED = 8
_OWN_TABLE = re.compile(r"(^|_)(parent|manager|supervisor|boss|referrer|(reports|referred|reply)_(to|by))(_|id$|$)")
_PLAIN_KEYS = ("id", "key", "pk", "code", "no", "number", "index", "rowid", "column1")


def foreign_keys(
    frames: Mapping[str, pd.DataFrame], keys: Keys, declared: Sequence[ForeignKey], pointed: Pointed | None = None
) -> list[ForeignKey]:
    """Those that are not `declared`. `keys` are the tables' own, where known.

    Where `frames` are only parts of their tables, `pointed` looks in the whole.
    """
    pointed = pointed or (lambda key, _: frames[key.parent])
    found = {(key.table, key.columns): key for key in declared}
    taken = {(key.table, name) for key in declared for name in key.columns}
    columns = [(name, column) for name, frame in frames.items() for column in _joinable(frame)]
    targets = [(name, column) for name, column in columns if _may_be_joined_to(column, keys.get(name, ()))]
    # Of two tables with one key, the longer is the parent, and any key is better than a column that repeats.
    targets.sort(key=lambda pair: (not _is_key(pair[1]), not _is_own_key(*pair), -pair[1].n_distinct))
    for (parent, key), (child, column) in product(targets, columns):
        is_free = (child, column.name) not in taken and ((parent, key.name) not in taken or _is_own_key(parent, key))
        is_back = (back := found.get((parent, (key.name,)))) and back.parent == child != parent
        if column is not key and is_free and not is_back and _refers(column, key, child, parent, pointed):
            found[child, (column.name,)] = ForeignKey(child, (column.name,), parent, (key.name,))
            taken.add((child, column.name))
    singles = {name for name, column in targets if _is_key(column)}
    for child, parent in product(frames, frames):
        is_new = child != parent and not any({key.table, key.parent} == {child, parent} for key in found.values())
        is_open = is_new and (parent not in singles or len(keys.get(parent, ())) > 1)
        own = keys.get(parent, ())
        if is_open and (shared := _composite(frames[child], frames[parent], own, found, parent, pointed)):
            found.setdefault((child, shared), ForeignKey(child, shared, parent, shared))
    return [key for key in found.values() if key not in declared]


def own_key(frame: pd.DataFrame, outgoing: Sequence[ForeignKey], incoming: Sequence[ForeignKey]) -> tuple[Name, ...]:
    """The key of a table without an id: what others point to, or its parents' keys, alone or with one more column."""
    pointed = [key.to for key in incoming if len(key.to) > 1]
    singles = [key.columns for key in outgoing if key.table != key.parent]
    pairs = [tuple(dict.fromkeys(a + b)) for a, b in combinations(singles, 2)]
    parts = [name for name in frame if frame[name].dtype.kind in "iu" or is_moment(frame[name])][:MAX_SHARED]
    extended = [(*columns, name) for columns in singles for name in parts if name not in columns]
    for columns in (*pointed, *singles, *pairs, *extended):
        if frame[list(columns)].notna().all(axis=None) and not repeats(frame, columns).any():
            is_bare = set(columns) == set(frame.columns)
            if columns in pointed or len(columns) == 1 or is_bare or _is_unique_on_purpose(frame, columns):
                return columns
    return ()


def _is_unique_on_purpose(frame: pd.DataFrame, columns: Sequence[Name]) -> bool:
    last = frame[columns[-1]].iloc[np.random.default_rng(0).permutation(len(frame))]
    shuffled = frame[list(columns[:-1])].assign(**{"\0": last.array})
    return bool(repeats(shuffled, list(shuffled)).sum() >= CROWD)


def _joinable(frame: pd.DataFrame) -> Iterator[Profile]:
    for position, (name, series) in enumerate(frame.items()):
        column = Profile(name, as_arrow(series), position)
        if column.can_identify or (column.n_present and column.cells.type == pa.uuid()):
            yield column


def _is_key(column: Profile) -> bool:
    return column.n_distinct >= (1 - REPEATED) * len(column.cells)


def _is_own_key(table: str, column: Profile) -> bool:
    """Whether the column is named after its table, as customer_id is in customers."""
    thing, name = headings.singular(table).split("_")[-1], headings.words(column.name).replace("_", "")
    return name in _PLAIN_KEYS or name.startswith(thing)


def _may_be_joined_to(column: Profile, key: tuple[Name, ...]) -> bool:
    is_keylike = column.position == 0 or column.is_named(headings.ID, headings.NUMBERED, headings.EMAIL)
    return key == (column.name,) or column.is_named(headings.PERSON_ID) or (is_keylike and _is_key(column))


def _refers(column: Profile, key: Profile, child: str, parent: str, pointed: Pointed) -> bool:
    name, key_name = (headings.words(profile.name).replace("_", "") for profile in (column, key))
    thing = headings.singular(parent).split("_")[-1]
    if child == parent:
        is_named = _is_key(key) and _is_own_key(parent, key) and bool(_OWN_TABLE.search(headings.words(column.name)))
    elif _is_key(column) and _is_own_key(child, column) and not name.startswith(thing):
        return False
    elif key_name in _PLAIN_KEYS:
        is_named = name.endswith((thing, thing + key_name))
    else:
        is_id = key.is_text or key.is_named(headings.NUMBERED, headings.ID)
        is_named = is_id and name.endswith((key_name, thing, f"{thing}id"))
    if is_named:
        return _share_within(column, key, parent, pointed) >= 0.5
    # Small integers are found in any key, so only text can show a join by its values alone.
    is_telling = column.is_text and key.is_text and _is_key(key) and column.n_distinct >= 3 and child != parent
    is_role = column.is_named(headings.PERSON_ID) and _is_key(key) and _is_own_key(parent, key) and child != parent
    is_party = bool(headings.PERSON.search(thing)) or bool(headings.ACCOUNT.search(thing))
    is_other = column.is_named(headings.THIRD_PARTY) and column.n_distinct >= CROWD
    return (is_telling or (is_role and is_party and is_other)) and _share_within(column, key, parent, pointed) >= 0.9


def _share_within(column: Profile, key: Profile, parent: str, pointed: Pointed) -> float:
    """The share of the column's values that the key has, going by up to 10,000 rows."""
    if (column.cells.type == pa.uuid()) != (key.cells.type == pa.uuid()):
        return 0
    values = column.cells.drop_null()
    values = values[:: max(len(values) // 10_000, 1)]
    rows = pd.DataFrame({key.name: pd.arrays.ArrowExtensionArray(values)})
    parents = pointed(ForeignKey("", (key.name,), parent, (key.name,)), rows)
    values, keys = (as_arrow(comparable(frame[key.name])) for frame in (rows, parents))
    if values.type != keys.type:
        values, keys = as_text(values), as_text(keys)
    # The key may be huge and the sample is not, so the sample is what gets hashed.
    return float(pc.mean(pc.is_in(values, keys.filter(pc.is_in(keys, values)))).as_py())


def _composite(
    rows: pd.DataFrame,
    parents: pd.DataFrame,
    key: tuple[Name, ...],
    found: Mapping[tuple[str, tuple[Name, ...]], ForeignKey],
    parent: str,
    pointed: Pointed,
) -> tuple[Name, ...]:
    """The fewest columns of the same names in both tables that tell the parents apart and hold the rows' values."""
    shared = [name for name in parents if name in rows and parents[name].dtype.kind not in "fb"]
    shared.sort(key=lambda name: (parent, (name,)) not in found)
    options = [key] if key else [c for size in (2, 3) for c in combinations(shared[:MAX_SHARED], size)]
    for columns in options if len(rows) and len(parents) >= CROWD else ():
        if len(columns) > 1 and set(columns) <= set(shared) and not repeats(parents, columns).any():
            tried, some = ForeignKey("", columns, parent, columns), rows[:: len(rows) // 10_000 + 1]
            targets = tried.resolve(some, pointed(tried, some))
            is_needed = all(repeats(parents, [name]).any() for name in columns)
            is_child = len(np.unique(hashes(rows, columns))) < len(rows) or len(rows) < len(parents)
            if is_needed and is_child and (targets >= 0).sum() >= 0.9 * max((targets != NULL).sum(), 1):
                return columns
    return ()
