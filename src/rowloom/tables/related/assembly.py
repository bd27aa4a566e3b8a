"""From tables and their keys to the groups that are learnt together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from rowloom.errors import InputError
from rowloom.tables.cells import as_arrow
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.detection import Profile
from rowloom.tables.related import discovery, flat
from rowloom.tables.related.arrangement import arrange
from rowloom.tables.related.database import Database
from rowloom.tables.related.graph import Edge
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import Kind, Name, TableSchema


def assemble(
    frames: Mapping[str, pd.DataFrame],
    schemas: Mapping[str, TableSchema],
    keys: Sequence[ForeignKey],
    *,
    public: Collection[str] = (),
    unique: Sequence[tuple[str, tuple[Name, ...]]] = (),
    declared_people: Collection[str] = (),
) -> list[Database]:
    """Each group of connected private tables, with the public ones that it points to. Lone tables are in none."""
    for key in keys:
        if key.table in public and key.parent not in public:
            raise InputError(
                f"Table {key.table!r} refers to the private table {key.parent!r} by {key}, so it cannot be public. "
                f"If {key.parent!r} says nothing about people, mark that public too."
            )
    mistaken = [name for name in schemas if name not in declared_people and _is_no_person(schemas[name], keys, public)]
    draft = flat.Draft(
        dict(frames), {**schemas, **{name: replace(schemas[name], person=()) for name in mistaken}}, list(keys)
    )
    flat.unfold(draft, public, declared_people)
    groups = DisjointSet([name for name in draft.schemas if name not in public])
    for key in (key for key in draft.keys if key.parent not in public):
        groups.merge(key.table, key.parent)
    related = [names for names in groups.subsets() if any(key.table in names for key in draft.keys)]
    return [_group(draft, names, public, unique) for names in related]


def _is_no_person(schema: TableSchema, keys: Sequence[ForeignKey], public: Collection[str]) -> bool:
    """Seen alone, a table takes any id that repeats for its person. Its keys may show that to be something else."""
    outgoing, incoming = [k for k in keys if k.table == schema.name], [k for k in keys if k.parent == schema.name]
    if not (schema.person and (outgoing or incoming)) or schema.person == schema.key:
        return False
    if any(schema.person[0] in key.columns for key in outgoing if key.parent in (*public, schema.name)):
        return True
    in_keys = {*schema.key, *(name for key in outgoing for name in key.columns)}
    in_keys |= {name for key in incoming if len(key.to) > 1 for name in key.to}
    words = headings.words(schema.person[0])
    return schema.person[0] in in_keys and not (headings.SUBJECT.search(words) or headings.WORKER.search(words))


def _group(
    draft: flat.Draft, names: set[str], public: Collection[str], unique: Sequence[tuple[str, tuple[Name, ...]]]
) -> Database:
    while more := {key.parent for key in draft.keys if key.table in names} - names:
        names = names | more
    frames = {name: frame for name, frame in draft.frames.items() if name in names}
    keys = [key for key in draft.keys if key.table in names]
    schemas = {name: _keyed(draft.schemas[name], frame, keys, name in public) for name, frame in frames.items()}
    # A key's columns are of the kind that they point to, however many tables lie between.
    for key in keys * len(frames):
        kinds = {column.name: column.kind for column in schemas[key.parent].columns}
        pairs = zip(key.columns, (kinds[name] for name in key.to), strict=True)
        taken = {name: Kind.LABEL if key.parent in public and not kind.is_learnt else kind for name, kind in pairs}
        schemas[key.table] = _with_kinds(schemas[key.table], taken)
    distinct = [(name, schema.key) for name, schema in schemas.items() if schema.key]
    distinct += [(key.parent, key.to) for key in keys] + [pair for pair in unique if pair[0] in names]
    targets = {key: key.resolve(frames[key.table], frames[key.parent]) for key in keys}
    graph = arrange(frames, schemas, targets, public, distinct)
    return Database(graph, frames, {Edge(key): found for key, found in targets.items() if Edge(key) in graph.edges})


def _keyed(schema: TableSchema, frame: pd.DataFrame, keys: Sequence[ForeignKey], is_public: bool) -> TableSchema:
    """With a key, if it had none, and with new values in any single column that others point to."""
    outgoing, incoming = [k for k in keys if k.table == schema.name], [k for k in keys if k.parent == schema.name]
    singles = [key.to for key in incoming if len(key.to) == 1]
    held = {name for key in outgoing for name in key.columns}
    key = schema.key if schema.key and not held.issuperset(schema.key) else next(iter(singles), schema.key)
    schema = replace(schema, key=key or discovery.own_key(frame, outgoing, incoming))
    ids = {columns[0] for columns in (schema.key, *singles) if len(columns) == 1 and not is_public}
    learnt = [column.name for column in schema.columns if column.name in ids and column.kind.is_learnt]
    return _with_kinds(schema, {n: Kind.KEY for n in learnt if Profile(n, as_arrow(frame[n]), 0).can_identify})


def _with_kinds(schema: TableSchema, kinds: Mapping[Name, Kind]) -> TableSchema:
    return replace(schema, columns=tuple(replace(c, kind=kinds.get(c.name, c.kind)) for c in schema.columns))
