"""CSV and its kin, with commas, semicolons, tabs or bars, in UTF-8, UTF-16 or Windows-1252."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import filterfalse, islice
from pathlib import Path

import charset_normalizer
import clevercsv

from rowloom.errors import InputError
from rowloom.tasks.sources.grid import Row, table_in
from rowloom.tasks.sources.tables import MAX_CELL_BYTES, Entry, RawTable

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 100_000
_SAMPLE_BYTES = 4 * 2**20


def read(path: Path) -> Iterator[Entry]:
    yield path.stem, partial(_load, path)


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    refusal = InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    matches = charset_normalizer.from_bytes(_telling(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    # The library ranks by how much the result looks like prose, and so would read the € of a price list as three signs.
    decoded = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if decoded is None:
        raise refusal
    try:
        with path.open(encoding=decoded.encoding.replace("utf_8", "utf_8_sig"), newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise refusal from None


def _telling(path: Path) -> bytes:
    """The file's first stretch that is not plain ASCII, up to the end of a character."""
    with path.open("rb") as file:
        stretches = iter(partial(file.read, _SAMPLE_BYTES), b"")
        sample = bytearray(next(filterfalse(bytes.isascii, stretches), b""))
        while not sample[-1:].isascii() and (more := file.read(2)):
            sample += more
    return bytes(sample)


def _load(path: Path) -> RawTable:
    with open_text(path) as file:
        lines = islice(io.StringIO(file.read(_SAMPLE_CHARACTERS), newline=None), _SAMPLE_LINES)
        # The sniffer is asked for the delimiter alone, so it sees nothing that might pass for another quote or an
        # escape. Long cells are cut, since its time grows with the square of their length.
        sample = re.sub(r'([^,;\t|"\n]{40})[^,;\t|"\n]+', r"\1", re.sub(r"['~\\\0]", "", "".join(lines)))
        if not sample.strip():
            raise InputError(f"{path} is empty.")
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
        if dialect is None:
            raise InputError(f"{path}: its separator is unclear. Save it as CSV with commas, semicolons or tabs.")
        delimiter = dialect.delimiter or ","
        file.seek(0)
        return table_in(path, _rows(path, file, delimiter), delimiter)


def _rows(path: Path, file: io.TextIOWrapper, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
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
