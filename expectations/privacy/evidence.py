"""The tables in the forms that the checks attack. Each form is made once, when a check first asks for it."""

import hmac
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats, Ints, row_codes
from rowloom.expectations.neighbours import Index
from rowloom.expectations.privacy.bounds import Ratio
from rowloom.expectations.space import Points, embed
from rowloom.tables.arrays import Mask
from rowloom.tables.cells import row_hashes
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import holders
from rowloom.tables.people import person_ids
from rowloom.tables.schema import CROWD, Name

TARGETS = 20_000
FEW_TARGETS = 5_000
"""People attacked on each side: by the distance checks, and by those that need many searches."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Real rows are the training rows and then the control rows, and real people are numbered in the same order.

    The columns `derived` follow from other tables, which are public or meet the gate themselves.
    """

    codec: TableCodec
    training: pd.DataFrame
    control: pd.DataFrame
    synthetic: pd.DataFrame
    secret: bytes
    derived: Collection[Name] = ()

    def rng(self, purpose: str) -> np.random.Generator:
        """Randomness that repeats for the holder of the secret, whichever checks ran before."""
        key = hmac.digest(self.secret, f"gate\0{self.codec.schema.name}\0{purpose}".encode(), "sha256")
        return np.random.default_rng(int.from_bytes(key))

    @cached_property
    def owner(self) -> Ints:
        """The person of each real row."""
        training, control = (person_ids(frame, self.codec.schema) for frame in (self.training, self.control))
        return np.concatenate([training, control + training.max(initial=-1) + 1])

    @cached_property
    def trained(self) -> Mask:
        """For each person, whether the generator saw them."""
        return np.bincount(self.owner[: len(self.training)], minlength=self.owner.max() + 1) > 0

    @property
    def ratio_limit(self) -> float:
        return 1.5 if len(self.trained) <= 100_000 else 2.0

    @cached_property
    def raw(self) -> tuple[Floats, Floats]:
        """The learnt columns of the real and the synthetic rows, encoded but not protected."""
        real = np.vstack([self.codec.encode(self.training), self.codec.encode(self.control)])
        return real, self.codec.encode(self.synthetic)

    @cached_property
    def protected(self) -> tuple[Floats, Floats]:
        """Both are protected, so that a copy of an extreme row matches it whether or not the copy was clipped."""
        rng = self.rng("protection")
        return self.codec.protect(self.raw[0], rng), self.codec.protect(self.raw[1], rng)

    @cached_property
    def points(self) -> tuple[Points, Points]:
        return embed(self.codec, *self.protected)

    @property
    def comparable(self) -> bool:
        """Whether there are control people, synthetic rows and a distance between them."""
        return bool(len(self.control) and len(self.synthetic) and self.points[0].columns)

    def rare(self, values: Floats | Ints, crowd: int = CROWD) -> Mask:
        """Which real rows have a value that under `crowd` people hold. NaN is never rare."""
        codes = pd.factorize(values)[0]
        rare: Mask = (holders(codes + 1, self.owner, 1) < crowd)[codes + 1] & (codes >= 0)
        return rare

    def anyone(self, rows: Mask) -> Mask:
        """The people who own any of these real rows."""
        return np.bincount(self.owner[rows], minlength=len(self.trained)) > 0

    def ratio(self, hit: Mask, eligible: Mask) -> Ratio:
        """The ratio test over real rows, in which a person counts once however many of their rows are hit."""
        people = self.anyone(eligible)
        return Ratio.of(self.anyone(hit & eligible)[people], self.trained[people], self.ratio_limit)

    @cached_property
    def identifiers(self) -> dict[Name, tuple[Ints, Ints]]:
        """For each replaced column, a hash of each real and each synthetic cell: 0 where null or left out."""

        def hashes(frame: pd.DataFrame, name: Name) -> Ints:
            if name not in frame:
                return np.zeros(len(frame), np.uint64)
            return np.where(frame[name].isna(), 0, row_hashes([frame[name]], len(frame)))

        return {
            name: (np.append(hashes(self.training, name), hashes(self.control, name)), hashes(self.synthetic, name))
            for name in self.codec.replaced
        }

    @cached_property
    def rows(self) -> tuple[Ints, Ints]:
        """Codes that are equal for equal protected rows, of the real rows and of the synthetic ones."""
        codes = row_codes(np.vstack(self.protected))
        return codes[: len(self.owner)], codes[len(self.owner) :]

    @cached_property
    def people(self) -> Points:
        """One row for each person, chosen at random."""
        chosen = np.empty(len(self.trained), np.int64)
        order = self.rng("rows").permutation(len(self.owner))
        chosen[self.owner[order]] = order
        return self.points[0][chosen]

    def targets(self, per_side: int = TARGETS) -> Ints:
        """The people to attack. A smaller choice is part of a larger one."""
        order = self.rng("targets").permutation(len(self.trained))
        return np.concatenate([order[side[order]][:per_side] for side in (self.trained, ~self.trained)])

    @cached_property
    def people_index(self) -> Index:
        return Index.build(self.people)

    @cached_property
    def synthetic_index(self) -> Index:
        return Index.build(self.points[1])

    @cached_property
    def distances(self) -> "Distances":
        targets = self.targets()
        points = self.people[targets]
        s, r = self.synthetic_index.distance(points), self.people_index.distance(points, own=targets)
        return Distances(s, r, self.trained[targets])


@dataclass(frozen=True)
class Distances:
    """For each target, `s` is the distance to the nearest synthetic row and `r` to the nearest other real person."""

    s: Floats
    r: Floats
    trained: Mask

    @property
    def typical(self) -> float:
        """The median of the positive `r`."""
        return float(np.median(self.r[self.r > 0])) if self.r.any() else 0.0
