"""What is known of a whole table after one pass over it: its size, its nulls, and whether it has changed."""

import hashlib
from collections.abc import Iterator
from math import gcd

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.cells import Hashes, mix
from rowloom.tables.spellings.columns import NULL_WORDS
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import Whole
from rowloom.tasks.sources.typed import held_as

_NULL = np.uint64(0xD6E8FEB86659FD93)


def of(rows: Spool) -> Whole:
    nulls, digest = dict.fromkeys(rows.column_names, 0), 0
    for _, batch in rows.tables():
        digest += int(content_hashes(batch).sum())
        for field, cells in zip(batch.schema, batch.columns, strict=True):
            nulls[field.name] += _n_missing(field, cells)
    return Whole(len(rows), nulls, digest % 2**64)


def fingerprint(schema: pa.Schema, whole: Whole) -> str:
    """A digest of the columns' names and types and of the rows, in whatever order those come."""
    layout = [(field.name, str(field.type)) for field in schema]
    return hashlib.sha256(repr((layout, whole.rows, whole.digest)).encode()).hexdigest()


def content_hashes(rows: pa.Table) -> Hashes:
    """A hash of each row's cells as they are stored, to the last bit."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.columns:
        for words in _words(column.combine_chunks()):
            hashes = mix(hashes, words)
    return hashes


def _words(cells: pa.Array) -> Iterator[Hashes]:
    """Numbers that together tell the cells apart."""
    cells, is_ = getattr(cells, "storage", cells), pa.types
    if is_.is_boolean(cells.type) or is_.is_null(cells.type):
        cells = cells.cast(pa.int8())
    if is_.is_primitive(cells.type) or is_.is_decimal(cells.type) or is_.is_fixed_size_binary(cells.type):
        size = gcd(width := cells.type.byte_width, 8)
        stored = np.frombuffer(cells.buffers()[1], f"<u{size}", len(cells) * width // size, cells.offset * width)
        for words in stored.reshape(len(cells), -1).T:
            yield _where_valid(cells, words.astype(np.uint64))
    elif is_.is_nested(cells.type):
        yield from _words(pa.array(map(repr, cells.to_pylist()), pa.large_string()))
    else:
        encoded = cells if is_.is_dictionary(cells.type) else pc.dictionary_encode(cells)
        distinct = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
        yield _where_valid(cells, np.append(distinct, _NULL)[encoded.indices.fill_null(0).to_numpy()])


def _where_valid(cells: pa.Array, words: Hashes) -> Hashes:
    return np.where(cells.is_valid().to_numpy(zero_copy_only=False), words, _NULL) if cells.null_count else words


def _n_missing(field: pa.Field, cells: pa.ChunkedArray) -> int:
    """As many as its DataFrame has."""
    if held_as(field) and not pa.types.is_integer(field.type):
        is_missing = pc.match_substring_regex(pc.utf8_trim_whitespace(cells), NULL_WORDS)
    elif pa.types.is_floating(field.type):
        is_missing = pc.is_nan(cells)
    else:
        return int(cells.null_count)
    return int(cells.null_count + pc.sum(is_missing, min_count=0).as_py())
