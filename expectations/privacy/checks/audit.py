"""Nothing that protection removes may appear in the output."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowloom.expectations.privacy.bounds import Forbidden
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.cells import comparable
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.people import PERSON


def run(evidence: Evidence) -> Iterator[Test]:
    yield Test(Forbidden(False))
    for name in evidence.synthetic.columns.difference([*evidence.codec.schema.names, PERSON], sort=False):
        yield Test(Forbidden(True), name, "the undeclared column")
    derived = evidence.codec.rules.derived(evidence.raw[1]).T
    for column, values, is_derived in zip(evidence.codec.learnt, evidence.raw[1].T, derived, strict=True):
        if column.name in evidence.derived:
            continue
        if isinstance(column, NumberCodec):
            # A narrow type may round a bound outward.
            bounds = np.array([column.low, column.high])
            bounds = np.append(bounds, column.encode(column.decode(bounds)))
            # What an identity gives from values within their bounds is nobody's own. The rare-values check has it.
            beyond = ((values < bounds.min()) | (values > bounds.max())) & ~is_derived
            yield Test(Forbidden(bool(beyond.any())), column.name, "values beyond the bounds in")
        else:
            strays = comparable(evidence.synthetic[column.name])[values < 0].dropna()
            frames = (evidence.training, evidence.control) if len(strays) else ()
            real = any(strays.isin(comparable(frame[column.name]).unique()).any() for frame in frames)
            yield Test(Forbidden(real), column.name, "rare labels in")
    yield from _identifiers(evidence)


def _identifiers(evidence: Evidence) -> Iterator[Test]:
    """A real identifier may appear in no replaced column. Chance matches are left to the rare-values check."""
    real = np.concatenate([np.zeros(0, np.uint64), *(real for real, _ in evidence.identifiers.values())])
    for name, (_, made) in evidence.identifiers.items():
        if name not in evidence.derived and (known := pd.Series(made).isin(real).to_numpy() & (made != 0)).any():
            by_chance = evidence.codec.replaced[name].may_equal(evidence.synthetic[name][known])
            yield Test(Forbidden(not by_chance.all()), name, "real identifiers in")


CHECK = Check(
    "audit",
    "Rare labels, extreme values, real identifiers or undeclared columns",
    run,
    "Protection was bypassed. Clip extremes, merge rare labels and replace identifiers, or exclude these columns.",
    hashes=True,
)
