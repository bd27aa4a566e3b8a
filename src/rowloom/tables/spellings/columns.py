"""Which spelling each text column of a table has. Where two would fit and disagree, nothing is guessed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tables.spellings import dates, numbers
from rowloom.tables.spellings.booleans import BooleanSpelling
from rowloom.tables.spellings.dates import DateSpelling
from rowloom.tables.spellings.numbers import NumberSpelling

Spelling = BooleanSpelling | NumberSpelling | DateSpelling

TEXT = "text"
"""The `format` that keeps a column as it is written."""

NULL_WORDS = (
    r"(?i)^(|n/?a|n\.a\.|nan|nat|null|none|nil|\\n|[-.?]|--|0000-00-00( 00:00:00)?|"
    r"#(n/a|div/0!|value!|ref!|name\?|num!|null!))$"
)
"""What stands for a missing number, date or boolean. Among labels these are labels."""

_MANY = 20
_HEAD = 200
"""A spelling is tried further only if it reads most of this many distinct texts."""


@dataclass(frozen=True)
class Reading:
    """A spelling, and what it makes of a column's distinct texts."""

    spelling: Spelling
    values: pa.Array


def parse(texts: pa.Array, spelling: Spelling) -> pa.Array:
    encoded = pc.dictionary_encode(texts)
    return spelling.parse(pc.utf8_trim_whitespace(encoded.dictionary)).take(encoded.indices)


def spell_out(
    table: str,
    columns: Mapping[str, pa.Array],
    formats: Mapping[str, str],
    *,
    untyped: Collection[str] = (),
    conventions: Collection[str] = (".",),
    positions: np.ndarray | None = None,
) -> dict[str, tuple[Spelling, pa.Array]]:
    """The spelling and the values of each of the text `columns` that is not plain text.

    Only in `untyped` columns, which come from a format without types, are whole numbers and booleans looked for.
    `conventions` are decimal marks to assume where neither a column nor its neighbours show one.
    `positions` are those of the rows in the table, if they are only some of it.
    """
    found = {}
    for name, texts in columns.items():
        if formats.get(name) != TEXT and (name in formats or not _is_plain(texts)):
            column = _Column(f"Table {table!r}, column {name!r}", texts, positions)
            found[name] = column, column.readings(formats.get(name), name in untyped)
    shown = {
        _convention(readings[0].spelling.fitted(column.texts[:1000]), readings[0].values)
        for column, readings in found.values()
        if len(readings) == 1
    }
    spelt = {}
    for name, (column, readings) in found.items():
        if readings:
            chosen = column.choose(readings, shown, conventions)
            spelt[name] = chosen.spelling.fitted(column.texts), chosen.values.take(column.indices)
    return spelt


def _is_plain(texts: pa.Array) -> bool:
    """Whether the first cells already show that the column has no spelling, which spares going through the rest."""
    if len(texts) < 20 * _HEAD:
        return False
    start = _Column("", texts[: 5 * _HEAD])
    return len(start.texts) >= _HEAD and not start.likeliest(None, is_untyped=True)


