"""Typing a raw table's text, and the notes in its schema that say how to spell the values again."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tables import arrow_types
from rowloom.tables.spellings.booleans import BooleanSpelling
from rowloom.tables.spellings.columns import TEXT, Spelling, spell_out
from rowloom.tables.spellings.dates import DateSpelling
from rowloom.tables.spellings.numbers import NumberSpelling
from rowloom.tasks.sources.spool import Positions
from rowloom.tasks.sources.tables import MAX_CELL_BYTES, Joined

DELIMITER = b"rowloom.delimiter"
_SPELT = b"rowloom.spelt"
"""On a typed column: how the source spelt it."""
_HELD = b"rowloom.held"
"""On a column of text or integers: how it spells the dates or numbers that it is learnt as."""
_SPELLINGS: dict[str, type[Spelling]] = {"boolean": BooleanSpelling, "number": NumberSpelling, "date": DateSpelling}


def typed_rows(
    name: str,
    raw: Joined,
    kept: Sequence[str],
    formats: Mapping[str, str],
    delimiter: str | None,
    positions: Positions | None,
) -> pa.Table:
    """`positions` are those of the rows, if they are not the whole table."""
    rows = raw.rows.select(kept)
    texts = {}
    for field, cells in zip(rows.schema, rows.columns, strict=True):
        is_text = arrow_types.is_text(field.type)
        is_sized = is_text or arrow_types.is_binary(field.type)
        if is_sized and (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_CELL_BYTES:
            raise InputError(
                f"Table {name!r}, column {field.name!r} has a cell of over {MAX_CELL_BYTES >> 20} MiB, "
                "which is rowloom's limit. Exclude the column."
            )
        if is_text or (field.name in formats and pa.types.is_integer(field.type)):
            texts[field.name] = cells.cast(pa.large_string()).combine_chunks()
        elif formats.get(field.name, TEXT) != TEXT and not pa.types.is_temporal(field.type):
            raise InputError(f"Table {name!r}, column {field.name!r} holds {field.type}, so it takes no format.")
    # Where the comma is the decimal mark, files are saved with another delimiter, but so are some elsewhere.
    conventions = (".",) if delimiter in (",", None) else ()
    for column, (spelling, values) in spell_out(
        name, texts, formats, untyped=raw.untyped, conventions=conventions, positions=positions
    ).items():
        tag = next(tag for tag, kind in _SPELLINGS.items() if isinstance(spelling, kind))
        note = json.dumps({"type": tag} | dataclasses.asdict(spelling))
        position = rows.schema.get_field_index(column)
        if column in raw.untyped:
            rows = rows.set_column(position, pa.field(column, values.type, metadata={_SPELT: note}), values)
        else:
            rows = rows.set_column(position, rows.field(position).with_metadata({_HELD: note}), rows[column])
    metadata = dict(raw.rows.schema.metadata or {})
    if b"pandas" in metadata:
        record = json.loads(metadata[b"pandas"])
        record["columns"] = [column for column in record["columns"] if column["field_name"] in kept]
        metadata[b"pandas"] = json.dumps(record)
    return rows.replace_schema_metadata(metadata | ({DELIMITER: delimiter} if delimiter else {}))


def spelt_as(field: pa.Field) -> Spelling | None:
    return _spelling(field, _SPELT)


def held_as(field: pa.Field) -> Spelling | None:
    return _spelling(field, _HELD)


def _spelling(field: pa.Field, key: bytes) -> Spelling | None:
    if key not in (field.metadata or {}):
        return None
    note = json.loads(field.metadata[key])
    return _SPELLINGS[note.pop("type")](**note)
