"""Numbers, decimals, dates, times and durations as floats, and the grid of precision that they lie on.

Every type is a whole number of ticks: cents for a two-decimal price, microseconds for a timestamp. A value is
encoded as `(ticks - origin) / per_unit`, which is the number itself, or seconds for anything temporal.
"""

import datetime
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tables import arrow_types, dtypes
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.crowds import headcount
from rowloom.tables.schema import Name
from rowloom.tables.storage import stored

EXACT = 2**52
"""Whole numbers below this survive a float."""
MAX_DECIMALS = 15
DAY = 86_400
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TIME_STEPS = (7 * DAY, DAY, 3600, 1800, 900, 300, 60, 1, 1e-3, 1e-6)
NUMBER_STEPS = tuple(digit * 10**power for power in range(15, -1, -1) for digit in (5, 1))
STRAY_SHARE = 0.01


@stored("scale")
@dataclass(frozen=True, eq=False)
class Scale:
    """Values lie `phase` ticks past a multiple of `step` ticks; a step of 0 means unrounded floats.

    `prototype` is an empty column of the Arrow type. Infinite floats are encoded as ± `infinity`.
    """

    prototype: pd.Series
    backing: str
    origin: int = 0
    per_unit: int = 1
    step: int = 0
    phase: int = 0
    infinity: float = float(np.finfo(np.float64).max)

    @classmethod
    def fit(cls, name: Name, series: pd.Series, people: Ints, crowd: int) -> Self:
        """Find the coarsest round grid that all values lie on, but for strays held by fewer than `crowd` people."""
        values = _as_arrow(name, series)
        typed = (dtypes.restore(values[:0], "arrow"), dtypes.backing(series))
        people, values = people[values.is_valid().to_numpy(zero_copy_only=False)], values.drop_null()

        def holds(stray: np.ndarray) -> bool:
            return bool(stray.mean() <= STRAY_SHARE and headcount(people[stray]) < crowd)

        origin, infinity, steps = 0, cls.infinity, NUMBER_STEPS
        if arrow_types.is_fractional(values.type):
            x = _floats(values)
            if np.isinf(x).any():
                infinity = 10.0 ** np.ceil(np.log10(np.abs(x[np.isfinite(x)]).max(initial=1)) + 1)
                x = np.clip(x, -infinity, infinity)
            width = np.float64 if pa.types.is_decimal(values.type) else values.type.to_pandas_dtype()
            powers = (10**d for d in range(MAX_DECIMALS + 1) if np.abs(x).max() < EXACT / 10**d)
            per_unit = next((p for p in powers if holds((np.rint(x * p) / p).astype(width) != x)), 0)
            if not per_unit:
                return cls(*typed, infinity=infinity)
            ticks = np.rint(x * per_unit).astype(np.int64)
        else:
            per_unit, ticks = _per_second(values.type), _ticks(values)
            if pa.types.is_temporal(values.type):
                steps = tuple(round(step * per_unit) for step in TIME_STEPS if step * per_unit >= 1)
            elif ticks.max() >= EXACT or ticks.min() <= -EXACT:
                origin = int(np.median(ticks) / 2**41) * 2**41
                origin = min(origin, int(np.iinfo(ticks.dtype).max) - 2**41 + 1)
            ticks = _offsets(ticks, origin)
        middle, span = int(np.sort(ticks)[len(ticks) // 2]), int(ticks.max()) - int(ticks.min())
        step = next((s for s in steps if s <= span and holds(ticks % s != middle % s)), steps[-1])
        return cls(*typed, origin, per_unit, step, middle % step, infinity)

    @property
    def spacing(self) -> float:
        """The distance between grid points, in encoded units."""
        return self.step / self.per_unit

    @property
    def type(self) -> pa.DataType:
        return self.prototype.dtype.pyarrow_dtype

    @property
    def is_time(self) -> bool:
        """Whether values are in seconds: dates, timestamps, times of day and durations."""
        return bool(pa.types.is_temporal(self.type))

    @property
    def is_moment(self) -> bool:
        return arrow_types.is_moment(self.type)

    @property
    def has_infinity(self) -> bool:
        return self.infinity != Scale.infinity

    @property
    def room(self) -> tuple[float, float]:
        """The least and the greatest encoded value that the type holds."""
        if pa.types.is_integer(self.type):
            limits = np.iinfo(self.type.to_pandas_dtype())
            return max(limits.min, -EXACT), min(limits.max, EXACT)
        if pa.types.is_decimal(self.type):
            most = 10.0 ** (self.type.precision - self.type.scale) - 10.0**-self.type.scale
            return -most, most
        if pa.types.is_time(self.type):
            return 0, DAY - 1 / self.per_unit
        if self.is_moment:  # the years 1 to 9999, or 1678 to 2261 in nanoseconds
            return (-62_135_596_800, 253_402_214_400) if self.per_unit < 10**9 else (-9_214_560_000, 9_214_560_000)
        return -np.inf, np.inf

    def snap(self, values: Floats) -> Floats:
        """The nearest grid points."""
        return (self._steps(values) * self.step + self.phase) / self.per_unit if self.step else values

    def encode(self, name: Name, series: pd.Series) -> Floats:
        """Floats, with NaN for null."""
        values = _as_arrow(name, series)
        if arrow_types.is_fractional(values.type):
            x = _floats(values)
            if self.step and values.type in (pa.float16(), pa.float32()):
                # A narrow float is only near the decimal that it stands for.
                x = np.where(self.snap(x).astype(values.type.to_pandas_dtype()) == x, self.snap(x), x)
            return np.clip(x, -self.infinity, self.infinity) - self.origin
        encoded = np.full(len(values), np.nan)
        ticks = _offsets(_ticks(values.drop_null()), self.origin)
        encoded[values.is_valid().to_numpy(zero_copy_only=False)] = ticks / _per_second(values.type)
        return encoded

    def parse(self, name: Name, value: Any) -> float:
        """One value as a user would write it, encoded: a date may be text, and is read in the column's zone."""
        kind = self.type
        if pd.isna(value):
            return np.nan
        try:
            if pa.types.is_temporal(kind) and isinstance(value, int | float):
                raise TypeError
            if arrow_types.is_moment(kind):
                value = pd.Timestamp(value)
                value = value if value.tz else value.tz_localize(getattr(kind, "tz", None))
            elif pa.types.is_duration(kind):
                value = pd.Timedelta(value)
            elif pa.types.is_time(kind):
                value = datetime.time.fromisoformat(str(value))
            elif pa.types.is_temporal(pa.scalar(value).type):
                raise TypeError
            return float(self.encode(name, pd.Series([value]))[0])
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"Column {name!r} has the type {kind}, and {value!r} is not such a value.") from None

    def decode(self, values: Floats) -> pa.Array:
        """The nearest grid points, in the Arrow type."""
        kind, null = self.type, np.isnan(values)
        if arrow_types.is_fractional(kind):
            return pa.array(self.snap(values), mask=null).cast(kind, safe=False)
        steps = self._steps(np.where(null, 0, values))
        with np.errstate(invalid="ignore"):  # the ends of a 64-bit type, which only anchors reach
            ticks = steps.astype(np.int64) * self.step + self.phase
        if pa.types.is_uint64(kind):
            return pa.array(ticks.astype(np.uint64) + np.uint64(self.origin), mask=null)
        ticks = ticks // DAY if pa.types.is_date32(kind) else ticks + self.origin
        storage = kind if pa.types.is_integer(kind) else pa.int32() if kind.bit_width == 32 else pa.int64()
        return pa.array(ticks, mask=null).cast(storage).view(kind)

    def _steps(self, values: Floats) -> Floats:
        return np.rint((values * self.per_unit - self.phase) / self.step)


def _as_arrow(name: Name, series: pd.Series) -> pa.Array:
    try:
        values = dtypes.to_arrow(series)
    except (pa.ArrowException, OverflowError):
        values = pa.array([], pa.string())
    if pa.types.is_null(values.type):
        return values.cast(pa.float64())
    if not (arrow_types.is_number(values.type) or pa.types.is_temporal(values.type)):
        raise InputError(f"Column {name!r} should hold numbers or dates of one type, but its type is {series.dtype}.")
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _floats(values: pa.Array) -> Floats:
    # Through text, because Arrow's own cast of a decimal is not correctly rounded.
    exact = values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
    return np.asarray(exact.cast(pa.float64()).to_numpy(zero_copy_only=False))


def _per_second(kind: pa.DataType) -> int:
    return TICKS_PER_SECOND["ms" if pa.types.is_date64(kind) else getattr(kind, "unit", "s")]


def _ticks(values: pa.Array) -> np.ndarray:
    if pa.types.is_uint64(values.type):
        return np.asarray(values.to_numpy())
    whole = values if pa.types.is_integer(values.type) else arrow_types.ticks(values)
    return np.asarray(whole.to_numpy().astype(np.int64) * (DAY if pa.types.is_date32(values.type) else 1))


def _offsets(ticks: np.ndarray, origin: int) -> Ints:
    """`ticks - origin`, held at the ends of int64 where a column spans more than that."""
    limits = np.iinfo(ticks.dtype)
    reach = np.clip(ticks, max(limits.min, origin - 2**63), min(limits.max, origin + 2**63 - 1))
    return np.asarray(reach - ticks.dtype.type(origin)).astype(np.int64)
