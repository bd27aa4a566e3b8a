"""What a run needs to know of its tables before it trains: their links, their nature, and whether they changed."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.cells import as_arrow, as_text, row_hashes
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.detection import Profile, holds_names
from rowloom.tables.schema import Kind, TableSchema
from rowloom.tasks.sources.frames import to_frame
from rowloom.tasks.sources.tables import SourceTable

_OWN_TABLE = re.compile(r"(^|_)(parent|manager|supervisor|boss|referrer|(reports|referred|reply)_(to|by))(_|id$|$)")
_PERSONAL = (
    *(headings.PERSON, headings.PERSON_ID, headings.PERSON_NUMBER, headings.ACCOUNT, headings.LOGIN),
    *(headings.GIVEN_NAME, headings.FAMILY_NAME, headings.FULL_NAME),
)
_SHORT_LIST, _LONG_LIST = 500, 10_000


@dataclass(frozen=True)
class Link:
    table: str
    columns: tuple[str, ...]
    parent: str
    is_declared: bool

    def __str__(self) -> str:
        return f"{self.table}.{'+'.join(self.columns)} refers to {self.parent}"


def links(tables: Mapping[str, SourceTable]) -> list[Link]:
    """The joins among `tables`: those declared, and those that column names and values show."""
    found = {
        (name, reference.columns): Link(name, reference.columns, reference.table, True)
        for name, table in tables.items()
        for reference in table.references
        if reference.table in tables
    }
    columns = [(name, column) for name, table in tables.items() for column in _joinable(table.rows)]
    keys = [(name, column) for name, column in columns if _may_be_joined_to(column, tables[name])]
    for (parent, key), (child, column) in product(keys, columns):
        place, back = (child, (str(column.name),)), found.get((parent, (str(key.name),)))
        is_new = column is not key and place not in found and not (back and back.parent == child != parent)
        if is_new and _refers(column, key, parent, child == parent):
            found[place] = Link(*place, parent, False)
    return list(found.values())


def looks_like_reference(frame: pd.DataFrame, schema: TableSchema) -> bool:
    """Whether the table lists things by name, such as countries or genres, and says nothing about people."""
    subject = _singular(schema.name)
    if len(frame) > _LONG_LIST or headings.PERSON.search(subject):
        return False
    columns = {Profile(column.name, as_arrow(frame[column.name]), 0): column.kind for column in schema.columns}
    for column, kind in columns.items():
        if kind in (Kind.EMAIL, Kind.PHONE, Kind.ADDRESS, Kind.IP) or column.is_named(*_PERSONAL):
            return False
    names = [column for column in columns if column.is_text and column.n_distinct >= 0.75 * len(frame)]
    if any(map(holds_names, names)):
        return False
    is_of_things, kinds = bool(headings.THING.search(subject)), set(columns.values())
    if len(frame) >= _SHORT_LIST:
        return is_of_things and Kind.DATE not in kinds and any(column.is_named(headings.ANY_NAME) for column in names)
    # A wrong yes suggests copying people's rows, so a table whose name says nothing must be a bare list.
    is_bare_list = len(columns) <= 3 and not kinds & {Kind.NAME, Kind.NUMBER, Kind.DATE}
    return bool(names) and (is_of_things or is_bare_list)


def fingerprint(rows: pa.Table) -> str:
    """A digest of the columns' names and types and of the rows, in whatever order those come."""
    frame = to_frame(rows)
    hashes = row_hashes((frame[name] for name in frame.columns), len(frame))
    layout = repr([(field.name, str(field.type)) for field in rows.schema])
    return hashlib.sha256(layout.encode() + np.sort(hashes).astype("<u8").tobytes()).hexdigest()


def _joinable(rows: pa.Table) -> Iterator[Profile]:
    for position, (name, series) in enumerate(to_frame(rows).items()):
        column = Profile(name, as_arrow(series), position)
        if column.can_identify:
            yield column


def _may_be_joined_to(column: Profile, table: SourceTable) -> bool:
    is_keylike = column.position == 0 or column.is_named(headings.ID, headings.NUMBERED, headings.EMAIL)
    return table.key == (column.name,) or column.is_named(headings.PERSON_ID) or (is_keylike and column.is_key)


def _refers(column: Profile, key: Profile, parent: str, is_own_table: bool) -> bool:
    name, key_name = (headings.words(profile.name).replace("_", "") for profile in (column, key))
    thing = _singular(parent).replace("_", "")
    if is_own_table:
        is_named = key.is_key and bool(_OWN_TABLE.search(headings.words(column.name)))
    elif key_name in ("id", "key", "pk", "code", "no", "number", "index", "rowid", "column1"):
        is_named = name.endswith((thing, thing + key_name))
    else:
        is_named = name.endswith((key_name, thing, f"{thing}id")) and (
            key.is_text or key.is_named(headings.NUMBERED, headings.ID)
        )
    if is_named:
        return _share_within(column, key) >= 0.5
    # Small integers are found in any key, so only text can show a join by its values alone.
    is_telling = column.is_text and key.is_text and key.is_key and column.n_distinct >= 3 and not is_own_table
    return is_telling and _share_within(column, key) >= 0.9


def _share_within(column: Profile, key: Profile) -> float:
    """The share of the column's values that the key has, going by up to 10,000 rows."""
    values = column.cells.drop_null()
    values, keys = values[:: max(len(values) // 10_000, 1)], key.cells
    if values.type != keys.type:
        values, keys = as_text(values), as_text(keys)
    # The key may be huge and the sample is not, so the sample is what gets hashed.
    return float(pc.mean(pc.is_in(values, keys.filter(pc.is_in(keys, values)))).as_py())


def _singular(name: str) -> str:
    return re.sub(r"(?<!s)s$", "", re.sub("(?<=ss|ch|sh|us)es$", "", re.sub("ies$", "y", headings.words(name))))
