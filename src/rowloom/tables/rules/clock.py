"""Moments, in seconds since 1970, as a wall clock and a calendar show them."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.scales import DAY

HOUR = 3600


def _floor(local: Floats, unit: str) -> np.ndarray:
    return (local // DAY).astype("datetime64[D]").astype(f"datetime64[{unit}]")


def _weekday(local: Floats) -> Floats:
    return (local // DAY + 3) % 7


def _day_of_year(local: Floats) -> Ints:
    return np.asarray((_floor(local, "D") - _floor(local, "Y")).astype(np.int64) + 1)


_PARTS: dict[str, Callable[[Floats], np.ndarray]] = {
    "year": lambda local: _floor(local, "Y").astype(np.int64) + 1970,
    "month": lambda local: _floor(local, "M").astype(np.int64) % 12 + 1,
    "weekday": _weekday,
    "hour": lambda local: local % DAY // HOUR,
    "day": lambda local: _floor(local, "D") - _floor(local, "M") + 1,
    "days left": lambda local: _floor(local, "M") + 1 - _floor(local, "D"),
    "week": lambda local: (_day_of_year(local + (3 - _weekday(local)) * DAY) + 6) // 7,
    "minute": lambda local: local % HOUR // 60,
    "day of year": _day_of_year,
    "date": lambda local: local // DAY * DAY,
}
PARTS = tuple(_PARTS)


def part(name: str, local: Floats) -> Floats:
    """One of `PARTS`, of local times that are not null. Monday is weekday 0, and weeks are ISO's."""
    return _PARTS[name](local).astype(np.float64)


def zone_of(codec: NumberCodec) -> str:
    return getattr(codec.scale.type, "tz", None) or ""


def offsets(zone: str, moments: Floats | Ints) -> Floats:
    """How many seconds the zone is ahead of UTC at each moment."""
    if not zone:
        return np.zeros(len(moments))
    seconds = np.floor(moments).astype(np.int64)
    return pc.local_timestamp(pa.array(seconds, pa.timestamp("s", zone))).view(pa.int64()).to_numpy() - seconds


def local_days(codec: NumberCodec, moments: Floats) -> Ints:
    """The number of each moment's day, in the column's zone."""
    return ((moments + offsets(zone_of(codec), moments)) // DAY).astype(np.int64)
