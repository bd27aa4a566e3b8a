"""The table's rules, applied to rows on their way to the critic and to rows whose gaps were filled."""

from dataclasses import dataclass

import numpy as np

from rowloom.generators.interface import Sampler
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.codec import TableCodec
from rowloom.tables.rules.rulebook import Rulebook

SPARE_DRAWS = 64
BATCH_ROWS = 512


@dataclass(frozen=True)
class Mended:
    sampler: Sampler
    rules: Rulebook

    def draw(self, n_rows: int, rng: np.random.Generator) -> Floats:
        return self.rules.mend(self.sampler.draw(n_rows, rng), rng)[0]


def mend_gaps(
    codec: TableCodec, sampler: Sampler, filled: Floats, missing: np.ndarray, rng: np.random.Generator
) -> Floats:
    """`filled` is (n_draws, n_rows, n_columns). A row that cannot be mended is drawn again.

    It still breaks a rule if its known cells do, or leave no other way.
    """
    if not codec.rules or not filled.size:
        return filled
    mended, faults = _mended(codec, filled, missing, rng)
    draws, rows = np.nonzero(faults)
    for start in range(0, len(rows), BATCH_ROWS):
        draw, row = draws[start : start + BATCH_ROWS], rows[start : start + BATCH_ROWS]
        given, gaps = filled[draw, row], missing[row]
        spare = np.where(gaps, sampler.complete(codec.protect(given, rng), gaps, SPARE_DRAWS, rng), given)
        # Where a product is known, none of the likely factors may divide it. Any numbers are then a last resort.
        wild = spare.copy()
        for place, column in codec.rules.numbers:
            np.copyto(wild[..., place], rng.uniform(column.low, column.high, wild.shape[:2]), where=gaps[:, place])
        options, costs = _mended(codec, np.concatenate([given[None], spare, wild]), gaps, rng)
        costs[-SPARE_DRAWS:] += 2
        mended[draw, row] = options[costs.argmin(axis=0), np.arange(len(row))]
    return mended


def _mended(codec: TableCodec, draws: Floats, missing: np.ndarray, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """The draws mended, and the faults of each: 4 for a rule that it breaks, and 1 for passing a bound."""
    flat = draws.reshape(-1, draws.shape[2])
    mended, holds = codec.rules.mend(flat, rng, ~np.tile(missing, (len(draws), 1)))
    # A rule that was only found gives way to the promise of a value in every gap.
    declared = {ref.column for rule in codec.schema.rules for ref in rule.refs}
    for place, column in enumerate(codec.learnt):
        if column.name not in declared:
            np.copyto(mended[:, place], flat[:, place], where=column.is_null(mended[:, place]))
    return mended.reshape(draws.shape), (4 * codec.rules.breaks(mended) + ~holds).reshape(draws.shape[:2])
