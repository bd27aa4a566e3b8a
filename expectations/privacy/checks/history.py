"""Does a person's whole set of rows reappear under another key? Checks of single rows miss that."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Floats, Ints, row_codes
from rowloom.expectations.privacy.bounds import Forbidden, Ratio
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.people import person_ids
from rowloom.tables.schema import CROWD

LONG = 5
"""One match refuses where the history has so many different rare rows, and no control history matches."""


def run(evidence: Evidence) -> Iterator[Test]:
    schema, owner = evidence.codec.schema, evidence.owner
    if not (schema.person and set(schema.person) <= set(evidence.synthetic) and evidence.codec.learnt):
        return
    if len(owner) == len(evidence.trained) or evidence.synthetic.empty:
        return
    people = owner, person_ids(evidence.synthetic, schema)
    rows = row_codes(np.vstack([_relative(evidence, side, each) for side, each in enumerate(people)]))
    real, made = (_histories(codes, each) for codes, each in zip(np.split(rows, [len(owner)]), people, strict=True))
    hit, kinds = np.isin(real, made), pd.factorize(real)[0]
    eligible = (np.bincount(kinds)[kinds] < CROWD) & (np.bincount(owner) > 1)
    yield Test(Ratio.of(hit[eligible], evidence.trained[eligible], evidence.ratio_limit))

    is_telling = evidence.rare(rows[: len(owner)]) & ~pd.DataFrame({0: owner, 1: rows[: len(owner)]}).duplicated()
    is_long = np.bincount(owner, is_telling) >= LONG
    if (hit & is_long & evidence.trained).any() and not (hit & is_long & ~evidence.trained).any():
        yield Test(Forbidden(True), detail="a long history reappears")


def _relative(evidence: Evidence, side: int, people: Ints) -> Floats:
    """Protected rows, with dates counted from each person's first."""
    values, columns = evidence.protected[side].copy(), enumerate(evidence.codec.learnt)
    dates = [place for place, codec in columns if isinstance(codec, NumberCodec) and codec.scale.is_moment]
    if dates:
        times = evidence.raw[side][:, dates]
        first = pd.Series(np.fmin.reduce(times, axis=1)).groupby(people).transform("min")
        values[:, dates] = times - first.to_numpy()[:, None]
    return values


def _histories(rows: Ints, people: Ints) -> Ints:
    """A hash of each person's rows, in whatever order they come."""
    sums = np.zeros(people.max() + 1, np.uint64)
    np.add.at(sums, people, pd.util.hash_array(rows + 1))
    return sums


CHECK = Check("history", "A person's rows copied together", run, hashes=True)
