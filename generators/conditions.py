"""Reads a user's conditions as regions of the generator's columns."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.interface import Regions
from rowloom.generators.marginal import Marginal, Region
from rowloom.tables.arrays import Floats
from rowloom.tables.codec import TableCodec
from rowloom.tables.labels import LabelCodec
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.encoded import Ranges
from rowloom.tables.schema import Name, TableSchema

Where = Mapping[Name, Any]
"""For each column a value, a list of values, or a closed range `(low, high)` in which None is an open end."""
_UNPROTECTED = "In a notebook, `fit(..., protect=False)` keeps rare and extreme values."


def check(schema: TableSchema, where: Where) -> None:
    """Refuse what no model of the table could meet."""
    kinds = {column.name: column.kind for column in schema.columns}
    for name, wanted in where.items():
        if name not in kinds or not kinds[name].is_learnt:
            cause = "is made anew, not learnt" if name in kinds else "is not in the table"
            raise InputError(f"Column {name!r} {cause}, so it takes no condition.")
        if not all(isinstance(value, Hashable) for value in listed(wanted)):
            raise InputError(f"Column {name!r}: a condition is a value, a flat list of values, or a range.")
        if isinstance(wanted, tuple) and len(wanted) != 2:
            raise InputError(f"Column {name!r}: a tuple is a range, (low, high). Give several values as a list.")


def read(codec: TableCodec, marginals: tuple[Marginal, ...], where: Where) -> tuple[Regions, Ranges]:
    """Where the generator has to draw, and the ranges of numbers that the finished rows must lie in."""
    check(codec.schema, where)
    places = {column.name: place for place, column in enumerate(codec.learnt)}
    found, ranges = {}, {}
    for name, wanted in where.items():
        column, marginal = codec.learnt[places[name]], marginals[places[name]]
        low, high = _labels(column, wanted) if isinstance(column, LabelCodec) else _numbers(column, wanted)
        if isinstance(column, NumberCodec) and isinstance(wanted, tuple) and len(low):
            ranges[places[name]] = float(low[0]), float(high[0])
            low, high = low - (blur := codec.rules.blur(places[name])), high + blur
        region: Region = marginal.within(low, high)
        if not marginal.counts[region.cell].any():
            raise InputError(f"Column {name!r}: the model has no value that matches {wanted!r}.")
        found[places[name]] = region
    return found, ranges


def listed(wanted: Any) -> list[Any]:
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def _labels(codec: LabelCodec, wanted: Any) -> tuple[Floats, Floats]:
    if isinstance(wanted, tuple):
        labels = codec.labels.dropna()
        if isinstance(labels.dtype, pd.CategoricalDtype) and not labels.cat.ordered:
            labels = labels.astype(labels.cat.categories.dtype)
        try:
            if pd.api.types.is_string_dtype(labels.dtype):
                raise TypeError
            low, high = (labels if end is None else end for end in wanted)
            wanted = labels[labels.between(low, high)].tolist()
        except TypeError:
            raise InputError(f"Column {codec.name!r} has no range {wanted!r}. Give labels as a list.") from None
    codes = codec.encode(pd.Series(listed(wanted), dtype=object))
    if (codes < 0).any():
        unknown = listed(wanted)[int(np.argmin(codes))]
        raise InputError(
            f"Column {codec.name!r} has no label {unknown!r}, or too few people hold it to learn it. {_UNPROTECTED}"
        )
    return np.unique(codes), np.unique(codes)


def _numbers(codec: NumberCodec, wanted: Any) -> tuple[Floats, Floats]:
    scale = codec.scale
    if isinstance(wanted, tuple):
        ends = np.array([scale.parse(codec.name, end) for end in wanted])
        ends = np.array([np.fmax(ends[0], codec.low), np.fmin(ends[1], codec.high)])
        low, high = scale.snap(ends)
        low, high = low + scale.spacing * (low < ends[0]), high - scale.spacing * (high > ends[1])
        low, high = scale.snap(np.array([low, high]))
        return (np.array([low]), np.array([high])) if low <= high else (np.empty(0), np.empty(0))
    values = np.array([scale.parse(codec.name, value) for value in listed(wanted)], np.float64)
    is_exact = codec.settle(values) == values
    possible = np.where(np.isnan(values), codec.nullable, is_exact & (values >= codec.low) & (values <= codec.high))
    if not possible.all():
        raise InputError(
            f"Column {codec.name!r} cannot be {listed(wanted)[int(np.argmin(possible))]!r}: "
            f"that is outside the range, or finer than the precision, that the model learnt. {_UNPROTECTED}"
        )
    return np.unique(values), np.unique(values)
