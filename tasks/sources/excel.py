"""Workbooks. Cells are spelt as text and typed like a CSV file's, since a sheet's column has no one type."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rowloom.errors import InputError
from rowloom.tasks.sources.grid import table_in
from rowloom.tasks.sources.tables import Entry, RawTable

MAX_BYTES = 200 * 2**20
"""A workbook is read whole, and takes several times its size in memory."""
_NOTE_ROWS = 100


def read(path: Path) -> Iterator[Entry]:
    """Each visible sheet is a table, but for short ones that are under a tenth of the largest: those are notes."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES >> 20} MiB, which is rowloom's limit for a workbook. Save it as CSV."
        )
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
            sheets = {
                s.name: book.get_sheet_by_name(s.name, load_merged_cells=False)
                for s in book.sheets_metadata
                if (s.typ, s.visible) == shown
            }
    except CalamineError:
        raise InputError(f"{path} is not a whole workbook. It may be truncated, or locked by a password.") from None
    largest = max((sheet.height * sheet.width for sheet in sheets.values()), default=0)
    if not largest:
        raise InputError(f"{path} is empty.")
    tables = [n for n, s in sheets.items() if s.height > _NOTE_ROWS or 10 * s.height * s.width >= largest]
    for name in names:
        if name in tables:
            load = partial(_load, f"{path}, sheet {name!r}", sheets[name])
            yield path.stem if len(tables) == 1 else f"{path.stem}_{name}", load
        else:
            yield f"{path.name}, sheet {name!r}", None


def _load(place: str, sheet: CalamineSheet) -> RawTable:
    return table_in(place, ([*map(_text, row)] for row in sheet.iter_rows()))


def _text(cell: object) -> str:
    if isinstance(cell, float):
        # A sheet shows 15 digits, and the rest is the noise of its arithmetic.
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else f"{cell:.15g}"
    return str(cell)