class _Column:
    """`texts` are the distinct cells that are no null word, and `indices` each row's place among them."""

    def __init__(self, place: str, cells: pa.Array, positions: np.ndarray | None = None) -> None:
        encoded = pc.dictionary_encode(cells)
        distinct = pc.utf8_trim_whitespace(encoded.dictionary)
        is_value = pc.invert(pc.match_substring_regex(distinct, NULL_WORDS))
        places = pc.if_else(is_value, pc.subtract(pc.cumulative_sum(is_value.cast(pa.int64())), 1), None)
        self.place, self.texts, self.indices = place, distinct.filter(is_value), places.take(encoded.indices)
        self.positions = positions

    def likeliest(self, declared: str | None, is_untyped: bool) -> list[Spelling]:
        """The spellings that read the most of the first texts."""
        spellings, head = self._candidates(declared, is_untyped), self.texts[:_HEAD]
        n_read = [len(head) - spelling.parse(head).null_count for spelling in spellings]
        if not declared and 2 * max(n_read, default=0) <= len(head):
            return []
        return [spelling for spelling, n in zip(spellings, n_read, strict=True) if n == max(n_read)]

    def readings(self, declared: str | None, is_untyped: bool) -> list[Reading]:
        """The readings under which every text is a value."""
        if not (spellings := self.likeliest(declared, is_untyped)):
            return []
        readings: list[Reading] = []
        for spelling in spellings:
            reading = Reading(spelling, spelling.parse(self.texts))
            if isinstance(spelling, DateSpelling) or not any(reading.values.equals(r.values) for r in readings):
                readings.append(reading)
            if isinstance(spelling, NumberSpelling) and self._is_beyond_doubt(reading):
                readings = [reading]
                break
        best = min(readings, key=lambda reading: reading.values.null_count)
        if n_strays := best.values.null_count:
            # A few strays are mistakes. Many make a column of codes, some of which look like numbers.
            is_date = isinstance(best.spelling, DateSpelling) and bool(best.spelling.day)
            is_mistake = len(self.texts) >= _MANY and (is_date or n_strays <= max(3, len(self.texts) // 200))
            if declared or (is_untyped and is_mistake):
                raise self._stray_error(best, declared)
            return []
        is_measure = pa.types.is_floating(best.values.type) and len(self.texts) > _MANY
        if not (declared or is_untyped or is_measure or isinstance(best.spelling, DateSpelling)):
            return []
        return [reading for reading in readings if not reading.values.null_count]

    def choose(self, readings: list[Reading], shown: Collection[str], assumed: Collection[str]) -> Reading:
        if len(readings) == 1:
            return readings[0]
        for conventions in (shown, assumed):
            fitting = [reading for reading in readings if _convention(reading.spelling) in conventions]
            if len(fitting) == 1:
                return fitting[0]
        if all(reading.values.equals(readings[0].values) for reading in readings):
            return readings[0]
        if patterns := [
            s.day + s.clock + "%z" * bool(s.zone) for r in readings if isinstance(s := r.spelling, DateSpelling)
        ]:
            doubt = "its dates may have the day or the month first"
        else:
            doubt, patterns = "its numbers may have decimals or thousands", list(numbers.FORMATS)[:2]
        choices = " or ".join(f'"{pattern}"' for pattern in patterns)
        raise InputError(f"{self.place}: {doubt}. In rowloom.yaml, set the column's format to {choices}.")

    def _candidates(self, declared: str | None, is_untyped: bool) -> list[Spelling]:
        if declared is None:
            booleans = [BooleanSpelling()] if is_untyped else []
            return [*booleans, *numbers.candidates(self.texts), *dates.candidates(self.texts)]
        if declared in numbers.FORMATS:
            return [*numbers.candidates(self.texts, declared)]
        if dates.is_pattern(declared):
            return [DateSpelling(declared)]
        raise InputError(
            f'{self.place}: the format {declared!r} is not a date pattern such as "%d/%m/%Y", '
            f"nor one of {[*numbers.FORMATS, TEXT]}."
        )

    def _is_beyond_doubt(self, reading: Reading) -> bool:
        """Whether no other pair of marks could read the same texts differently, which spares trying them."""
        if reading.values.null_count:
            return False
        marked = self.texts.filter(pc.match_substring_regex(self.texts, r"\d[.,]\d"))
        return not pc.all(pc.match_substring_regex(marked, r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")).as_py() or not len(marked)

    def _stray_error(self, reading: Reading, declared: str | None) -> InputError:
        strays = pc.indices_nonzero(reading.values.is_null().take(self.indices).fill_null(False))
        expected = "a date" if isinstance(reading.spelling, DateSpelling) else "a number"
        if self.positions is None:
            cells = f"{len(strays)} of {len(self.indices)} cells, the first in data row {strays[0].as_py() + 1}"
        else:
            cells = f"some cells, one of them in data row {self.positions[strays.to_numpy()].min() + 1}"
        return InputError(
            f"{self.place}: {cells}, do not hold {expected} "
            + (f"in the format {declared!r}. " if declared else "spelt like the others. ")
            + "Correct them, remove any row of units or totals, "
            + f'or set the column\'s format to "{TEXT}" in rowloom.yaml.'
        )


def _convention(spelling: Spelling, values: pa.Array | None = None) -> str:
    """The decimal mark or the order of day and month, if the spelling and its `values` show one."""
    if isinstance(spelling, NumberSpelling):
        is_shown = values is None or pa.types.is_floating(values.type) or spelling.thousands in (".", ",")
        return spelling.decimal if is_shown else ""
    return spelling.order if isinstance(spelling, DateSpelling) else ""
