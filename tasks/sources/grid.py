"""The table in a grid of text cells, as in a CSV file or a sheet: below any title, above any totals or notes."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowloom.errors import InputError
from rowloom.tables.identifiers import headings
from rowloom.tables.identifiers.vocabulary import has_ordinary_word
from rowloom.tables.spellings.columns import NULL_WORDS
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import PART_CELLS, Joined, RawTable, check_names, check_width

Row = Sequence[str]

_HEAD = 200
"""The header is looked for among this many rows."""
_VALUE = re.compile(r"[-+($€£]*\d[-+\d.,:/ TZeE]*[%)€]?|\S+@\S+\.\S+")
_CODE = re.compile(r"\d{3}")
_NO_ANSWER = re.compile(r"(?i)unknown|missing|tbd|refused|not (known|given|stated|available|applicable)")
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum:?|summe:?|gesamt:?")


def table_in(place: object, rows: Iterable[Row], delimiter: str | None = None) -> RawTable:
    """Cells are trimmed, an empty cell is null, and empty rows and empty unnamed columns are dropped."""
    # A row of dashes is a rule under the header, or units that nobody filled in.
    numbered = ((number, row) for number, row in enumerate(rows, 1) if "".join(row).replace("-", "").strip())
    head = [(number, [cell.strip() for cell in row]) for number, row in islice(numbered, _HEAD)]
    if not head:
        raise InputError(f"{place} is empty.")
    check_width(place, max(len(row) for _, row in head))
    top = _header_position(head)
    header_number, header = head[top]
    if _looks_like_data(header, [row for _, row in head[top + 1 :]]):
        raise InputError(
            f"{place}: row {header_number} holds data, not column names, as far as rowloom can tell. "
            "Add a header above it. If it is the header, make it unlike the cells below, as in first_name."
        )
    if len(head) > top + 1 and _holds_units(head[top + 1][1], [row for _, row in head[top + 2 :]]):
        raise InputError(f"{place}: row {head[top + 1][0]} holds units or more column names, not data. Remove it.")
    names = [composed(name) or f"column_{position}" for position, name in enumerate(header, 1)]
    check_names(place, names)
    body = _even(place, _without_footer(chain(head[top:], numbered)), header)
    next(body)
    unnamed = [name for name, text in zip(names, header, strict=True) if not text]

    def join(pieces: list[pa.Table]) -> Joined:
        rows = pa.concat_tables(pieces)
        return Joined(rows.drop_columns([n for n in unnamed if rows[n].null_count == len(rows)]), frozenset(names))

    return RawTable(_without_total(Spool(_parts(body, names))), join, delimiter=delimiter)


def _parts(rows: Iterator[Row], names: Sequence[str]) -> Iterator[pa.Table]:
    yield pa.schema(dict.fromkeys(names, pa.large_string())).empty_table()
    while part := list(islice(rows, max(PART_CELLS // len(names), 1))):
        cells = _cleaned(pa.array(part, pa.list_(pa.large_string())).flatten())
        yield pa.table({name: cells.take(np.arange(i, len(cells), len(names))) for i, name in enumerate(names)})


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _header_position(head: Sequence[tuple[int, Row]]) -> int:
    rows = [row for _, row in head]
    counts = sorted(map(_filled, rows))
    width = counts[len(counts) * 9 // 10]
    # pandas leaves the name of its index empty.
    top = next(
        i for i, row in enumerate(rows) if _filled(row) + (not row[0] and all(row[1:]) and len(row) > 1) > width / 2
    )
    # Export details or group names can be as wide as a header. They give way to a later row of names.
    for i in range(top + 1, min(top + 10, len(rows) - 1)):
        is_apart = head[i][0] > head[i - 1][0] + 1
        is_wider = _filled(rows[i]) > _filled(rows[top]) or len(set(rows[top])) < _filled(rows[top])
        if (is_apart or is_wider) and _filled(rows[i]) >= width and _names_values(rows[i], rows[i + 1 :]):
            top = i
    return top


def _votes(row: Row, below: Sequence[Row]) -> Iterator[tuple[bool, bool]]:
    """For each column that can tell: whether it holds values such as numbers, and whether `row` stands out in it."""
    for position, cell in enumerate(row):
        cells = [other[position] for other in below if len(other) > position and other[position]]
        if cells and not re.match(NULL_WORDS, cell) and not _NO_ANSWER.fullmatch(cell):
            if sum(bool(_VALUE.fullmatch(other)) for other in cells) > len(cells) / 2:
                yield True, not _VALUE.fullmatch(cell)
            elif sum(bool(_CODE.search(other)) for other in cells) > len(cells) / 2:
                yield False, not _CODE.search(cell)
            elif cell in cells or 4 * len(set(cells)) < len(cells):
                yield False, cell not in cells


def _names_values(row: Row, below: Sequence[Row]) -> bool:
    votes = list(_votes(row, below))
    is_distinct = len(set(filter(None, row))) == _filled(row)
    return is_distinct and any(is_value for is_value, _ in votes) and all(stands_out for _, stands_out in votes)


def _holds_units(row: Row, below: Sequence[Row]) -> bool:
    is_alone = not any(cell and cell == same for other in below for cell, same in zip(row, other, strict=False))
    votes = list(_votes(row, below))
    is_wordy = not any(cell[:1].isdecimal() for cell in row)
    return len(below) >= 10 and is_wordy and (True, True) in votes and all(stands for _, stands in votes) and is_alone


def _looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    """A first row of data must not pass for a header, since column names are published."""
    values = [cell for cell in row if _VALUE.fullmatch(cell)]
    is_counting = len(values) > 1 and all(a.isdecimal() and b == str(int(a) + 1) for a, b in pairwise(values))
    is_series = len(values) > 3 and all(len(a) == len(b) > 3 and a < b for a, b in pairwise(values))
    if is_counting or is_series:  # Columns may be numbered, or named after years or months.
        return False
    votes = list(_votes(row, below))
    n_alike = sum(not stands_out for _, stands_out in votes)
    if (True, True) in votes:
        return 2 * n_alike > len(votes)
    # With no word above numbers, most cells have to show that they are headings.
    columns = ([other[i] for other in below if len(other) > i and other[i]] for i in range(len(row)))
    are_headings = [_is_heading(cell, cells) for cell, cells in zip(row, columns, strict=True) if cell]
    return bool(below) and 2 * (sum(are_headings) - n_alike) <= len(are_headings)


def _is_heading(cell: str, below: Sequence[str]) -> bool:
    """Whether `cell` is written unlike the cells `below`, is none of their few labels, or alone is a known word."""
    if cell in below or _VALUE.fullmatch(cell):
        return False
    if 4 * len(set(below)) < len(below) or 50 * sum(_shape(other) == _shape(cell) for other in below) <= len(below):
        return True
    return headings.is_known(cell) or (
        has_ordinary_word(cell) and 10 * sum(map(has_ordinary_word, below)) <= len(below)
    )


def _shape(cell: str) -> tuple[bool, ...]:
    return cell[0].islower(), cell.isupper(), "_" in cell, len(cell) == 1, any(map(str.isdigit, cell))


def _without_footer(rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """Drop the last few rows if an empty row sets them apart and each has one cell in a wider table."""
    held: list[tuple[int, Row]] = []
    previous = width = 0
    for number, row in rows:
        width = width or _filled(row)
        if (held or number > previous + 1) and width > 2 and len(held) < 10 and _filled(row) == 1:
            held.append((number, row))
        else:
            yield from held
            held.clear()
            yield number, row
        previous = number


def _even(place: object, rows: Iterable[tuple[int, Row]], header: Row) -> Iterator[Row]:
    """Rows as long as the header. They may differ from it only by empty cells beyond the last named column."""
    width, n_named = len(header), max(position for position, name in enumerate(header, 1) if name)
    for number, row in rows:
        if len(row) == width:
            yield row
        elif len(row) >= n_named and not _filled(row[width:]):
            yield [*row, *[""] * width][:width]
        elif not _TOTAL.fullmatch(row[0].strip()):
            cause = "The file may be truncated." if len(row) < width else "A cell may lack its quotes."
            raise InputError(f"{place}: row {number} has {len(row)} cells, and the header has {width}. {cause}")


def _cleaned(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(cells), "\0")
    accented = pc.invert(pc.string_is_ascii(cells))
    tidied = [composed(cell) for cell in cells.filter(accented).to_pylist()]
    cells = pc.replace_with_mask(cells, accented, pa.array(tidied, pa.large_string()))
    return pc.if_else(pc.equal(cells, ""), None, cells)


def composed(text: str) -> str:
    """The separate accents that macOS writes, or a pasted no-break space, would split one label in two."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _without_total(rows: Spool) -> Spool:
    """Drop a last row that begins with a word such as "Total", unless that is one of its column's labels."""
    last = rows.take(np.arange(max(len(rows) - 1, 0), len(rows))).to_pylist()
    name, word = next(((name, cell) for row in last for name, cell in row.items() if cell), ("", ""))
    if not _TOTAL.fullmatch(word) or sum(pc.equal(part[name], word).combine_chunks().true_count for part in rows) > 1:
        return rows
    ends = accumulate(map(len, rows))
    return Spool(part[:-1] if end == len(rows) else part for part, end in zip(rows, ends, strict=True))
