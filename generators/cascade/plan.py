"""Chooses the order of the columns, which earlier ones each may look at, and which it copies."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from rowloom.generators.cascade import arithmetic
from rowloom.generators.cascade.sheet import Sheet
from rowloom.generators.cascade.step import FEW_LABELS
from rowloom.generators.marginal import Marginal
from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.schema import NEARBY

MAX_CONTEXT = 32
PROBE_ROWS = 20_000
ASSOCIATION_BINS = 12


class Place(NamedTuple):
    """What a column may look at: the fields of `Step` of the same names."""

    context: Ints
    links: Ints
    copies: Ints
    numbers: Ints
    guesses: Floats


def plan(sheet: Sheet, people: Ints, given: Collection[int]) -> dict[int, Place]:
    """The columns in the order of drawing. A link is a pair of numbers that are often equal or usually close."""
    order = sorted(range(len(sheet.marginals)), key=lambda c: (c not in given, _turn(sheet.marginals[c])))
    varied = {column for column in order if np.count_nonzero(sheet.marginals[column].counts) > 1}
    probe = sheet.take(np.arange(min(len(people), PROBE_ROWS)))
    association, places, links = _association(probe, given), {}, np.empty((0, 2), np.int64)
    for turn, column in enumerate(order[len(given) :], len(given)):
        earlier = np.array([c for c in order[:turn] if c in varied and column in varied], np.int64)
        context = earlier[np.argsort(-association[column, earlier], kind="stable")[:MAX_CONTEXT]]
        numbers = context[[not (sheet.marginals[column].is_label or sheet.marginals[c].is_label) for c in context]]
        copies = arithmetic.copied(probe, people[:PROBE_ROWS], column, numbers)
        guesses, neighbours = arithmetic.guesses(probe.values[numbers], probe.values[column])
        places[column] = Place(context, links[np.isin(links, context).all(axis=1)], copies, numbers, guesses)
        links = np.vstack([links, *([column, source] for source in np.union1d(copies, numbers[neighbours[:1]]))])
    return places


def blur(sheet: Sheet, places: dict[int, Place], rng: np.random.Generator) -> Sheet:
    """`sheet` with each value drawn anew within its cell, and copies kept.

    Drawn rows are only that fine. A model that learnt from the real detail would meet noise in its place.
    """
    blurred = replace(sheet, values=sheet.values.copy(), cells=sheet.cells.copy())
    for column, place in places.items():
        blurred.fill(column, place.copies, sheet.states(column, place.copies), rng)
    return blurred


def _turn(marginal: Marginal) -> tuple[int, float]:
    """Labels of many kinds come early, as it is easier to learn what follows from one than to predict it. Then come
    numbers, then labels of few kinds: the usual targets, each best learnt by one classifier that sees everything.
    But a rare class goes first, where every later column can learn what is special about it."""
    if not (marginal.is_label or marginal.has_rare_class):
        return 2, 0
    entropy = float(entr(marginal.counts / marginal.counts.sum()).sum())
    if len(marginal) > FEW_LABELS:
        return 1, -entropy
    return 0 if marginal.has_rare_class else 3, -entropy


def _association(sheet: Sheet, given: Collection[int]) -> Floats:
    """The mutual information of each pair of columns, coarsely binned, less what chance alone gives.

    It is taken as 0 for columns that lie far apart, unless one is `given`.
    """
    n_columns, n_rows = sheet.cells.shape
    coarse = np.empty(sheet.cells.shape, np.int64)
    for view, column, out in zip(sheet.views, sheet.cells, coarse, strict=True):
        out[:] = view.coarse_bins(ASSOCIATION_BINS)[column]
    surprise = entr(np.arange(n_rows + 1) / n_rows)
    sizes, alone = coarse.max(axis=1, initial=0) + 1, [surprise[np.bincount(column)].sum() for column in coarse]
    association = np.zeros((n_columns, n_columns))
    pairs = np.transpose(np.triu_indices(n_columns, 1))
    for a, b in pairs[(np.diff(pairs)[:, 0] <= NEARBY) | np.isin(pairs, list(given)).any(axis=1)]:
        joint = np.bincount(coarse[a] * sizes[b] + coarse[b])
        chance = max(np.count_nonzero(joint) - sizes[a] - sizes[b] + 1, 0) / 2 / n_rows
        association[a, b] = association[b, a] = alone[a] + alone[b] - surprise[joint].sum() - chance
    return association
