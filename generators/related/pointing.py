"""Gives rows their parents along one link, and mends the choices that would break a key or a rule."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from rowloom.generators.related.links import AGAIN, ANY, ECHO, Choice, Link, Match, Nearest, assign
from rowloom.generators.related.siblings import Siblings
from rowloom.tables.arrays import Ints
from rowloom.tables.cells import mix
from rowloom.tables.related.database import Database
from rowloom.tables.related.keys import NULL, hashes
from rowloom.tables.related.moments import seconds
from rowloom.tables.schema import Name

SWAPS = 12
REDRAWS = 24


def point(
    made: Database, link: Link, kinds: pd.Series | None, siblings: Siblings, time: Name | None, rng: np.random.Generator
) -> Ints:
    """Each row's parent, or NULL where it drew a null or no parent suits it. A null kind stands for any."""
    edge, method, n_rows = link.edge, link.method, len(made.frames[link.edge.child])
    if isinstance(method, Nearest):
        return method.draw(made, edge)
    codes = np.zeros(n_rows, np.int64) if kinds is None else kinds.to_numpy(np.int64, na_value=ANY)
    echoes = made.reach(edge.child, link.echo)
    # A habit needs something to repeat.
    codes[((codes == ECHO) & (echoes < 0)) | ((codes == AGAIN) & (siblings.positions == 0))] = ANY
    codes[codes == ANY] = rng.choice(codes[codes >= 0] if (codes >= 0).any() else [0], (codes == ANY).sum())
    targets = np.where(codes == ECHO, echoes, method.draw(made, edge, codes, rng))
    targets = targets[np.maximum.accumulate(np.arange(n_rows) * (codes != AGAIN))]
    n_parents = len(made.frames[edge.parent])
    if isinstance(method, Choice):
        groups, weights = (
            (np.zeros(n_rows, np.int64), np.zeros(n_parents, np.int64)),
            np.bincount(targets + 1, minlength=n_parents + 1)[1:] + 1e-6,
        )
    else:
        groups, weights = method.scope.groups(made, edge), method.weights(made, edge)
    return settle(targets, faults_of(made, link, time), groups, weights, rng)


def faults_of(made: Database, link: Link, time: Name | None) -> Callable[[Ints], np.ndarray]:
    """Says which rows would break a unique key or one of the link's rules, if they had the given parents."""
    edge, frame = link.edge, made.frames[link.edge.child]
    rests = [
        [name for name in key if name not in edge.columns]
        for key in made.graph.uniques(edge.child)
        if set(edge.columns) <= set(key)
    ]
    others = [hashes(frame, rest) for rest in rests if set(rest) <= set(frame)]
    taken = [made.targets(other) for other in link.apart] + [np.arange(len(frame))] * (edge.child == edge.parent)
    floors = [np.append(seconds(made.frames[edge.parent][name]), np.nan) for name in link.floors]
    times = seconds(frame[time]) if floors else None

    def faults(targets: Ints) -> np.ndarray:
        found = [pd.Series(mix(rest, targets.view(np.uint64))).duplicated().to_numpy() for rest in others]
        found += [targets == other for other in taken] + [floor[targets] > times for floor in floors]
        return np.any([np.zeros(len(targets), bool), *found], axis=0) & (targets >= 0)

    return faults


def settle(
    targets: Ints,
    faults: Callable[[Ints], np.ndarray],
    groups: tuple[Ints, Ints],
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Ints:
    """Faulty rows first swap parents with others, which keeps each parent's number of links, and then draw anew."""
    own, theirs = groups
    for turn in range(SWAPS + REDRAWS):
        if not len(rows := np.flatnonzero(is_faulty := faults(targets))):
            return targets
        if turn >= SWAPS:
            chances = weights if turn < SWAPS + REDRAWS // 2 else np.ones(len(weights))
            targets[rows] = assign(own[rows], theirs, chances, np.arange(len(theirs)), rng.random(len(rows)))
            continue
        partners = rng.permutation(np.flatnonzero(~is_faulty & (targets >= 0)))[: len(rows)]
        pairs = np.array([rows[: len(partners)], partners])
        pairs = pairs[:, own[pairs[0]] == own[pairs[1]]]
        targets[pairs] = targets[pairs[::-1]]
        undone = pairs[:, faults(targets)[pairs].any(axis=0)]
        targets[undone] = targets[undone[::-1]]
    return np.where(faults(targets), NULL, targets)


def level_name(link: Link) -> str:
    """The column of a late link: 0 where it is null, else the row's depth in its tree, or 1 if there is no tree."""
    return f"level of {link.edge}"


def levels(real: Database, link: Link) -> tuple[Ints, bool]:
    """Each row's level, and whether the link forms a tree. A row that points to itself is a root."""
    targets = np.maximum(real.targets(link.edge), NULL)
    if link.edge.child != link.edge.parent:
        return (targets >= 0).astype(np.int64), False
    above = np.append(np.where(targets == np.arange(len(targets)), NULL, targets), NULL)
    depths = is_set = (above >= 0).astype(np.int64)
    for _ in range(len(above).bit_length()):
        depths, above = depths + depths[above], above[above]
    return (depths[:-1], True) if (above < 0).all() else (is_set[:-1], False)


def point_late(made: Database, link: Link, is_tree: bool, has_one_root: bool, rng: np.random.Generator) -> Ints:
    """In a tree each row points to the level above its own, so there is no cycle."""
    edge, method = link.edge, link.method
    assert isinstance(method, Match)
    level = made.frames[edge.child][level_name(link)].to_numpy(np.int64, copy=True)
    own, theirs = method.scope.groups(made, edge)
    if is_tree:
        level = np.unique(level, return_inverse=True)[1] + has_one_root
        level[np.argsort(level, kind="stable")[: int(has_one_root)]] = 0
        stride = level.max(initial=0) + 1
        own, theirs = np.where(own < 0, NULL, own * stride + level - 1), theirs * stride + level
    own, weights = np.where(level > 0, own, NULL), method.weights(made, edge)
    targets = assign(own, theirs, weights, rng.random(len(theirs)), rng.random(len(own)))
    targets = settle(targets, faults_of(made, link, None), (own, theirs), weights, rng)
    if link.is_nullable or not len(theirs):
        return targets
    spare = np.arange(len(own)) if edge.child == edge.parent else rng.integers(len(theirs), size=len(own))
    return np.where(targets < 0, spare, targets)
