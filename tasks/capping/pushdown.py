"""The first cut of a sample, made in the database, so that rows which cannot be in it are never sent.

It brings each table down to the cap on cells. What is left is sampled like any other source.
"""

import hmac
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pandas as pd

from rowloom.config import Config
from rowloom.errors import InputError
from rowloom.tables.cells import as_arrow, as_text, comparable
from rowloom.tables.related.keys import ForeignKey, hashes
from rowloom.tables.schema import Name
from rowloom.tasks.capping.caps import CAPS, FEWEST, Size
from rowloom.tasks.capping.lineage import Member, Tree, pilot_rows, trace
from rowloom.tasks.databases import cells
from rowloom.tasks.databases.definitions import ColumnDefinition, listed, literal, quoted
from rowloom.tasks.sources import SourceTable, to_frame
from rowloom.tasks.sources.catalog import HASHES, Stored
from rowloom.tasks.sources.reading import Thinned, Typing

WORTH = 0.25
"""Summing up a row costs a server more than sending it, so a larger share is not drawn there."""

_NUMBER = quoted("rowloom's number")

Admit = Callable[[SourceTable], SourceTable | None]
"""A table less the columns that may not be used, or None if all of it may not."""


class _DoubtError(Exception):
    """Some of a table's rows cannot be typed without the rest."""


def thinned(config: Config, secret: bytes, admit: Admit, stored: Mapping[str, Stored], typed: Typing) -> Thinned:
    """The tables that are worth thinning, and can be."""
    caps, counts = CAPS[config.effort], {name: each.count() for name, each in stored.items()}
    if all(counts[name] * len(each.columns) * WORTH <= caps.cells for name, each in stored.items()):
        return {}

    def read(name: str, query: str) -> SourceTable:
        raw = stored[name](query)
        try:
            return typed(name, raw)
        except InputError:
            raise _DoubtError from None

    tables = {}
    try:
        for name, each in stored.items():
            if counts[name] and (pilot := admit(read(name, _pilot(each, counts[name])))):
                tables[name] = _Asked(each, pilot, counts[name], partial(read, name))
        trees, keys = trace(config, tables)
    except _DoubtError:
        return {}
    seed, found = int.from_bytes(hmac.digest(secret, b"in the database", "sha256")[:7]), Thinned()
    for tree in trees:
        share = min(caps.share(tables[member.table].size) for member in tree.members)
        if share < WORTH and not config.table(tree.members[0].table).public and _can_be_asked(tree, tables):
            queries: dict[str, str] = {}
            for member in tree.members:
                queries[member.table] = _query(member, tables, queries, seed, share)
            links = {key for key in keys if key.parent in queries} - {
                each.owner.key for each in tree.members if each.owner
            }
            if not any(_is_broken(key, tables, queries) for key in links):
                found |= _if_enough(tree, tables, queries, seed)
    return found


def _pilot(table: Stored, n_rows: int) -> str:
    half = pilot_rows(len(table.columns)) // 2
    numbered = f"SELECT *, row_number() OVER () AS {_NUMBER} FROM {table.sql} AS c"
    is_lucky = f"{table.hash_of([_NUMBER], 0)} <= {half * (HASHES - 1) // max(n_rows - half, half)}"
    return f"SELECT * FROM ({numbered}) AS c WHERE {_NUMBER} <= {half} OR {is_lucky}"


