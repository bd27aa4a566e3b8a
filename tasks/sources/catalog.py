"""Choosing among a database's schemas, tables and views, the same way for every database."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.tasks.databases.definitions import RECORD, quoted
from rowloom.tasks.sources.tables import Entry, RawTable, check_names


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
    """A table, a view or a query."""

    schema: str
    name: str
    is_view: bool = False
    query: str | None = None

    @property
    def path(self) -> str:
        return f"{self.schema}.{self.name}"

    def sql(self, quote: Callable[[str], str] = quoted) -> str:
        """What follows FROM. As a subquery, the user's text can do nothing but select."""
        if self.query:
            return f"(\n{self.query.strip().rstrip(';')}\n) chosen"
        return ".".join(map(quote, filter(None, [self.schema, self.name])))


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

        def load(name: str) -> RawTable:
            with self.explained(f"{place}, table {name!r} cannot be read"):
                raw = self.load(chosen[name], partial(_keep, name, exclusions))
            references = (replace(each, table=names.get(each.table, each.table)) for each in raw.references)
            return replace(raw, references=tuple(references))

        for name, relation in chosen.items():
            if name not in exclusions.names:
                with self.explained(f"{place}, table {name!r} cannot be read"):
                    self.hold(relation)
        yield from ((name, partial(load, name)) for name in chosen)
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


def _keep(table: str, exclusions: Exclusions, columns: Sequence[str]) -> list[str]:
    check_names(f"Table {table!r}", columns)
    # One is read even if all are excluded, so that the table is refused for that, as a file is.
    return [column for column in columns if not exclusions.is_unread(table, column)] or list(columns[:1])
