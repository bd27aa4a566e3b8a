"""A snapshot's tables as a database should declare them: the source's types, keys and constraints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowloom.tables import arrow_types
from rowloom.tasks.databases import checks
from rowloom.tasks.databases.definitions import ColumnDefinition, Reference, listed, parents_first, quoted
from rowloom.tasks.destinations.snapshot import Snapshot, TableFile

BATCH_CELLS = 1_000_000
BROKEN = "the rows do not obey it"


@dataclass(frozen=True)
class Constraint:
    """`clause` declares it in SQL, and `words` name it to the user."""

    words: str
    clause: str
    reference: Reference | None = None


@dataclass
class Table:
    """`columns` hold only what the rows obey, and a type only if the source spoke the destination's dialect.

    `left_off` gathers a line on all that the table will lack.
    """

    file: TableFile
    columns: dict[str, ColumnDefinition] = field(default_factory=dict)
    constraints: list[Constraint] = field(default_factory=list)
    left_off: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, file: TableFile, snapshot: Snapshot, dialect: str) -> Self:
        table = cls(file)
        table._declare_columns(dialect)
        table._declare_keys(snapshot, dialect)
        table._declare_checks(dialect)
        return table

    @property
    def name(self) -> str:
        return self.file.name

    @cached_property
    def layout(self) -> pa.Schema:
        """The types of the `batches`."""
        stored = pq.read_schema(self.file.path)
        return pa.schema(field.with_type(arrow_types.spelt_out(field.type)) for field in stored)

    def batches(self, names: list[str] | None = None) -> Iterator[dict[str, pa.Array]]:
        """The columns by name, with categories spelt out."""
        # Otherwise Arrow keeps all of the file that it has read.
        with pq.ParquetFile(self.file.path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_CELLS // len(self.layout), columns=names, use_threads=False):
                yield {
                    name: cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
                    for name, cells in zip(batch.column_names, batch.columns, strict=True)
                }

    def leave_off(self, words: str, why: str) -> None:
        self.left_off.append(f"Table {self.name!r} is published without {words}: {why}.")

    def _declare_columns(self, dialect: str) -> None:
        definition = self.file.definition
        # Files cannot say that a key has no nulls, and SQLite need not. Another database's word stands.
        implied = self.file.key if definition.dialect in ("", "sqlite") and definition.dialect != dialect else ()
        for name in self.layout.names:
            column = definition.column(name)
            kept = column.type if definition.dialect == dialect else ""
            self.columns[name] = replace(column, type=kept, required=column.required or name in implied)
        limited = [name for name, column in self.columns.items() if column.required or column.width or column.labels]
        for batch in self.batches(limited) if limited else ():
            for name in limited:
                column, cells = self.columns[name], batch[name]
                if column.required and cells.null_count:
                    self.leave_off(f"NOT NULL on {name!r}", BROKEN)
                    column = replace(column, required=False)
                if not _fits(cells, column):
                    self.leave_off(f"the type of {name!r}", BROKEN)
                    column = ColumnDefinition(required=column.required)
                self.columns[name] = column

    def _declare_keys(self, snapshot: Snapshot, dialect: str) -> None:
        references = {file.name: _published(file, snapshot) for file in snapshot.tables}
        # A foreign key needs its target to be unique, which nobody has declared if the key was inferred.
        targets = [each.to for group in references.values() for each in group if each.table == self.name]
        seen: set[frozenset[str]] = set()
        for position, names in enumerate([self.file.key, *self.file.unique, *targets]):
            if names and set(names) <= set(self.columns) and frozenset(names) not in seen:
                is_primary = position == 0 and (dialect == "sqlite" or all(self.columns[n].required for n in names))
                words, clause = ("its primary key", "PRIMARY KEY") if is_primary else ("the unique key", "UNIQUE")
                self.constraints.append(Constraint(f"{words} {_said(names)}", f"{clause} ({listed(names)})"))
                seen.add(frozenset(names))
        for each in references[self.name]:
            clause = f"FOREIGN KEY ({listed(each.columns)}) REFERENCES {quoted(each.table)} ({listed(each.to)})"
            self.constraints.append(Constraint(f"the key {_said(each.columns)} into {each.table!r}", clause, each))

    def _declare_checks(self, dialect: str) -> None:
        definition = self.file.definition
        unpublished = {name.casefold() for name in definition.columns if name not in self.columns}
        for check in dict.fromkeys(definition.checks):
            used = checks.columns_of(check, definition.dialect)
            if unpublished.isdisjoint(map(str.casefold, used)):
                words = f"a check on {_said(used)}" if used else "a check"
                if condition := checks.translated(check, definition.dialect, dialect, self.columns):
                    self.constraints.append(Constraint(words, f"CHECK ({condition})"))
                else:
                    self.leave_off(words, "it has no translation for this database")


def tables_of(snapshot: Snapshot, dialect: str) -> list[Table]:
    """Parents come before their children, as far as cycles allow."""
    files = {file.name: file for file in snapshot.tables}
    parents = {name: [each.table for each in file.references] for name, file in files.items()}
    return [Table.of(files[name], snapshot, dialect) for name in parents_first(parents)]


def _published(file: TableFile, snapshot: Snapshot) -> list[Reference]:
    paths = {each.name: each.path for each in snapshot.tables}

    def has(table: str, names: tuple[str, ...]) -> bool:
        return table in paths and set(names) <= set(pq.read_schema(paths[table]).names)

    return [
        each for each in dict.fromkeys(file.references) if has(file.name, each.columns) and has(each.table, each.to)
    ]


def _fits(cells: pa.Array, column: ColumnDefinition) -> bool:
    is_text = arrow_types.is_text(cells.type)
    if column.labels and is_text:
        return set(pc.unique(cells).to_pylist()) <= {*column.labels, None}
    return not (column.width and is_text) or (pc.max(pc.utf8_length(cells)).as_py() or 0) <= column.width


def _said(names: Iterable[str]) -> str:
    return f"({', '.join(names)})"
