"""The families of Arrow's types that rowloom treats alike."""

import pyarrow as pa
from pyarrow import types


def is_text(held: pa.DataType) -> bool:
    return bool(types.is_string(held) or types.is_large_string(held) or types.is_string_view(held))


def is_binary(held: pa.DataType) -> bool:
    tests = types.is_binary, types.is_large_binary, types.is_fixed_size_binary, types.is_binary_view
    return any(test(held) for test in tests)


def is_fractional(held: pa.DataType) -> bool:
    return bool(types.is_floating(held) or types.is_decimal(held))


def is_number(held: pa.DataType) -> bool:
    return bool(types.is_integer(held) or is_fractional(held))


def is_moment(held: pa.DataType) -> bool:
    """A date or a timestamp, and not a time of day or a duration."""
    return bool(types.is_timestamp(held) or types.is_date(held))


def spelt_out(held: pa.DataType) -> pa.DataType:
    """The type of a category's labels, and any other type as it is."""
    return held.value_type if types.is_dictionary(held) else held


def ticks(cells: pa.Array) -> pa.Array:
    """Temporal cells as the integers that they are stored as."""
    return cells.view(f"int{cells.type.bit_width}")
