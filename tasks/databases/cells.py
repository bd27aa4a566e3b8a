"""Cells as PostgreSQL and DuckDB spell them, to Arrow and back."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tables.arrow_types import is_binary, is_moment
from rowloom.tasks.databases.definitions import ColumnDefinition

TEXT = pa.large_string()
ENUM = pa.dictionary(pa.int32(), pa.string(), ordered=True)

_DAY = 86_400 * 10**6
_NOTHING = pa.scalar(b"", pa.large_binary())
_INFINITIES = {"infinity": "9999-12-31 23:59:59.999999", "-infinity": "0001-01-01 00:00:00.000000"}
_INTERVAL = (
    r"^(?:\+?(?P<years>-?\d+) years? ?)?(?:\+?(?P<months>-?\d+) mon\w* ?)?(?:\+?(?P<days>-?\d+) days? ?)?"
    r"(?:\+?(?P<sign>-?)(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)\.?(?P<fraction>\d*))?$"
)


def from_text(
    texts: pa.ChunkedArray, held: pa.DataType, column: ColumnDefinition, place: str
) -> tuple[pa.ChunkedArray, ColumnDefinition]:
    """The cells as `held`, and the definition with what they showed. A zoned timestamp is spelt in UTC, unmarked."""
    is_ = pa.types
    if is_moment(held):
        for word, instant in _INFINITIES.items():
            if pc.any(is_it := pc.equal(texts, word)).as_py():
                texts = pc.if_else(is_it, instant[:10] if is_.is_date(held) else instant, texts)
                column = replace(column, has_infinity=True)
    elif is_.is_duration(held):
        column = replace(column, has_months=bool(pc.any(pc.match_substring_regex(texts, "year|mon")).as_py()))
    try:
        return pa.chunked_array([_parsed(chunk, held, column) for chunk in texts.chunks], held), column
    except pa.ArrowInvalid:
        raise InputError(
            f"{place} has a value beyond the range of {held}, such as a year before 1 or after 9999. "
            "Correct it, exclude the column, or read a query that leaves the value out."
        ) from None


def as_text(cells: pa.Array, column: ColumnDefinition) -> pa.Array:
    """What `from_text` reads. Bytes are spelt as PostgreSQL does, and nested values as JSON."""
    held, is_ = cells.type, pa.types
    if held == pa.uuid():
        texts = _hexadecimal(cells.storage)
        for place in (20, 16, 12, 8):
            texts = pc.binary_replace_slice(texts, place, place, "-")
        return texts
    if is_binary(held):
        return pc.binary_replace_slice(_hexadecimal(cells), 0, 0, "\\x")
    if is_.is_nested(held):
        return pa.array([None if cell is None else as_json(cell) for cell in cells.to_pylist()], TEXT)
    if is_.is_duration(held):
        return _interval_text(cells.cast(pa.duration("us"), safe=False).view(pa.int64()), column.has_months)
    if is_.is_timestamp(held):
        cells = cells.cast(pa.timestamp("us"), safe=False)
    texts = getattr(cells, "storage", cells).cast(TEXT)
    for word, instant in _INFINITIES.items() if column.has_infinity else ():
        texts = pc.if_else(pc.starts_with(texts, instant[:10]), word, texts)
    return texts


def as_json(cell: Any) -> str:
    return json.dumps(cell, default=str, ensure_ascii=False)


def _parsed(texts: pa.Array, held: pa.DataType, column: ColumnDefinition) -> pa.Array:
    is_ = pa.types
    if held == pa.uuid():
        return _bytes(pc.replace_substring(texts, "-", "")).cast(pa.binary(16)).cast(held)
    if is_binary(held):
        return _bytes(pc.binary_replace_slice(texts, 0, 2, ""))
    if is_.is_dictionary(held):
        labels = pa.array(column.labels, pa.string())
        return pa.DictionaryArray.from_arrays(pc.index_in(texts, labels), labels, ordered=True)
    if is_.is_duration(held):
        return _microseconds(texts).view(held)
    if is_.is_timestamp(held):
        return texts.cast(pa.timestamp(held.unit)).view(held)
    if is_.is_time(held):
        clock = pc.if_else(pc.equal(texts, "24:00:00"), "23:59:59.999999", texts)
        return pc.binary_replace_slice(clock, 0, 0, "1970-01-01 ").cast(pa.timestamp("us")).view(held)
    if is_.is_decimal(held):
        return pc.if_else(pc.equal(texts, "NaN"), None, texts).cast(held)
    return texts.cast(getattr(held, "storage_type", held)).cast(held)


def _microseconds(texts: pa.Array) -> pa.Array:
    """A month is 30 days, as it is when either database compares two intervals."""
    distinct = texts.dictionary_encode()
    parts = pc.extract_regex(distinct.dictionary, _INTERVAL)

    def number(digits: pa.Array) -> pa.Array:
        return pc.utf8_lpad(digits, 1, "0").cast(pa.int64())

    def total(**weights: int) -> pa.Array:
        terms = [pc.multiply_checked(number(pc.struct_field(parts, name)), weight) for name, weight in weights.items()]
        return pc.add_checked(pc.add_checked(terms[0], terms[1]), terms[2])

    fraction = number(pc.utf8_rpad(parts.field("fraction"), 6, "0"))
    clock = pc.add(total(hours=3_600 * 10**6, minutes=60 * 10**6, seconds=10**6), fraction)
    clock = pc.if_else(pc.equal(parts.field("sign"), "-"), pc.negate(clock), clock)
    return pc.add_checked(total(years=360 * _DAY, months=30 * _DAY, days=_DAY), clock).take(distinct.indices)


def _interval_text(microseconds: pa.Array, has_months: bool) -> pa.Array:
    words = []
    for unit, size in {"months": 30 * _DAY, "days": _DAY, "seconds": 10**6, "microseconds": 1}.items():
        if has_months or unit != "months":
            whole = pc.divide(microseconds, size)
            microseconds = pc.subtract(microseconds, pc.multiply(whole, size))
            words += [whole.cast(pa.string()), unit]
    return pc.binary_join_element_wise(*words, " ")


def _bytes(digits: pa.Array) -> pa.Array:
    offsets, data = _layout(digits)
    return _array(digits, offsets // 2, bytes.fromhex(data.decode()))


def _hexadecimal(cells: pa.Array) -> pa.Array:
    offsets, data = _layout(cells)
    return _array(cells, offsets * 2, data.hex().encode()).cast(TEXT)


def _layout(cells: pa.Array) -> tuple[np.ndarray, bytes]:
    """Where each cell starts, in the bytes of them all."""
    filled = cells.cast(pa.large_binary()).fill_null(b"")
    offsets = np.append(0, pc.binary_length(filled).to_numpy().cumsum())
    return offsets, pc.binary_join(pa.LargeListArray.from_arrays([0, len(cells)], filled), _NOTHING)[0].as_py()


def _array(like: pa.Array, offsets: np.ndarray, data: bytes) -> pa.Array:
    filled = pa.Array.from_buffers(pa.large_binary(), len(like), [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return pc.if_else(like.is_valid(), filled, None)
