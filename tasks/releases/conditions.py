"""From `plan=gold`, `plan=gold,basic`, `age=30..40`, `age>=30` and `age<=40` to a model's conditions."""

import csv
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pandas as pd
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables import arrow_types
from rowloom.tables.cells import as_arrow
from rowloom.tasks import sources
from rowloom.tasks.sources.typed import held_as, spelt_as

_CONDITION = re.compile(r"(?s)(?P<column>.+?)\s*(?P<sign>>=|<=|==?)\s*(?P<value>.*)")


def conditions(texts: Sequence[str], layout: pa.Schema) -> dict[Any, Any]:
    where: dict[Any, Any] = {}
    for text in texts:
        if not (match := _CONDITION.fullmatch(text.strip())):
            raise InputError(f"Cannot read the condition {text!r}. Write COLUMN=VALUE, =A,B, =LOW..HIGH, >= or <=.")
        column, sign, value = match.groups()
        if column not in layout.names:
            raise InputError(f"There is no column {column!r}. The columns are {layout.names}.")
        wanted = _wanted(layout.field(column), sign, value)
        where[column] = _closed(column, where[column], wanted) if column in where else wanted
    return where


def _wanted(field: pa.Field, sign: str, value: str) -> tuple[Any, ...] | list[Any]:
    """A range as a tuple, and values as a list."""
    learnt = as_arrow(sources.to_frame(pa.schema([field]).empty_table())[field.name]).type
    held = field.type.value_type if pa.types.is_dictionary(field.type) else learnt
    is_text = arrow_types.is_text(held)
    ends = {">=": [value, ""], "<=": ["", value]}.get(sign) or ([] if is_text else value.split(".."))
    if len(ends) == 2:
        return tuple(_value(field, held, end.strip()) for end in ends)
    texts = next(csv.reader([value], skipinitialspace=True)) or [""]
    return [_value(field, held, text if is_text else text.strip()) for text in texts]


def _closed(column: str, one: Any, other: Any) -> tuple[Any, Any]:
    """The range between a lower and an upper bound, which come in either order."""
    match one, other:
        case (tuple((low, None)), tuple((None, high))) | (tuple((None, high)), tuple((low, None))):
            return low, high
    raise InputError(f"Column {column!r} has two conditions. Give several values as A,B.")


def _value(field: pa.Field, held: pa.DataType, text: str) -> Any:
    """Empty text is null, or an open end. A date may be spelt as the source spells it."""
    if not text:
        return None
    spelling = (spelt_as(field) or held_as(field)) if pa.types.is_temporal(held) else None
    if spelling and (moment := spelling.parse(pa.array([text], pa.large_string()))[0]).is_valid:
        return moment.as_py()
    try:
        return _plain(held, text)
    except (ValueError, ArithmeticError, pa.ArrowException):
        raise InputError(f"Column {field.name!r} holds {held}, which {text!r} is not.") from None


def _plain(held: pa.DataType, text: str) -> Any:
    """A bound may be finer than the column's type. A narrow float stays narrow, or 0.2 would be above its own cells."""
    if pa.types.is_integer(held):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if pa.types.is_floating(held):
        return held.to_pandas_dtype()(text)
    readers: dict[Any, Any] = {
        pa.types.is_decimal: Decimal,
        pa.types.is_timestamp: datetime.fromisoformat,
        pa.types.is_date: date.fromisoformat,
        pa.types.is_time: time.fromisoformat,
        pa.types.is_duration: pd.Timedelta,
    }
    read = next((read for is_kind, read in readers.items() if is_kind(held)), None)
    return read(text) if read else pa.scalar(text).cast(held).as_py()
