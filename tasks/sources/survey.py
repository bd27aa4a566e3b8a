"""Whether a table is reference data, going by its names and its content."""

import re

import pandas as pd

from rowloom.tables.cells import as_arrow
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.detection import Profile, holds_names
from rowloom.tables.schema import Kind, TableSchema

_PERSONAL = (
    *(headings.PERSON, headings.PERSON_ID, headings.PERSON_NUMBER, headings.ACCOUNT, headings.LOGIN),
    *(headings.GIVEN_NAME, headings.FAMILY_NAME, headings.FULL_NAME),
)
_CATALOGUE = re.compile(r"(^|_)(playlist|collection|catalog(ue)?|topic|theme|tag|book|song|film|publisher|unit)$")
_SHORT_LIST, _LONG_LIST = 500, 10_000


def looks_like_reference(frame: pd.DataFrame, schema: TableSchema, *, is_catalogued: bool = False) -> bool:
    """Whether the table lists things by name, such as countries or genres, and says nothing about people.

    One that reference data points to `is_catalogued`, which speaks for it as a telling name does.
    """
    subject = headings.singular(schema.name)
    if len(frame) > _LONG_LIST or headings.PERSON.search(subject):
        return False
    columns = {Profile(column.name, as_arrow(frame[column.name]), 0): column.kind for column in schema.columns}
    for column, kind in columns.items():
        if kind in (Kind.EMAIL, Kind.PHONE, Kind.ADDRESS, Kind.IP) or column.is_named(*_PERSONAL):
            return False
    names = [column for column in columns if column.is_text and column.n_distinct >= 0.75 * len(frame)]
    if any(map(holds_names, names)):
        return False
    is_of_things = is_catalogued or any(pattern.search(subject) for pattern in (headings.THING, _CATALOGUE))
    kinds = set(columns.values())
    if len(frame) >= _SHORT_LIST:
        return is_of_things and Kind.DATE not in kinds and any(column.is_named(headings.ANY_NAME) for column in names)
    # A wrong yes suggests copying people's rows, so a table whose name says nothing must be a bare list.
    is_bare_list = len(columns) <= 3 and not kinds & {Kind.NAME, Kind.NUMBER, Kind.DATE}
    return bool(names) and (is_of_things or is_bare_list)
