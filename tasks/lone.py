"""A table that no key connects to another, as a unit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from rowloom.expectations import contest
from rowloom.generators import training
from rowloom.generators.model import Model
from rowloom.generators.related.member import rounded
from rowloom.tables import people
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import Hashes
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import Side
from rowloom.tables.schema import TableSchema
from rowloom.tasks.units import Codecs, Fitted, Part, Unit


@dataclass(frozen=True, eq=False, repr=False)
class Lone(Unit):
    """Its rows are read from staging whenever they are needed."""

    @cached_property
    def people(self) -> Mapping[str, Hashes]:
        return {self.name: people.person_hashes(self.frame(self.name), self.root(self.name), self.secret)}

    @cached_property
    def sides(self) -> Mapping[str, Ints]:
        return {self.name: self._without_erased(self.name, people.split(self.people[self.name]))}

    def frame(self, table: str) -> pd.DataFrame:
        return self.tables[0].frame()

    def root(self, table: str) -> TableSchema:
        return self.tables[0].schema

    def fit(self, public: Mapping[str, pd.DataFrame], **options: Any) -> Fitted:
        (rows,) = self.rows(self.name, Side.TRAINING)
        return _FittedLone(self, training.train(rows, self.root(self.name), codec=self._codec, **options))

    def adopt(self, model: object) -> Fitted | None:
        return _FittedLone(self, model) if isinstance(model, Model) else None

    @cached_property
    def _codec(self) -> TableCodec:
        """One serves every trial and candidate."""
        (rows,), schema = self.rows(self.name, Side.TRAINING), self.root(self.name)
        return TableCodec.fit(rows, schema, people.person_ids(rows, schema), secret=self.secret)


@dataclass(frozen=True, eq=False, repr=False)
class _FittedLone(Fitted):
    model: Model

    @property
    def codecs(self) -> Codecs:
        return {self.name: self.model.codec}

    @cached_property
    def fresh(self) -> Part:
        return self._as_many_as(Side.CONTROL, self.unit.seed("fresh"))

    def trial(self, seed: int) -> Part:
        return self._as_many_as(Side.TRAINING, seed)

    def partitions(self, scale: float) -> tuple[Callable[[int, int], Part], int]:
        n_rows, count = max(1, rounded(self.unit.tables[0].contract.rows * scale)), self.unit.count_partitions(scale)
        return partial(_partition, self.model, n_rows, self.unit.seed("sampling"), count), count

    def _as_many_as(self, side: Side, seed: int) -> Part:
        n_rows = min(int(self.unit.on_side(self.name, side).sum()), contest.ROWS)
        return Part({self.name: self.model.sample(n_rows, seed)})


def _partition(model: Model, n_rows: int, seed: int, count: int, number: int, threads: int) -> Part:
    return Part({model.schema.name: model.sample(n_rows, seed, threads=threads, part=(number, count))})
