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
from rowloom.tables.cells import as_arrow, as_text
from rowloom.tables.related.keys import ForeignKey, hashes
from rowloom.tables.schema import Name
from rowloom.tasks.capping.caps import CAPS, FEWEST, Size
from rowloom.tasks.capping.lineage import Member, Tree, pilot_rows, trace
from rowloom.tasks.databases import cells
from rowloom.tasks.databases.definitions import ColumnDefinition, listed, literal, quoted
from rowloom.tasks.sources import SourceTable, to_frame
from rowloom.tasks.sources.catalog import HASHES, Stored
from rowloom.tasks.sources.reading import Thinned, Typing

Admit = Callable[[SourceTable], SourceTable | None]
"""A table less the columns that may not be used, or None if all of it may not."""


class _DoubtError(Exception):
    """Some of a table's rows cannot be typed without the rest."""


def thinned(config: Config, secret: bytes, admit: Admit, stored: Mapping[str, Stored], typed: Typing) -> Thinned:
    """The tables that are worth thinning, and can be."""
    caps, counts = CAPS[config.effort], {name: each.count() for name, each in stored.items()}
    if all(counts[name] * len(each.columns) <= caps.cells for name, each in stored.items()):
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
            pilot = f"SELECT * FROM {each.sql} AS c LIMIT {pilot_rows(len(each.columns))}"
            if counts[name] and (first := admit(read(name, pilot))):
                tables[name] = _Asked(each, first, counts[name], partial(read, name))
        trees, keys = trace(config, tables)
    except _DoubtError:
        return {}
    seed, found = int.from_bytes(hmac.digest(secret, b"in the database", "sha256")[:7]), Thinned()
    for tree in trees:
        share = min(caps.share(tables[member.table].size) for member in tree.members)
        if share < 1 and not config.table(tree.members[0].table).public and _is_closed(tree, keys, tables):
            queries: dict[str, str] = {}
            for member in tree.members:
                queries[member.table] = _query(member, tables, queries, seed, share)
            found |= _if_enough(tree, tables, queries, seed)
    return found


@dataclass(frozen=True)
class _Asked:
    """`table` has the first rows."""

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
        rows = rows[list(key.columns)].dropna().drop_duplicates()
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


def _is_closed(tree: Tree, keys: Sequence[ForeignKey], tables: Mapping[str, _Asked]) -> bool:
    """Whether a query can say alone which rows to take: only what the tree owns points into it, and it has no twins."""
    names = {member.table for member in tree.members}
    owners = {member.owner.key for member in tree.members if member.owner and not member.owner.is_flipped}
    bare = [tables[head.table].pilot for head in tree.heads if not head.names]
    has_twins = any(pd.Series(hashes(pilot, list(pilot))).duplicated().any() for pilot in bare)
    return not has_twins and all(key in owners for key in keys if key.parent in names)


def _query(member: Member, tables: Mapping[str, _Asked], queries: Mapping[str, str], seed: int, share: float) -> str:
    """`queries` are those of the tables above."""
    table = tables[member.table]
    start, is_chosen = (
        f"SELECT * FROM {table.stored.sql} AS c WHERE",
        f"{table.person(member, seed)} < {int(share * HASHES)}",
    )
    if not member.owner:
        return f"{start} {is_chosen}"
    key, owner, pairs = member.owner.key, tables[member.owner.parent], []
    for mine, theirs in zip(map(str, key.columns), map(str, key.to), strict=True):
        is_alike = table.table.definition.column(mine).type == owner.table.definition.column(theirs).type
        pairs.append("{0}{2} = {1}{2}".format(quoted("c", mine), quoted("p", theirs), "" if is_alike else "::text"))
    join = f"AS p WHERE {' AND '.join(pairs)}"
    # With an OR between them, PostgreSQL would search the parents once for each row.
    return (
        f"{start} EXISTS (SELECT 1 FROM ({queries[key.parent]}) {join}) UNION ALL "
        f"{start} {is_chosen} AND NOT EXISTS (SELECT 1 FROM {owner.stored.sql} {join})"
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
