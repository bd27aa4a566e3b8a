"""What is learnt at once: a table alone, or related tables. The steps treat both alike."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rowloom.expectations.contract import Contract
from rowloom.expectations.privacy.gate import Related
from rowloom.generators.model import BATCH_ROWS, Model
from rowloom.generators.related.model import DatabaseModel
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import Side
from rowloom.tables.related.database import UNUSED, Database
from rowloom.tables.related.graph import Graph
from rowloom.tables.related.keys import ForeignKey
from rowloom.tables.schema import Name, TableSchema
from rowloom.tasks import files
from rowloom.tasks.intake import Staged

PART_CELLS = 2**22
"""A partition has about so many cells, or else as many rows as were learnt from."""

Codecs = Mapping[str, TableCodec]


def seed_of(entropy: str, purpose: str) -> int:
    """Seeds follow from the secret, the tables' names and their rows, so running again is no second try."""
    return int.from_bytes(hashlib.sha256(f"{entropy}{purpose}".encode()).digest()[:4]) >> 1


@dataclass(frozen=True, eq=False)
class Table:
    """`keys` are its foreign keys. A public or an empty table is in no unit, and is copied."""

    source: Staged
    schema: TableSchema
    contract: Contract
    keys: tuple[ForeignKey, ...]
    entropy: str = field(repr=False)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def output(self) -> Path:
        return self.source.folder / "output" / f"{files.file_name(self.name)}.parquet"

    def seed(self, purpose: str) -> int:
        return seed_of(self.entropy, purpose)

    def frame(self) -> pd.DataFrame:
        return self.source.frame()[self.schema.names]


@dataclass(frozen=True, eq=False)
class Part:
    """Synthetic rows by table. Those of related tables have a PERSON column, and come with their `database`."""

    frames: dict[str, pd.DataFrame]
    database: Database | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Unit(ABC):
    """`candidates` are the generators that may compete for it, and `erased` are hashes of people, by table."""

    tables: tuple[Table, ...]
    candidates: tuple[str, ...]
    entropy: str
    secret: bytes
    erased: Mapping[str, Collection[int]]

    @property
    def name(self) -> str:
        return self.tables[0].name

    @property
    def graph(self) -> Graph | None:
        return None

    @property
    @abstractmethod
    def people(self) -> Mapping[str, Hashes]:
        """Each row's person, by table."""

    @property
    @abstractmethod
    def sides(self) -> Mapping[str, Ints]: ...

    @abstractmethod
    def frame(self, table: str) -> pd.DataFrame: ...

    @abstractmethod
    def root(self, table: str) -> TableSchema:
        """The table that lists this one's people."""

    @abstractmethod
    def fit(self, public: Mapping[str, pd.DataFrame], **options: Any) -> "Fitted":
        """`public` are the public tables as they are published."""

    @abstractmethod
    def adopt(self, model: object) -> "Fitted | None":
        """With a model that was stored, unless that learnt these tables in another shape."""

    def is_learnt(self, table: str) -> bool:
        """A related table with too few people is filled with placeholders."""
        return True

    def seed(self, purpose: str) -> int:
        return seed_of(self.entropy, purpose)

    def on_side(self, table: str, side: Side) -> np.ndarray:
        """A mask of rows. A table that nothing is learnt from has only training rows."""
        sides = self.sides[table]
        return sides == side if self.is_learnt(table) else np.full(len(sides), side == Side.TRAINING)

    def rows(self, table: str, *sides: Side) -> list[pd.DataFrame]:
        frame = self.frame(table)
        return [frame[self.on_side(table, side)].reset_index(drop=True) for side in sides]

    def whom(self, table: str, side: Side) -> Hashes:
        return np.unique(self.people[table][self.sides[table] == side])

    def count_partitions(self, scale: float) -> int:
        """Each has at least as many rows as were learnt from, so that the gate's distance checks need only one."""
        shape = max(self.tables, key=lambda table: table.contract.rows * len(table.schema.columns))
        n_rows, source = shape.contract.rows * scale, shape.contract.rows * shape.source.share
        return max(1, math.floor(n_rows / max(source, PART_CELLS / len(shape.schema.columns), BATCH_ROWS)))

    def _without_erased(self, table: str, sides: np.ndarray) -> Ints:
        """A root that a flat table implies, or a table that is new, has those of the other tables of its tree."""
        tree = [each.name for each in self.tables if self.root(each.name).name == self.root(table).name]
        erased = np.array([person for name in tree for person in self.erased.get(name, ())], np.uint64)
        return np.where(np.isin(self.people[table], erased), UNUSED, sides)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(ABC):
    """A unit with one model of it."""

    unit: Unit
    model: Model | DatabaseModel

    @property
    def name(self) -> str:
        return self.unit.name

    @property
    @abstractmethod
    def codecs(self) -> Codecs:
        """How the contest, the gate and the report see each table."""

    @property
    @abstractmethod
    def fresh(self) -> Part:
        """Rows of their own, on which detection is judged."""

    @abstractmethod
    def trial(self, seed: int) -> Part:
        """Enough rows for the contest to learn from."""

    @abstractmethod
    def partitions(self, scale: float) -> tuple[Callable[[int, int], Part], int]:
        """What draws a partition of the output, on any worker, from its number and threads; and how many there are."""

    def unjudged(self, table: str, published: pd.DataFrame) -> list[Name]:
        """The published columns that the table's codec has no view of."""
        return []

    def related(self, table: str, made: Part) -> Related | None:
        return None

    def joins(self, made: Part) -> list[dict[str, Any]]:
        """The reports' sections on how its tables go together."""
        return []
