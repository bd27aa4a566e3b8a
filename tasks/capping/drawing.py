"""The sample of spooled tables.

People are taken if their keyed hash lies below a cut-off, so a sample changes little from night to night: as a table
grows the cut-off falls, and nobody who was left out comes in.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.config import Config
from rowloom.errors import DecisionError, InputError
from rowloom.tables.related.keys import ORPHAN, ForeignKey, hashes
from rowloom.tables.schema import Name
from rowloom.tasks.capping.caps import CAPS, FEWEST, OVERRUN, Caps
from rowloom.tasks.capping.lineage import Member, Tree, trace, with_counter
from rowloom.tasks.capping.spooled import Spooled
from rowloom.tasks.sources import SourceTable, Spool, to_arrow, to_frame
from rowloom.tasks.sources.spool import Positions
from rowloom.tasks.sources.tables import Whole

_ALL = 2**64 - 1


def sampled(config: Config, source: Mapping[str, SourceTable], secret: bytes) -> Iterator[tuple[SourceTable, float]]:
    """Each table with its rows in memory, and the share of its people that they are."""
    caps, tables = CAPS[config.effort], {name: Spooled(table) for name, table in source.items() if len(table.rows)}
    sample = _Sample(tables, caps, secret)
    trees, keys = ([], []) if all(caps.allow(each.size) for each in tables.values()) else trace(config, tables)
    for tree in trees:
        sample.draw(tree, is_public=config.table(tree.members[0].table).public)
    lists = {tree.members[0].table for tree in trees if tree.is_list}
    for key in (key for key in keys if key.parent in sample.taken.keys() & lists and key.parent != key.table):
        sample.include_parents(key)
    heads = {member.table: tree.members[0].table for tree in trees for member in tree.members}
    for name, table in source.items():
        whole, head = table.whole or Whole(len(table.rows), {}, 0), heads.get(name, name)
        rows = sample.rows(name, head, keys) if name in tables else table.rows.whole()
        if whole.rows and not len(rows):
            raise DecisionError(f"Table {name!r} has so few rows that none is in the sample of people. Exclude it.")
        if name in sample.taken or table.whole:
            table = with_counter(table, to_frame(rows.select([0])), whole.rows)
        share = len(sample.taken[head]) / len(source[head].rows) if head in sample.taken else 1.0
        yield replace(table, rows=rows), share * whole.share


@dataclass
class _Sample:
    """`taken` has only the tables that are not whole."""

    tables: Mapping[str, Spooled]
    caps: Caps
    secret: bytes
    taken: dict[str, Positions] = field(default_factory=dict)

    def draw(self, tree: Tree, *, is_public: bool) -> None:
        share = min(self.caps.share(self.tables[member.table].size) for member in tree.members)
        n_rows = sum(self.tables[head.table].size.rows for head in tree.heads)
        if share == 1 and (is_public or n_rows <= self.caps.people):
            return
        people = {head.table: self._hashes(head, is_shared=len(tree.heads) > 1) for head in tree.heads}
        lowest, cut = np.empty(0, np.uint64), _ALL
        for part in (part for spool in people.values() for part in spool):
            found = part["hash"].to_numpy()
            lowest = np.sort(pd.unique(np.append(lowest, found[found <= cut])))[: self.caps.people + 1]
            cut = int(lowest[-2]) if len(lowest) > self.caps.people else _ALL
        if len(lowest) <= FEWEST or (share == 1 and cut == _ALL):
            return
        cut = max(min(cut, int(share * _ALL)), int(lowest[FEWEST - 1]))
        for member in tree.members:
            self.taken[member.table] = self._owned(member, cut) if member.owner else _below(people[member.table], cut)

    def include_parents(self, key: ForeignKey) -> None:
        targets = self.tables[key.parent].targets(key, self._frame(key.table, key.columns))
        self.taken[key.parent] = np.sort(pd.unique(np.append(self.taken[key.parent], targets[targets >= 0])))

    def rows(self, name: str, head: str, keys: list[ForeignKey]) -> pa.Table:
        """`head` is the table whose rows are the people."""
        table, own = self.tables[name], [key for key in keys if key.table == name]
        n_rows = len(self.taken.get(name, table.rows))
        if table.size.cells * n_rows / table.size.rows > OVERRUN * self.caps.cells:
            raise InputError(
                f"Table {name!r} has too many rows for each person of {head!r}: {n_rows:,} would have to be learnt at "
                f"once. Mark {head!r} public if it holds no people, name a finer `person`, or query fewer rows."
            )
        rows = table.rows.take(self.taken[name]) if name in self.taken else table.rows.whole()
        for key in (key for key in own if key.parent in self.taken):
            rows = self._redirected(key, rows, [other for other in own if other != key])
        return rows

    def _redirected(self, key: ForeignKey, rows: pa.Table, others: list[ForeignKey]) -> pa.Table:
        """Rows that point to somebody outside the sample point instead to the nearest one before them who is in it.

        Taking those people too, with all that they point to, would never end.
        """
        frame, parents = to_frame(rows.select(list(key.columns))), self._frame(key.parent, key.to)
        lost = np.flatnonzero(key.resolve(frame, parents) == ORPHAN)
        targets = self.tables[key.parent].targets(key, frame.iloc[lost])
        # Columns that another key shares, such as a tenant's, must stay as they are.
        fixed = [pair for pair in zip(key.columns, key.to, strict=True) if any(pair[0] in k.columns for k in others)]
        wanted = pd.DataFrame({"at": targets, "group": hashes(frame.iloc[lost], [a for a, _ in fixed]), "row": lost})
        wanted = wanted[targets >= 0].sort_values("at")
        offered = pd.DataFrame({"at": self.taken[key.parent], "group": hashes(parents, [b for _, b in fixed])})
        before, after = (
            pd.merge_asof(wanted, offered.reset_index(), on="at", by="group", direction=direction)
            for direction in ("backward", "forward")
        )
        if (moves := before.fillna(after).dropna()).empty:
            return rows
        places = np.arange(len(rows))
        places[moves["row"]] = len(rows) + moves["index"].to_numpy(np.int64)
        for mine, theirs in zip(map(str, key.columns), key.to, strict=True):
            held = rows.schema.field(mine)
            new = to_arrow(parents[theirs].to_frame(mine), pa.schema([held]))
            cells = pa.chunked_array([*rows[mine].chunks, *new[mine].chunks]).take(places)
            rows = rows.set_column(rows.schema.get_field_index(mine), held, cells)
        return rows

    def _owned(self, member: Member, cut: int) -> Positions:
        assert member.owner is not None
        table, key, owner = self.tables[member.table], member.owner.key, member.owner.parent
        if member.owner.is_flipped:
            targets = table.targets(key, self._frame(owner, key.columns))
            return np.unique(targets[targets >= 0])
        parents = self._frame(owner, key.to)
        owned = [positions[key.resolve(batch, parents) >= 0] for positions, batch in table.frames(key.columns)]
        # A row without an owner is a person in its own right.
        chosen = np.setdiff1d(_below(self._hashes(member), cut), np.concatenate(owned), assume_unique=True)
        strays = chosen[self.tables[owner].targets(key, table.frame(chosen, key.columns)) < 0]
        return np.sort(np.concatenate([*owned, strays]))

    def _hashes(self, member: Member, *, is_shared: bool = False) -> Spool:
        found = self.tables[member.table].hashes(member.names, self.secret, is_shared=is_shared)
        return Spool(pa.table({"position": positions, "hash": hashes}) for positions, hashes in found)

    def _frame(self, name: str, columns: tuple[Name, ...]) -> pd.DataFrame:
        table = self.tables[name]
        return table.frame(self.taken.get(name, np.arange(table.size.rows)), columns)


def _below(people: Spool, cut: int) -> Positions:
    return np.sort(np.concatenate([part["position"].to_numpy()[part["hash"].to_numpy() <= cut] for part in people]))