@dataclass(frozen=True)
class _Asked:
    """`table` has the rows of the pilot."""

    stored: Stored
    table: SourceTable
    n_rows: int
    read: Callable[[str], SourceTable]

    @property
    def size(self) -> Size:
        rows = self.table.rows
        return Size.of(self.n_rows, len(rows.schema), rows.nbytes * self.n_rows / len(rows))

    @cached_property
    def pilot(self) -> pd.DataFrame:
        return to_frame(self.table.rows.whole())

    def pointed(self, key: ForeignKey, rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows[list(key.columns)].dropna().apply(comparable).drop_duplicates()
        if rows.empty:
            return self.pilot[:0]
        texts = "\x1e".join(map("\x1f".join, zip(*(_spelt(rows[name]) for name in rows), strict=True)))
        wanted = f"SELECT unnest(string_to_array({literal(texts.replace(chr(0), ''))}, chr(30)))"
        held = " || chr(31) || ".join(f"{name}::text" for name in _quoted(key.to))
        # An id that is no key may have any number of rows.
        query = f"SELECT DISTINCT ON ({held}) * FROM {self.stored.sql} AS p WHERE {held} IN ({wanted})"
        return to_frame(self.read(query).rows.whole(list(self.pilot)))

    def person(self, member: Member, seed: int) -> str:
        """The SQL for a row's keyed hash."""
        cases = [
            f"WHEN {' OR '.join(f'{name} NOTNULL' for name in names)} "
            f"THEN {self.stored.hash_of([f'{name}::text' for name in names], seed)}"
            for names in map(_quoted, member.names)
        ]
        content = self.stored.hash_of(_quoted(list(self.pilot)), seed)
        return f"CASE {' '.join(cases)} ELSE {content} END" if cases else content


def _can_be_asked(tree: Tree, tables: Mapping[str, _Asked]) -> bool:
    """A query cannot tell twins apart, and follows keys only from child to parent."""
    bare = [tables[head.table].pilot for head in tree.heads if not head.names]
    has_twins = any(pd.Series(hashes(pilot, list(pilot))).duplicated().any() for pilot in bare)
    return not has_twins and not any(member.owner and member.owner.is_flipped for member in tree.members)


def _query(member: Member, tables: Mapping[str, _Asked], queries: Mapping[str, str], seed: int, share: float) -> str:
    """`queries` are those of the tables above."""
    table = tables[member.table]
    start = f"SELECT * FROM {table.stored.sql} AS c WHERE"
    is_chosen = f"{table.person(member, seed)} < {int(share * HASHES)}"
    if not member.owner:
        return f"{start} {is_chosen}"
    is_taken, exists = _parent_tests(member.owner.key, tables, queries)
    # With an OR between them, PostgreSQL would search the parents once for each row.
    return f"{start} {is_taken} UNION ALL {start} {is_chosen} AND NOT {exists}"


def _is_broken(key: ForeignKey, tables: Mapping[str, _Asked], queries: Mapping[str, str]) -> bool:
    """Whether a row that would be read points to one that would not."""
    table, (is_taken, exists) = tables[key.table].stored, _parent_tests(key, tables, queries)
    rows = f"({queries[key.table]})" if key.table in queries else table.sql
    # With a LIMIT, PostgreSQL would bet on an early match and join by nested loops.
    return bool(table.ask(f"SELECT count(*) FROM {rows} AS c WHERE {exists} AND NOT {is_taken}")[0][0])


def _parent_tests(key: ForeignKey, tables: Mapping[str, _Asked], queries: Mapping[str, str]) -> tuple[str, str]:
    """The SQL for whether the parent of a row `c` is taken, and whether it exists at all."""
    child, parent, pairs = tables[key.table], tables[key.parent], []
    for mine, theirs in zip(map(str, key.columns), map(str, key.to), strict=True):
        is_alike = child.table.definition.column(mine).type == parent.table.definition.column(theirs).type
        cast = "" if is_alike else "::text"
        pairs.append(f"{quoted('c', mine)}{cast} = {quoted('p', theirs)}{cast}")
    join = f"AS p WHERE {' AND '.join(pairs)}"
    return (
        f"EXISTS (SELECT 1 FROM ({queries[key.parent]}) {join})",
        f"EXISTS (SELECT 1 FROM {parent.stored.sql} {join})",
    )


def _if_enough(tree: Tree, tables: Mapping[str, _Asked], queries: Mapping[str, str], seed: int) -> Thinned:
    """Nothing, if the queries would leave too few people."""
    head = tables[tree.members[0].table]
    people = f"SELECT {head.person(tree.members[0], seed)} AS person FROM ({queries[head.table.name]}) AS chosen"
    ((n_rows, n_people),) = head.stored.ask(f"SELECT count(*), count(DISTINCT person) FROM ({people}) AS people")
    found = {}
    for name, query in queries.items() if n_people >= FEWEST else ():
        table, columns = tables[name], list(tables[name].pilot)
        order = listed(table.table.key) or table.stored.hash_of(_quoted(columns), 0)
        whole = replace(table.stored.tally(columns), share=n_rows / head.n_rows)
        found[name] = f"SELECT * FROM ({query}) AS chosen ORDER BY {order}", whole
    return found


def _quoted(names: Sequence[Name]) -> list[str]:
    return [quoted(str(name)) for name in names]


def _spelt(series: pd.Series) -> list[str]:
    """As the database casts them to text."""
    found = as_arrow(series)
    is_number = pd.api.types.is_numeric_dtype(series)
    return list((as_text(found) if is_number else cells.as_text(found, ColumnDefinition())).to_pylist())
