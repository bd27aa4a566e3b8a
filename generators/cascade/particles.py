"""Imputation by a particle filter for each row: missing cells are drawn, and known cells weigh the particles."""

import numpy as np

from rowloom.generators import selection
from rowloom.generators.boosting import chance
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import Step, Walk
from rowloom.tables.arrays import Floats

MIN_PARTICLES = 64
BATCH_PARTICLES = 2**16


def complete(
    known: Sheet, steps: tuple[Step, ...], missing: np.ndarray, n_draws: int, rng: np.random.Generator
) -> Floats:
    """(n_draws, n_rows, n_columns): the rows of `known`, with draws in the cells that are `missing`."""
    n_particles = max(MIN_PARTICLES, n_draws)
    draws = np.empty((n_draws, *missing.shape))
    size = max(1, BATCH_PARTICLES // n_particles)
    for start in range(0, len(missing), size):
        gaps = missing[start : start + size]
        owner = np.repeat(np.arange(len(gaps)), n_particles)
        sheet, log_weights = known.take(start + owner), np.zeros((len(gaps), n_particles))
        for step in steps:
            # Particles are resampled just before they branch, when copies of the best can still grow apart.
            branching = np.flatnonzero(gaps[:, step.column])
            first = branching[:, None] * n_particles
            kept = first + selection.resample(log_weights[branching], n_particles, rng)
            row, column = np.nonzero(gaps[branching])  # a row's particles differ in its gaps alone
            for array in sheet.values, sheet.cells:
                array[column[:, None], first[row] + np.arange(n_particles)] = array[column[:, None], kept[row]]
            log_weights[branching] = 0
            differs = gaps[:, step.context].sum(axis=1) > 0
            _advance(sheet, step, gaps[owner, step.column], differs[owner], log_weights.ravel(), rng)
        chosen = np.arange(len(gaps))[:, None] * n_particles + selection.resample(log_weights, n_draws, rng)
        draws[:, start : start + size] = sheet.values.T[rng.permuted(chosen, axis=1).T]
    return draws


def _advance(
    sheet: Sheet, step: Step, is_missing: np.ndarray, differs: np.ndarray, log_weights: Floats, rng: np.random.Generator
) -> None:
    """Draw the step's missing cells, and weigh its known ones where a row's particles differ in their context."""
    rows = np.flatnonzero(is_missing | differs)
    part, is_missing, gained = sheet.part(rows, [step.column, *step.context]), is_missing[rows], np.zeros(len(rows))
    marginal, ladder = sheet.marginals[step.column], step.ladder
    positions = ladder.positions[part.states(step.column, step.copies)]
    allowed = np.append(~marginal.is_null, np.ones(len(step.copies)))
    tilt = ladder.tilt(allowed) if (allowed * ladder.counts).any() else np.zeros(len(ladder.spans))
    walk = Walk(step, part)
    for _ in walk.depths():
        margins = walk.margins()
        drawn = chance(margins + tilt.take(walk.nodes, mode="clip"))
        walk.push(margins, np.where(is_missing[walk.rows], drawn, walk.goes_right(positions)), gained, rng)
    part.fill(step.column, step.copies, ~walk.arrived, rng)
    log_weights[rows] += gained
    for whole, filled in (sheet.values, part.values), (sheet.cells, part.cells):
        whole[step.column, rows[is_missing]] = filled[step.column, is_missing]
