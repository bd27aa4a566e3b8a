"""Choosing among a database's schemas, tables and views, the same way for every database."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.tasks.databases.definitions import RECORD, listed, quoted
from rowloom.tasks.sources.tables import Entry, RawTable, Whole, check_names

HASHES = 2**63
"""A database's hashes lie evenly from 0 up to this."""


@dataclass(frozen=True)
class Exclusions:
    """`names` are of a "table" or a "table.column". A `hidden` column is read though it is among them."""

    names: Collection[str] = ()
    hidden: Callable[[str, str], bool] = lambda table, column: False

    def is_unread(self, table: str, column: str) -> bool:
        return f"{table}.{column}" in self.names and not self.hidden(table, column)


Keep = Callable[[Sequence[str]], list[str]]
"""From all of a table's columns to those that are to be read."""


@dataclass(frozen=True)
class Choice:
    """With `include` or `queries` only those are read, and otherwise every table of the `schemas`."""

    schemas: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    queries: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.schemas, config.include, config.queries)


@dataclass(frozen=True)
class Relation:
    """A table, a view or a query. `some` is a query for the rows to read, if not all are."""

    schema: str
    name: str
    is_view: bool = False
    query: str | None = None
    some: str | None = None

    @property
    def path(self) -> str:
        return f"{self.schema}.{self.name}"

    def sql(self, quote: Callable[[str], str] = quoted) -> str:
        """What follows FROM. As a subquery, the user's text can do nothing but select."""
        if self.query:
            return f"(\n{self.query.strip().rstrip(';')}\n) chosen"
        return ".".join(map(quote, filter(None, [self.schema, self.name])))

    @property
    def rows(self) -> str:
        """What follows FROM when the rows are read."""
        return f"({self.some}) chosen" if self.some else self.sql()


class Catalog(ABC):
    """A database, open in the one transaction that reads it."""

    @abstractmethod
    def schemas(self) -> list[str]:
        """The one to read by default comes first."""

    @abstractmethod
    def relations(self, schema: str) -> Mapping[str, bool]:
        """Whether each is a view."""

    @abstractmethod
    def load(self, relation: Relation, keep: Keep) -> RawTable:
        """The definition has the unread columns too, and a reference names its table as `Relation.path` does."""

    @abstractmethod
    def explained(self, failure: str) -> AbstractContextManager[None]:
        """Turns the driver's errors into ours."""

    def hold(self, relation: Relation) -> None:  # noqa: B027 (only some databases need it)
        """Keep the relation from being emptied or swapped before it is read."""

    def entries(self, place: object, choice: Choice, exclusions: Exclusions) -> Iterator[Entry]:
        chosen, passed_over = self._choose(place, choice)
        names = {relation.path: name for name, relation in chosen.items() if not relation.query}

        stored = {
            name: Stored(
                self, relation, partial(_keep, name, exclusions), names, f"{place}, table {name!r} cannot be read"
            )
            for name, relation in chosen.items()
        }
        for each in (stored[name] for name in stored if name not in exclusions.names):
            with self.explained(each.failure):
                self.hold(each.relation)
        yield from stored.items()
        yield from ((f"view {relation.name}", None) for relation in passed_over)

    def _choose(self, place: object, choice: Choice) -> tuple[dict[str, Relation], list[Relation]]:
        """The relations to read, by the names that they are published under, and the views that are passed over."""
        known = self.schemas()
        if unknown := [schema for schema in choice.schemas if schema not in known]:
            raise InputError(f"{place} has no schema {unknown[0]!r}. Its schemas are {sorted(known)}.")
        schemas = choice.schemas or known[:1]
        further = [schema for schema in known if any(name.startswith(f"{schema}.") for name in choice.include)]
        found = [
            Relation(schema, name, is_view)
            for schema in dict.fromkeys([*schemas, *further])
            for name, is_view in sorted(self.relations(schema).items())
            if name != RECORD
        ]

        def is_named(relation: Relation, name: str) -> bool:
            return name == relation.path or (name == relation.name and relation.schema in schemas)

        for name in choice.include:
            if not any(is_named(relation, name) for relation in found):
                raise InputError(f"{place} has no table or view {name!r}. It has {[each.name for each in found]}.")
        if choice.include or choice.queries:
            wanted, views = [each for each in found if any(is_named(each, name) for name in choice.include)], []
        else:
            wanted, views = ([each for each in found if each.is_view == is_view] for is_view in (False, True))
        if not wanted and not choice.queries:
            others = f"Choose among the schemas {sorted(known)} with --schema, or name" if known[1:] else "Name"
            raise InputError(f"{place} has no table in {', '.join(schemas)}. {others} a view with --include.")
        n_named = Counter(relation.name.casefold() for relation in wanted)
        chosen = {each.name if n_named[each.name.casefold()] == 1 else each.path: each for each in wanted}
        if twice := chosen.keys() & choice.queries.keys():
            raise InputError(f"{min(twice)!r} names both a query and an included table. Rename the query.")
        return chosen | {name: Relation("", name, query=query) for name, query in choice.queries.items()}, views


