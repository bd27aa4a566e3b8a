"""A table's schema from its dtypes, column names and content. What the user declares always wins."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import arrow_types
from rowloom.tables.cells import as_arrow, as_integers, comparable
from rowloom.tables.identifiers import detection
from rowloom.tables.identifiers.detection import Profile
from rowloom.tables.identifiers.traits import repeated_traits
from rowloom.tables.rules.declared import read_rules
from rowloom.tables.schema import CROWD, Column, Kind, Limits, Name, TableSchema
from rowloom.tables.spellings.dates import DateSpelling
from rowloom.tables.spellings.text_column import TextColumn


def infer_schema(
    frame: pd.DataFrame,
    name: str = "table",
    *,
    key: Sequence[Name] | None = None,
    person: Sequence[Name] | None = None,
    kinds: Mapping[Name, Kind] = MappingProxyType({}),
    sensitive: Iterable[Name] = (),
    limits: Mapping[str, Limits] = MappingProxyType({}),
    rules: Iterable[str] = (),
    find_rules: bool = True,
    read_text: bool = True,
) -> TableSchema:
    """Describe `frame`. None infers the key or the person, and an empty sequence says that there is none.

    With `read_text`, text that spells dates or measures is learnt as such. A source has settled that already.
    """
    sensitive = set(sensitive)
    _check_names(frame, name, [*(key or ()), *(person or ()), *kinds, *sensitive])
    kinds = {column: Kind.LABEL for column in frame.columns if limits.get(column, Limits()).closed} | dict(kinds)
    profiles = {column: Profile(column, as_arrow(frame[column]), i) for i, column in enumerate(frame.columns)}
    found = {
        column: _kind(profile, frame[column], kinds.get(column), read_text) for column, profile in profiles.items()
    }

    for column in person or ():
        # A date of birth or a town may help to name a person and still be worth learning. Alone, it is an id.
        if found[column].is_learnt and column not in kinds and len(person or ()) == 1:
            found[column] = _as_key(profiles[column], name)
    if key is None:
        key = [column for column, kind in found.items() if kind in (Kind.KEY, Kind.UUID) and profiles[column].is_key]
        key = key[:1]
    elif key:
        if n_repeated := frame[list(key)].apply(comparable).duplicated().sum():
            raise InputError(f"Table {name!r}: the key {list(key)} repeats in {n_repeated} rows. Declare another key.")
        if all(found[column].is_learnt for column in key):
            finest = max(key, key=lambda column: profiles[column].n_distinct)
            if finest in kinds or not profiles[finest].can_identify:
                key = ()  # Learnt values, such as dates, cannot be kept unique.
            else:
                found[finest] = Kind.KEY
    if person is None:
        person = detection.person_column({profiles[column]: kind for column, kind in found.items()})
        person = person or repeated_traits(frame, found)

    columns = tuple(
        Column(column, kind, column in sensitive, limits.get(column, Limits())) for column, kind in found.items()
    )
    return TableSchema(name, columns, tuple(key), tuple(person), *read_rules(rules, name, found), find_rules)


def _check_names(frame: pd.DataFrame, table: str, declared: Iterable[Name]) -> None:
    if frame.columns.empty:
        raise InputError(f"Table {table!r} has no columns.")
    if frame.columns.has_duplicates:
        raise InputError(f"Table {table!r} has two columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    for column in frame.columns:
        if not isinstance(column, str) and not pd.api.types.is_integer(column):
            raise InputError(f"Table {table!r}: column names must be text or integers, and {column!r} is neither.")
    for column in declared:
        if column not in frame.columns:
            raise InputError(f"Table {table!r} has no column {column!r}. Correct the name in its configuration.")


def _as_key(profile: Profile, table: str) -> Kind:
    if not profile.can_identify:
        raise InputError(f"Table {table!r}: column {profile.name!r} cannot name a person, as it is no text or integer.")
    return Kind.KEY


def _kind(profile: Profile, series: pd.Series, declared: Kind | None, read_text: bool) -> Kind:
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    natural = Kind.LABEL if is_category else _kind_of_type(profile)
    if read_text and natural == Kind.LABEL and (spelt := _kind_of_spelling(profile, series)):
        natural, declared = spelt, declared or spelt
    if declared is None:
        return (profile.can_identify and detection.identifier_kind(profile, is_category)) or natural
    if declared.is_learnt:
        fits = declared == natural or (declared == Kind.LABEL and natural != Kind.OPAQUE)
    else:
        numeric = declared in (Kind.KEY, Kind.CODE, Kind.PHONE) and as_integers(profile.cells) is not None
        fits = declared == natural or profile.is_text or numeric or not profile.n_present
    if not fits:
        raise InputError(
            f"Column {profile.name!r} holds {profile.cells.type}, so its kind cannot be {declared.value!r}."
            + (" Give its format too, such as '%Y%m%d'." if declared == Kind.DATE else "")
        )
    return declared


def _kind_of_spelling(profile: Profile, series: pd.Series) -> Kind | None:
    text = profile.is_text and profile.share(r".*\d.*") > 0.5 and TextColumn.find(series)
    if not text or text.parse(series).count() < CROWD:
        return None
    return Kind.DATE if isinstance(text.spelling, DateSpelling) else Kind.NUMBER


def _kind_of_type(profile: Profile) -> Kind:
    held, is_ = profile.cells.type, pa.types
    if profile.is_text or is_.is_boolean(held) or is_.is_null(held):
        return Kind.LABEL
    if arrow_types.is_number(held) or is_.is_duration(held):
        return Kind.NUMBER
    if arrow_types.is_moment(held) or is_.is_time(held):
        return Kind.DATE
    if held == pa.uuid():
        return Kind.UUID
    if is_.is_nested(held) or arrow_types.is_binary(held) or isinstance(held, pa.JsonType):
        return Kind.OPAQUE
    raise InputError(f"Column {profile.name!r} holds {held}, which rowloom cannot learn. Convert it or leave it out.")
