"""How a PostgreSQL column of each type is selected, sent and typed."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tasks.databases.cells import ENUM, TEXT, from_text
from rowloom.tasks.databases.definitions import ColumnDefinition, quoted

_PLAIN = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
}
"""The types that Arrow's CSV reader takes as they are sent. All others are sent as text."""
_TYPES = _PLAIN | {
    "numeric": pa.float64(),
    "money": pa.decimal128(19, 2),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "interval": pa.duration("us"),
    "uuid": pa.uuid(),
    "json": pa.json_(),
    "jsonb": pa.json_(),
    "bytea": pa.large_binary(),
}
_SELECTED = {"timestamptz": "{} AT TIME ZONE 'UTC'", "money": "{}::numeric", "bpchar": "{}::text"}


@dataclass(frozen=True)
class Column:
    """`base` is the catalog's name of the type and `held` its Arrow type, both of the elements if `is_array`."""

    name: str
    base: str
    is_array: bool
    held: pa.DataType
    definition: ColumnDefinition

    @classmethod
    def of(
        cls, name: str, base: str, is_array: bool, spelt: str, is_common: bool, labels: list[str] | None, *, zone: str
    ) -> Self:
        definition = ColumnDefinition(spelt if is_common else "")
        held, sizes = _TYPES.get(base, TEXT), [int(size) for size in re.findall(r"(?<=[(,])-?\d+", spelt)]
        if labels is not None:
            held, definition = ENUM, ColumnDefinition(labels=tuple(labels), enum=base)
        elif base == "timestamptz":
            held = pa.timestamp("us", zone.replace("Etc/UTC", "UTC"))
        elif base == "numeric" and sizes and 0 <= sizes[1] <= sizes[0] <= 38:
            held = pa.decimal128(*sizes)
        elif base in ("varchar", "bpchar") and sizes and not is_array:
            definition = replace(definition, width=sizes[0])
        return cls(name, base, is_array, held, definition)

    @property
    def sql(self) -> str:
        return ("to_json({}::text[])" if self.is_array else _SELECTED.get(self.base, "{}")).format(quoted(self.name))

    @property
    def sent_as(self) -> pa.DataType:
        return TEXT if self.is_array else _PLAIN.get(self.base, TEXT)

    def typed(self, sent: pa.ChunkedArray, table: str) -> tuple[pa.ChunkedArray, ColumnDefinition]:
        if self.is_array:
            return self._arrays(sent), self.definition
        cells, definition = from_text(sent, self.held, self.definition, f"Table {table!r}, column {self.name!r}")
        # A numeric without a scale is a float, unless it holds whole numbers too long for one.
        if self.base == "numeric" and self.held == pa.float64() and (pc.max(pc.abs(cells)).as_py() or 0) >= 2**53:
            with suppress(pa.ArrowInvalid):
                cells = sent.cast(pa.decimal128(38, 0))
        return cells, definition

    def _arrays(self, documents: pa.ChunkedArray) -> pa.ChunkedArray:
        """Lists of numbers or booleans, or else of text. With several dimensions they stay JSON."""
        held = pa.list_(self.held if self.base in _PLAIN else pa.string())
        try:
            return pa.chunked_array([_lists(chunk).cast(held) for chunk in documents.chunks], held)
        except pa.ArrowTypeError:
            return documents.cast(pa.string()).cast(pa.json_())


def _lists(documents: pa.Array) -> pa.Array:
    return pa.array(json.loads(f"[{','.join(documents.fill_null('null').to_pylist())}]"), pa.list_(pa.string()))
