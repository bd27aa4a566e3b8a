"""The foreign keys of a source: from its database, from the configuration, or else from names and values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

import pandas as pd

from rowloom.config import Config, ReferenceConfig
from rowloom.errors import InputError
from rowloom.tables.inference import infer_schema
from rowloom.tables.related import discovery
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import TableSchema
from rowloom.tasks.sources import Reference


class Declares(Protocol):
    @property
    def key(self) -> tuple[str, ...]: ...
    @property
    def references(self) -> tuple[Reference, ...]: ...


def foreign_keys(
    config: Config,
    frames: Mapping[str, pd.DataFrame],
    tables: Mapping[str, Declares],
    pointed: discovery.Pointed | None = None,
) -> list[ForeignKey]:
    """The keys among `frames`. A table whose configuration has `references` gets no others.

    Where `frames` are only parts of their tables, `pointed` looks in the whole.
    """
    own = {name: config.table(name).key or tables[name].key for name in frames}
    declared, settled = [], {name for name in frames if config.table(name).references is not None}
    for name in frames:
        if name in settled:
            declared += [_configured(name, each, frames, own) for each in config.table(name).references or ()]
        else:
            known = [ForeignKey(name, each.columns, each.table, each.to) for each in tables[name].references]
            declared += [key for key in known if key.parent in frames and set(key.to) <= set(frames[key.parent])]
    found = discovery.foreign_keys(frames, own, declared, pointed) if len(settled) < len(frames) else []
    return [*declared, *(key for key in found if key.table not in settled)]


def infer(
    frame: pd.DataFrame, name: str, keys: Sequence[ForeignKey], *, key: Sequence[str] | None, **settings: Any
) -> TableSchema:
    """As `infer_schema`. In a related table the key may repeat, which is counted, and its parts keep their kinds."""
    if not key or not any(name in (each.table, each.parent) for each in keys):
        return infer_schema(frame, name, key=key, **settings)
    if unknown := [column for column in key if column not in frame]:
        raise InputError(f"Table {name!r} has no column {unknown[0]!r}. Correct the name in its configuration.")
    return replace(infer_schema(frame, name, key=(), **settings), key=tuple(key))


def _configured(
    table: str, reference: ReferenceConfig, frames: Mapping[str, pd.DataFrame], own: Mapping[str, tuple[str, ...]]
) -> ForeignKey:
    place = f"Table {table!r}, its reference to {reference.table!r}"
    if reference.table not in frames:
        raise InputError(f"{place}: there is no such table with rows, or it is excluded.")
    parent = frames[reference.table]
    alike = reference.columns if set(reference.columns) <= set(parent) else tuple(parent.columns[:1])
    to = reference.to or own[reference.table] or alike
    if len(to) != len(reference.columns):
        raise InputError(f"{place}: name the {len(reference.columns)} columns that it points to, with `to`.")
    for name, columns in (table, reference.columns), (reference.table, to):
        if unknown := [column for column in columns if column not in frames[name]]:
            raise InputError(f"{place}: table {name!r} has no column {unknown[0]!r}.")
    return ForeignKey(table, reference.columns, reference.table, to)