class Summing(Catalog):
    """A database that can hash and sum up its rows itself."""

    HASH: ClassVar[str]
    """The SQL for a hash of some `cells` under a `seed`."""

    @abstractmethod
    def columns(self, relation: Relation) -> list[str]: ...

    @abstractmethod
    def ask(self, sql: str) -> list[tuple[Any, ...]]: ...


@dataclass(frozen=True)
class Stored:
    """A chosen relation, which is loaded by calling it. All else needs a `Summing` catalog.

    `names` are those of the chosen tables, by their paths.
    """

    catalog: Catalog
    relation: Relation
    keep: Keep
    names: Mapping[str, str]
    failure: str

    def __call__(self, some: str | None = None) -> RawTable:
        with self.catalog.explained(self.failure):
            raw = self.catalog.load(replace(self.relation, some=some), self.keep)
        references = (replace(each, table=self.names.get(each.table, each.table)) for each in raw.references)
        return replace(raw, references=tuple(references))

    @property
    def can_be_thinned(self) -> bool:
        """A view or a query may give other rows each time that it is asked."""
        return isinstance(self.catalog, Summing) and not (self.relation.is_view or self.relation.query)

    @cached_property
    def columns(self) -> list[str]:
        with self.catalog.explained(self.failure):
            return self.keep(self._summing.columns(self.relation))

    @property
    def sql(self) -> str:
        """A subquery that needs no privilege on the columns which are excluded."""
        return f"(SELECT {listed(self.columns)} FROM {self.relation.sql()})"

    def ask(self, sql: str) -> list[tuple[Any, ...]]:
        with self.catalog.explained(self.failure):
            return self._summing.ask(sql)

    def hash_of(self, cells: Sequence[str], seed: int) -> str:
        return self._summing.HASH.format(cells=", ".join(cells), seed=seed)

    def count(self) -> int:
        return int(self.ask(f"SELECT count(*) FROM {self.sql} AS counted")[0][0])

    def tally(self, columns: Sequence[str]) -> Whole:
        names = list(map(quoted, columns))
        sums = ", ".join([f"sum({self.hash_of(names, 0)})", "count(*)", *(f"count({name})" for name in names)])
        ((digest, n_rows, *present),) = self.ask(f"SELECT {sums} FROM {self.sql} AS counted")
        return Whole(n_rows, {name: n_rows - n for name, n in zip(columns, present, strict=True)}, int(digest or 0))

    @property
    def _summing(self) -> Summing:
        assert isinstance(self.catalog, Summing)
        return self.catalog


def _keep(table: str, exclusions: Exclusions, columns: Sequence[str]) -> list[str]:
    check_names(f"Table {table!r}", columns)
    # One is read even if all are excluded, so that the table is refused for that, as a file is.
    return [column for column in columns if not exclusions.is_unread(table, column)] or list(columns[:1])
