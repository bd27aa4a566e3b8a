"""The parents that a flat table implies: its people, and such things of theirs as orders.

Each becomes a table of the columns that are fixed within it. The flat table keeps those too, as copies.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rowloom.tables.cells import comparable
from rowloom.tables.identifiers import headings
from rowloom.tables.people import person_hashes
from rowloom.tables.related.keys import ForeignKey, determines, hashes, repeats
from rowloom.tables.schema import CROWD, Column, Kind, Name, TableSchema

SHARED = 0.1
"""Where more of a person column's rows are repeats, it is no key with a few faults."""


@dataclass
class Draft:
    frames: dict[str, pd.DataFrame]
    schemas: dict[str, TableSchema]
    keys: list[ForeignKey]


def unfold(draft: Draft, public: Collection[str], declared: Collection[str]) -> None:
    """Add the implied tables to `draft`. The tables `declared` were told who their people are."""
    names = [name for name in draft.schemas if name not in public]
    for key in [key for key in draft.keys if key.parent in names and _is_shared(draft, key)]:
        _register(draft, key)
    for name in names:
        frame, schema = draft.frames[name], draft.schemas[name]
        keys = [key for key in draft.keys if key.table == name != key.parent and key.parent in names]
        if schema.person and not any(_leads_to_person(draft, key) for key in keys):
            is_named = headings.SUBJECT.search(headings.words(schema.person[0]))
            people = person_hashes(frame, schema, b"")
            if (not keys or is_named or name in declared) and _has_histories(people):
                parent = _extract(draft, name, schema.person, people)
                if nested := next(_nested(draft, name, people), None):
                    middle = _extract(draft, name, *nested)
                    draft.schemas[middle] = replace(draft.schemas[middle], person=draft.schemas[parent].key)


def key_name(table: str) -> str:
    """The column that is added to join an implied table."""
    return f"key of {table}"


def _is_shared(draft: Draft, key: ForeignKey) -> bool:
    is_person = key.to == draft.schemas[key.parent].person and len(key.to) == 1
    return is_person and repeats(draft.frames[key.parent], key.to).mean() > SHARED


def _register(draft: Draft, key: ForeignKey) -> None:
    """Two tables are about the same people, and none lists those. This makes the list, and points both to it."""
    (column,), name = key.to, f"all of {key.parent}.{key.to[0]}"
    known = [draft.frames[name][column]] if name in draft.frames else []
    ids = pd.concat(
        [*known, draft.frames[key.parent][column], draft.frames[key.table][key.columns[0]]], ignore_index=True
    )
    draft.frames[name] = ids[ids.notna() & ~comparable(ids).duplicated()].reset_index(drop=True).to_frame(column)
    (described,) = (each for each in draft.schemas[key.parent].columns if each.name == column)
    draft.schemas[name] = TableSchema(name, (described,), key.to, key.to)
    added = [replace(key, parent=name), ForeignKey(key.parent, key.to, name, key.to)]
    draft.keys[:] = dict.fromkeys([*(each for each in draft.keys if each != key), *added])


def _leads_to_person(draft: Draft, key: ForeignKey) -> bool:
    frame, person = draft.frames[key.table], draft.schemas[key.table].person
    if set(person) <= set(key.columns):
        return True
    has_person = set(person) <= set(draft.frames[key.parent]) or any(each.table == key.parent for each in draft.keys)
    frame = frame.dropna(subset=list(key.columns))
    return has_person and determines(hashes(frame, key.columns), hashes(frame, person))


def _has_histories(groups: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.unique(groups, return_counts=True)[1] > 1) >= CROWD)


def _nested(draft: Draft, table: str, people: np.ndarray) -> Iterator[tuple[tuple[Name], np.ndarray]]:
    """Identifiers that repeat within one person's rows, and never in another's."""
    frame, taken = draft.frames[table], {name for key in draft.keys if key.table == table for name in key.columns}
    for column in draft.schemas[table].columns:
        if (
            column.kind in (Kind.KEY, Kind.CODE, Kind.UUID)
            and column.name not in taken
            and frame[column.name].notna().all()
        ):
            groups = hashes(frame, [column.name])
            if _has_histories(groups) and determines(groups, people) and not determines(people, groups):
                yield (column.name,), groups


def _extract(draft: Draft, table: str, by: tuple[Name, ...], groups: np.ndarray) -> str:
    """A table with a row for each of the `groups`, to which `table` points by a new column."""
    frame, schema = draft.frames[table], draft.schemas[table]
    name = f"{table} by {'+'.join(map(str, by))}"
    key = Column(key_name(name), Kind.KEY)
    fixed = {column.name for column in schema.columns if determines(groups, hashes(frame, [column.name]))}
    moved = [each for each in draft.keys if each.table == table != each.parent and set(each.columns) <= fixed]
    fixed -= {name for each in draft.keys if each.table == table and each not in moved for name in each.columns} - set(
        by
    )
    columns = (*(column for column in schema.columns if column.name in fixed), key)
    rules = tuple(rule for rule in schema.rules if {ref.column for ref in rule.refs} <= fixed)
    draft.frames[table] = frame = frame.assign(**{str(key.name): groups.view(np.int64)})
    draft.frames[name] = frame.drop_duplicates(key.name)[[column.name for column in columns]].reset_index(drop=True)
    draft.schemas[name] = TableSchema(name, columns, (key.name,), by, rules, (), schema.finds_rules)
    draft.schemas[table] = replace(schema, columns=(*schema.columns, key), person=(key.name,))
    draft.keys += [replace(each, table=name) for each in moved if set(each.columns) <= fixed]
    draft.keys.append(ForeignKey(table, (key.name,), name, (key.name,)))
    return name
