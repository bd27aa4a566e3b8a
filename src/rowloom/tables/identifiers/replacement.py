"""New values for a column that is never learnt. A replacement knows the column's form and holds none of its values."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rowloom.errors import InputError
from rowloom.tables import arrow_types
from rowloom.tables.cells import as_arrow, as_integers, as_text, mix
from rowloom.tables.dtypes import cell_dtype
from rowloom.tables.identifiers.masks import Mask, Masks
from rowloom.tables.identifiers.phrases import Phrase
from rowloom.tables.schema import CROWD, Column, Kind, Name, TableSchema
from rowloom.tables.storage import stored

_CYCLE = 100
"""How many values' numbers of rows are kept, to be used over and over."""


@stored("counter")
@dataclass(frozen=True)
class Counter:
    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        return pa.array(entities + 1)


@stored("random-bytes")
@dataclass(frozen=True)
class RandomBytes:
    width: int

    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        return pa.array(_random_bytes(entities, self.width, rng).view(f"V{self.width}").ravel().tolist())


@stored("uuids")
@dataclass(frozen=True)
class Uuids:
    """Version 4 UUIDs, spelt in the `digits` given, or as 16 bytes if there are none."""

    digits: str

    def make(self, entities: NDArray[np.int64], rng: np.random.Generator) -> pa.Array:
        octets = _random_bytes(entities, 16, rng)
        octets[:, 6], octets[:, 8] = octets[:, 6] & 0x0F | 0x40, octets[:, 8] & 0x3F | 0x80
        if not self.digits:
            return pa.array(octets.view("V16").ravel().tolist(), pa.binary(16)).cast(pa.uuid())
        nibbles = np.stack([octets >> 4, octets & 0x0F], axis=2).reshape(-1, 32)
        spelt = np.insert(np.frombuffer(self.digits.encode(), np.uint8)[nibbles], [8, 12, 16, 20], ord("-"), axis=1)
        return pa.array(np.ascontiguousarray(spelt).view("S36").ravel()).cast(pa.string())


@stored("blank")
@dataclass(frozen=True)
class Blank:
    """An empty document: `text` for JSON held as text, else a list or mapping of the column's type."""

    text: str
    is_mapping: bool

    def cell(self, held: pa.DataType | None) -> Any:
        if self.text:
            return self.text
        return {} if self.is_mapping else [None] * getattr(held, "list_size", 0)


@stored("replacement")
@dataclass(frozen=True)
class Replacement:
    """`like` is an empty column of the source's dtype, and `repeats` how many rows successive new values get."""

    name: Name
    like: pd.Series
    is_category: bool
    maker: Counter | Mask | Masks | Phrase | Uuids | RandomBytes | Blank
    repeats: NDArray[np.int64]

    @classmethod
    def fit(cls, series: pd.Series, column: Column, schema: TableSchema, people: NDArray[np.int64]) -> "Replacement":
        cells = as_arrow(series)
        present = cells.is_valid().to_numpy(zero_copy_only=False)
        cells = cells.drop_null()
        is_category = isinstance(series.dtype, pd.CategoricalDtype)
        like = pd.Series([], dtype=cell_dtype(series))
        repeats = np.ones(1, np.int64)
        if column.kind == Kind.OPAQUE:
            return cls(column.name, like, is_category, _opaque_maker(series, cells, column.limits.width), repeats)
        encoded = pc.dictionary_encode(getattr(cells, "storage", cells))
        codes, owners = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
        owners[codes] = people[present]
        if len(owners) < len(cells) and column.name != _unique_column(schema):
            repeats = _repeats(np.bincount(codes))
        maker = _maker(column, encoded.dictionary, owners)
        return cls(column.name, like, is_category, maker, repeats)

    def make(self, rows: range, rng: np.random.Generator, seed: int) -> pd.Series:
        """Values for the positions `rows` of the sample drawn with `seed`. Batches of one sample fit together."""
        dtype = self.like.dtype
        if isinstance(self.maker, Blank):
            held = getattr(dtype, "pyarrow_dtype", None)
            return pd.Series([self.maker.cell(held) for _ in rows], dtype=dtype)
        # Columns that repeat alike are shuffled alike, so a new customer keeps one name and one email.
        shuffler = np.random.default_rng([seed, rows.start]) if self.repeats.max() > 1 else rng
        laps, places = np.divmod(rows.start + shuffler.permutation(len(rows)), self.repeats.sum())
        entities = laps * len(self.repeats) + np.searchsorted(self.repeats.cumsum(), places, side="right")
        first, last = (entities.min(), entities.max()) if len(rows) else (0, 0)
        column_rng = np.random.default_rng([seed, zlib.crc32(str(self.name).encode())])
        made = self._typed(self.maker.make(np.arange(first, last + 1), column_rng))
        series = made.take(entities - first).reset_index(drop=True)
        return series.astype("category") if self.is_category else series

    def may_equal(self, values: pd.Series) -> NDArray[np.bool_]:
        """Which of `values`, none of them null, `make` could give by chance. Any other that appears has leaked."""
        if isinstance(self.maker, Mask | Masks | Phrase):
            return self.maker.may_make(as_text(as_arrow(values)))
        return np.full(len(values), isinstance(self.maker, Counter | Blank))

    def _typed(self, values: pa.Array) -> pd.Series:
        dtype = self.like.dtype
        if pd.api.types.is_object_dtype(dtype):
            is_number = isinstance(self.maker, Mask) and self.maker.is_number
            return pd.Series((values.cast(pa.int64()) if is_number else values).to_pylist(), dtype=object)
        held = as_arrow(self.like).type
        try:
            values = values.cast(pa.decimal128(38, 0)) if pa.types.is_decimal(held) else values
            return pd.Series(pd.arrays.ArrowExtensionArray(values.cast(held))).astype(dtype)
        except pa.ArrowInvalid:
            raise InputError(
                f"Column {self.name!r}: {dtype} has no room for so many new values. Widen it, or ask for fewer rows."
            ) from None


