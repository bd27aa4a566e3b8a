"""Dates, timestamps and times of day as people write them."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.tables.storage import stored

_DAYS = {
    r"\d{4}(?P<s>[-/.])\d\d?(?P=s)\d\d?": ("%Y{s}%m{s}%d",),
    r"\d\d?(?P<s>[-/.])\d\d?(?P=s)\d{4}": ("%d{s}%m{s}%Y", "%m{s}%d{s}%Y"),
    r"\d\d?(?P<s>/)\d\d?/\d\d": ("%d/%m/%y", "%m/%d/%y"),
    r"\d\d(?P<s>\.)\d\d\.\d\d": ("%d.%m.%y",),
    r"\d\d?(?P<s>[- ]?)[A-Za-z]{3}(?P=s)\d{4}": ("%d{s}%b{s}%Y",),
    r"\d\d?(?P<s>[- ]?)[A-Za-z]{3}(?P=s)\d\d": ("%d{s}%b{s}%y",),
    r"\d\d?(?P<s> )[A-Za-z]{4,9} \d{4}": ("%d %B %Y",),
    r"[A-Za-z]{3} \d\d?(?P<s>,?) \d{4}": ("%b %d{s} %Y",),
    r"[A-Za-z]{4,9} \d\d?(?P<s>,?) \d{4}": ("%B %d{s} %Y",),
}
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    r"(?P<half> ?[AaPp][Mm])?(?P<zone> ?(?:Z|UTC|[-+][01]\d(?::?[0-5]\d)?))?"
)
_PARTS = rf"^(?:(?P<day>[^:]*?[^:, T])(?P<gap>T|,? |$))?(?:{_CLOCK})?$"


@stored("date-spelling")
@dataclass(frozen=True)
class DateSpelling:
    """strftime patterns for the `day` and the `clock` after it, either of which may be empty.

    A pattern that the user declared stands whole in `day`. Zoned times are read as instants and written in `zone`.
    """

    day: str
    clock: str = ""
    zone: str = ""
    is_padded: bool = True

    @property
    def order(self) -> str:
        """'%d' or '%m' where the pattern begins with one of them."""
        return self.day[:2] if self.day.startswith(("%d", "%m")) and "%m" in self.day else ""

    def parse(self, texts: pa.Array) -> pa.Array:
        """Dates, timestamps or times, with null for each text that is spelt otherwise."""
        if not self.clock:
            moments = _strptime(texts, self.day)
            if not re.search("%[YyGjdcx]", self.day):
                return moments.cast(pa.time64("us"))
            return moments if re.search("%[HIcX]", self.day) else moments.cast(pa.date32(), safe=False)
        parts = pc.extract_regex(texts, _PARTS)
        hour, minute, second = (_numbers(parts.field(name)) for name in ("hour", "minute", "second"))
        half = pc.ascii_upper(pc.ascii_ltrim(parts.field("half"), " ")).to_numpy(zero_copy_only=False)
        hour = np.where(half == "", hour, hour % 12 + 12 * (half == "PM"))
        fraction = _numbers(pc.utf8_slice_codeunits(pc.ascii_rpad(parts.field("fraction"), 6, "0"), 0, 6))
        micros = ((hour * 60 + minute) * 60 + second) * 10**6 + fraction
        fits = pc.and_(parts.is_valid(), pc.equal(pc.equal(parts.field("zone"), ""), not self.zone))
        if not self.day:
            fits = pc.and_(fits, pc.equal(parts.field("day"), ""))
            return pc.if_else(fits, pa.array(micros, pa.time64("us")), None)
        zones = pc.dictionary_encode(parts.field("zone"))
        micros -= np.array([*map(_minutes, zones.dictionary.to_pylist())])[zones.indices.to_numpy()] * 60 * 10**6
        moments = pc.add(_strptime(parts.field("day"), self.day), pa.array(micros, pa.duration("us")))
        return pc.if_else(fits, moments, None).cast(pa.timestamp("us", "UTC" if self.zone else None))

    def write(self, values: pa.Array) -> pa.Array:
        if pa.types.is_time(values.type):
            values = values.cast(pa.time64("us")).cast(pa.int64())
        encoded = pc.dictionary_encode(values.cast(pa.timestamp("us", getattr(values.type, "tz", None))))
        moments = encoded.dictionary.to_pandas() + pd.Timedelta(minutes=_minutes(self.zone))
        texts = pa.array(moments.dt.strftime(self.day + self.clock + self.zone), pa.string())
        if not self.is_padded:
            texts = pc.replace_substring_regex(texts, r"(^|[-/.]|[a-z] )0(\d\b)", r"\1\2")
        return texts.take(encoded.indices)

    def fitted(self, texts: pa.Array) -> "DateSpelling":
        is_unpadded = pc.any(pc.match_substring_regex(texts, r"^(\d{4}[-/.]|\d\d?[-/.]|[A-Za-z]+ )?\d\b[^:]")).as_py()
        return replace(self, is_padded=not is_unpadded or bool(self.zone))


def candidates(texts: pa.Array) -> list[DateSpelling]:
    """The spellings that the distinct `texts` may have."""
    sample = [match for text in texts[:50].to_pylist() if len(text) < 50 and (match := re.match(_PARTS, text))]
    days = {
        pattern.format(s=match["s"]): None
        for parts in sample
        for form, patterns in _DAYS.items()
        if (match := re.fullmatch(form, parts["day"] or ""))
        for pattern in patterns
    }
    if not days and not any(parts["hour"] and not parts["day"] for parts in sample):
        return []
    clock, zone = _clock(timed) if len(timed := texts.filter(pc.match_substring(texts, ":"))) else ("", "")
    return [DateSpelling(day, clock, zone) for day in days] or [DateSpelling("", clock.lstrip("T, "))]


def is_pattern(pattern: str) -> bool:
    try:
        datetime.strptime(datetime.fromisoformat("2001-02-03T04:05Z").strftime(pattern), pattern)
    except (ValueError, re.error):
        return False
    return "%" in pattern


def _clock(texts: pa.Array) -> tuple[str, str]:
    """The pattern that holds the finest time among `texts`, and the zone to write them in."""
    parts = pc.extract_regex(texts[:1000], _PARTS).drop_null()

    def seen(name: str) -> list[str]:
        return [text for text in pc.unique(parts.field(name)).to_pylist() if text]

    def has(pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())

    has_half = has(r"\d ?[AaPp][Mm]\b")
    clock = next(iter(seen("gap")), "") + ("%I:%M" if has_half else "%H:%M")
    clock += ":%S" * has(r":\d\d:") + ".%f" * has(r":\d\d[.,]") + " %p" * has_half
    zone = next(iter(seen("zone")), "")
    return clock, zone if pc.all(pc.ends_with(texts, zone)).as_py() else "+00:00"


def _strptime(texts: pa.Array, pattern: str) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    # pandas would read these two words as the present moment, whatever the pattern.
    distinct = encoded.dictionary.to_pandas().replace(["now", "today"], None)
    moments = pd.to_datetime(distinct, format=pattern, errors="coerce", utc="%z" in pattern.lower())
    return pa.array(moments.dt.as_unit("us")).take(encoded.indices)


def _numbers(digits: pa.Array) -> np.ndarray:
    return np.asarray(pc.ascii_lpad(digits, 1, "0").cast(pa.int64()).to_numpy())


def _minutes(zone: str) -> int:
    match = re.search(r"([-+])(\d\d):?(\d\d)?", zone)
    return int(f"{match[1]}1") * (int(match[2]) * 60 + int(match[3] or 0)) if match else 0
