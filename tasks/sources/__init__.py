"""Reading sources into Arrow, and giving synthetic rows the source's types and spellings again."""

from rowloom.tasks.databases.definitions import Definition, Reference
from rowloom.tasks.sources.catalog import Choice
from rowloom.tasks.sources.csv_copy import wants_csv, write_csv
from rowloom.tasks.sources.frames import to_arrow, to_frame
from rowloom.tasks.sources.reading import read, stream
from rowloom.tasks.sources.spool import Spool
from rowloom.tasks.sources.tables import Source, SourceTable

__all__ = [
    "Choice",
    "Definition",
    "Reference",
    "Source",
    "SourceTable",
    "Spool",
    "read",
    "stream",
    "to_arrow",
    "to_frame",
    "wants_csv",
    "write_csv",
]
