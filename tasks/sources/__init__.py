"""Reading sources into Arrow, and giving synthetic rows the source's types and spellings again."""

from rowloom.tasks.sources.csv_copy import wants_csv, write_csv
from rowloom.tasks.sources.frames import to_arrow, to_frame
from rowloom.tasks.sources.locations import is_url, locate
from rowloom.tasks.sources.reading import read
from rowloom.tasks.sources.tables import Reference, Source, SourceTable

__all__ = [
    "Reference",
    "Source",
    "SourceTable",
    "is_url",
    "locate",
    "read",
    "to_arrow",
    "to_frame",
    "wants_csv",
    "write_csv",
]
