"""CSV and its kin, with commas, semicolons, tabs or bars, in UTF-8, UTF-16 or Windows-1252."""

import csv
import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import charset_normalizer
import clevercsv

from rowloom.errors import InputError
from rowloom.tasks.sources.grid import Row, table_in
from rowloom.tasks.sources.tables import MAX_CELL_BYTES, Entry, RawTable

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 100_000


def read(path: Path) -> Iterator[Entry]:
    yield path.stem, partial(_load, path)


def open_text(path: Path) -> io.TextIOWrapper:
    decoded = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if decoded is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return path.open(encoding=decoded.encoding.replace("utf_8", "utf_8_sig"), newline="")


def _load(path: Path) -> RawTable:
    with open_text(path) as file:
        lines = islice(io.StringIO(file.read(_SAMPLE_CHARACTERS), newline=None), _SAMPLE_LINES)
        sample = "".join(lines).replace("\0", "")
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
        if dialect is None and sample.strip():
            raise InputError(f"{path}: its separator is unclear. Save it as CSV with commas, semicolons or tabs.")
        delimiter = (dialect and dialect.delimiter) or ","
        quote = "'" if dialect and dialect.quotechar == "'" else '"'
        file.seek(0)
        return table_in(path, _rows(path, file, delimiter, quote, (dialect and dialect.escapechar) or None), delimiter)


def _rows(path: Path, file: io.TextIOWrapper, delimiter: str, quote: str, escape: str | None) -> Iterator[Row]:
    reader = csv.reader(
        file, delimiter=delimiter, quotechar=quote, escapechar=escape, skipinitialspace=True, strict=True
    )
    usual_limit = csv.field_size_limit(MAX_CELL_BYTES)
    try:
        yield from reader
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is over {MAX_CELL_BYTES >> 20} MiB, which is rowloom's limit, or a quote is not closed"
        elif "end of data" in str(error):
            cause = "the file ends inside quotes, so it is truncated or a quote is not closed"
        else:
            cause = "text follows a closing quote. Double any quote inside a cell"
        raise InputError(f"{path}, line {reader.line_num}: {cause}.") from None
    finally:
        csv.field_size_limit(usual_limit)
