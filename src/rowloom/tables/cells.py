"""A column's cells apart from how pandas happens to hold them, and hashes that depend on the cells alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.errors import InputError
from rowloom.tables import arrow_types
from rowloom.tables.dtypes import to_arrow

Hashes = NDArray[np.uint64]

_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}


def as_arrow(series: pd.Series) -> pa.Array:
    """The cells of `series` with categories spelt out, one type for all text, and NaN as null."""
    try:
        cells = to_arrow(series)
    except (pa.ArrowException, OverflowError, TypeError):
        if not series.dropna().map(pd.api.types.is_list_like).any():
            raise InputError(
                f"Column {series.name!r} mixes types, or has one that rowloom cannot learn. "
                "Convert it to numbers, dates or text."
            ) from None
        # Documents of differing shapes have no Arrow type, and only their identity matters.
        cells = to_arrow(series.map(lambda cell: [repr(cell)], na_action="ignore"))
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if arrow_types.is_text(cells.type):
        return cells.cast(pa.large_string())
    return cells


def comparable(series: pd.Series) -> pd.Series:
    """Arrow's UUIDs and documents as text, since pandas can neither sort them, spell them nor find their repeats."""
    if not isinstance(getattr(series.dtype, "pyarrow_dtype", None), pa.BaseExtensionType):
        return series
    return series.astype(object).map(str, na_action="ignore").astype("str")


def as_integers(cells: pa.Array) -> pa.Array | None:
    """`cells` as integers if they are whole numbers, as ids are that pandas made floats to hold a gap."""
    if pa.types.is_integer(cells.type):
        return cells
    if arrow_types.is_fractional(cells.type):
        try:
            return cells.cast(pa.int64())
        except pa.ArrowInvalid:
            return None
    return None


def as_text(cells: pa.Array) -> pa.Array:
    """Identifiers as text, with whole numbers spelt alike whatever their type."""
    integers = as_integers(cells)
    return (cells if integers is None else integers).cast(pa.large_string())


def row_hashes(columns: Iterable[pd.Series], n_rows: int) -> Hashes:
    """A hash of each row's cells, the same at any integer width, time unit or text type."""
    hashes = np.zeros(n_rows, np.uint64)
    for column in columns:
        hashes = mix(hashes, _cell_hashes(as_arrow(column)))
    return hashes


def mix(hashes: Hashes, more: Hashes) -> Hashes:
    return np.asarray(pd.util.hash_array(hashes * np.uint64(0x9E3779B97F4A7C15) + more))


def _cell_hashes(cells: pa.Array) -> Hashes:
    hashes = np.zeros(len(cells), np.uint64)
    present = cells.is_valid().to_numpy(zero_copy_only=False)
    if present.any():
        hashes[present] = pd.util.hash_array(_words(cells.drop_null()) ^ np.uint64(0xD6E8FEB86659FD93))
    return hashes


def _words(cells: pa.Array) -> Hashes:
    """Sixty-four bits for each cell, equal where the values are."""
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return np.asarray(cells.to_numpy(zero_copy_only=False).astype(np.uint64))
    if pa.types.is_floating(cells.type):
        floats = cells.to_numpy().astype(np.float64)
        whole = (np.abs(floats) < 2.0**63) & (floats == np.trunc(floats))
        return np.where(whole, np.where(whole, floats, 0).astype(np.int64), floats.view(np.int64)).view(np.uint64)
    if pa.types.is_decimal(cells.type):
        integers = as_integers(cells)
        return _words(cells.cast(pa.string()).cast(pa.float64()) if integers is None else integers)
    if pa.types.is_date(cells.type):
        return _words(cells.cast(pa.timestamp("us")))
    if pa.types.is_temporal(cells.type):
        ticks, unit = arrow_types.ticks(cells).to_numpy().astype(np.int64), cells.type.unit
        return np.asarray((ticks // 1_000 if unit == "ns" else ticks * _MICROSECONDS[unit]).view(np.uint64))
    if cells.type == pa.uuid():
        halves = np.frombuffer(cells.storage.buffers()[1], "<u8").reshape(-1, 2)[cells.offset :][: len(cells)]
        return mix(pd.util.hash_array(halves[:, 0]), halves[:, 1])
    if not pa.types.is_large_string(cells.type):
        cells = pa.array(map(repr, cells.to_pylist()), pa.large_string())
    encoded = pc.dictionary_encode(cells)
    distinct = pd.util.hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    return np.asarray(distinct[encoded.indices.to_numpy()])