def _maker(column: Column, distinct: pa.Array, owners: NDArray[np.int64]) -> Counter | Mask | Masks | Phrase | Uuids:
    if (integers := as_integers(distinct)) is not None:
        if column.kind != Kind.KEY:
            mask = Mask.fit(integers.cast(pa.large_string()), owners, is_number=True)
            # Longer numbers are the way out of a crowded form, and only 64 bits are sure to hold them.
            if mask.room >= 2 * len(distinct) or (distinct.type.bit_width >= 64 and len(mask.alphabets) < 15):
                return mask
        return Counter()
    if pa.types.is_fixed_size_binary(distinct.type):
        return Uuids("")
    texts = distinct.cast(pa.large_string())
    if column.kind == Kind.UUID:
        is_upper = pc.any(pc.match_substring_regex(texts[:100], "[A-F]")).as_py()
        return Uuids("0123456789ABCDEF" if is_upper else "0123456789abcdef")
    if column.kind in (Kind.KEY, Kind.CODE, Kind.PHONE):
        return Masks.fit(texts, owners, is_phone=column.kind == Kind.PHONE, width=column.limits.width)
    return Phrase.fit(column.kind, column.name, texts, column.limits.width)


def _opaque_maker(series: pd.Series, cells: pa.Array, width: int | None) -> RandomBytes | Blank:
    if pa.types.is_nested(cells.type):
        is_mapping = pa.types.is_struct(cells.type) or any(isinstance(cell, dict) for cell in series.dropna()[:1])
        return Blank("", is_mapping)
    if arrow_types.is_binary(cells.type):
        return RandomBytes(cells.type.byte_width if pa.types.is_fixed_size_binary(cells.type) else min(width or 16, 16))
    is_list = any(str(cell).startswith("[") for cell in cells[:1].to_pylist())
    return Blank("[]" if is_list else "{}", not is_list)


def _unique_column(schema: TableSchema) -> Name | None:
    """The column that is made distinct in every row, and so keeps the key unique."""
    made = [column.name for column in schema.columns if column.name in schema.key and not column.kind.is_learnt]
    return min(reversed(made), key=lambda name: name in schema.person, default=None)


def _repeats(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Numbers of rows spread like `counts`, in a fixed mixed order, and none beyond the CROWD-th largest."""
    counts = np.sort(counts)
    if len(counts) < CROWD:
        return np.full(1, round(counts.mean()))
    totals = np.concatenate([[0], np.minimum(counts, counts[-CROWD]).cumsum()])
    # Each stands for an equal slice of the sorted counts, so their mean is the source's.
    sliced = np.interp(np.linspace(0, len(counts), _CYCLE + 1), np.arange(len(totals)), totals) * _CYCLE / len(counts)
    repeats = np.maximum(np.diff(np.floor(sliced + 0.5)), 1).astype(np.int64)
    return np.asarray(repeats[np.arange(_CYCLE) * 61 % _CYCLE])


def _random_bytes(entities: NDArray[np.int64], width: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    salts = rng.integers(2**64, size=(-(-width // 8), 1), dtype=np.uint64)
    words = np.stack([mix(salt, entities.astype(np.uint64)) for salt in salts], axis=1)
    return np.ascontiguousarray(words.view(np.uint8)[:, :width])
