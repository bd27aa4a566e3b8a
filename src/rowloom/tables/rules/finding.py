"""The rules that a table always obeys, and could not obey by chance.

Candidates come from a sample with one row for each person, and are then held against every row. A candidate counts
only if shuffling any one of its columns among the sampled people would break it for `EVIDENCE` of them.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, combinations, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from rowloom.tables.arrays import Floats, Ints
from rowloom.tables.cells import comparable
from rowloom.tables.crowds import headcount
from rowloom.tables.labels import LabelCodec
from rowloom.tables.rules import clock, screens
from rowloom.tables.rules.calendars import SPELT, Calendar, find_zone
from rowloom.tables.rules.combinations import Combination
from rowloom.tables.rules.comparisons import Check, bind, schedule
from rowloom.tables.rules.encoded import Encoded
from rowloom.tables.rules.language import Comparison, Expression, Fixed, NullTogether, Operation, Parts, Ref, Rule
from rowloom.tables.rules.ordering import reachable
from rowloom.tables.scales import DAY
from rowloom.tables.schema import CROWD, NEARBY

PEOPLE = 2000
EVIDENCE = 30
"""Chance gives so much about once in e^30 tries, and 500 columns offer e^19 candidates."""
MAX_RULES = 200
"""Of each kind."""
MAX_PAIRED = 16
"""Of the labels, so many of the finest are tried in pairs."""
MANY_VALUES = 20
"""A column with fewer is no rounded result, however near it lies to one."""
HUGE = 1e100
STRAYS = 0.01
KEPT_SHARE = 0.98
"""The share of rows whose combination must be common enough to publish."""


def find(frame: pd.DataFrame, source: Encoded, declared: Sequence[Rule]) -> list[Rule]:
    """The rules that `declared` does not already say. `source` is `frame` encoded."""
    shuffled = np.random.default_rng(0).permutation(len(frame))
    rows = shuffled[np.sort(np.unique(source.people[shuffled], return_index=True)[1])[:PEOPLE]]
    if len(rows) < EVIDENCE:
        return []
    sample, checks = source.take(rows), bind(declared, source)
    combined = [{source.places[ref.column] for ref in rule.refs} for rule in declared if isinstance(rule, Fixed)]
    calendars = [[source.places[ref.column] for ref in rule.refs] for rule in declared if isinstance(rule, Parts)]
    n_checks, n_calendars = len(checks), len(calendars)
    calendars += _calendars(source, sample, {place for _, *parts in calendars for place in parts})
    parts = {place for _, *places in calendars for place in places}
    settled = parts.union(*combined)
    numbers = [
        place
        for place, codec in source.numbers.items()
        if codec.low < codec.high and not codec.scale.origin and not codec.scale.has_infinity
        if np.nanmax(np.abs(source.columns[place])) < HUGE
    ]
    checks += islice(_identities(source, sample, numbers, checks, settled, calendars), MAX_RULES)
    steps = schedule(checks, settled, source.numbers)
    free = sorted(set(range(source.n_learnt)) - {place for _, place in steps} - parts)
    fixed = list(islice(_combinations(frame.iloc[rows], replace(source, crowd=CROWD), free, combined), MAX_RULES))
    tied = [*combined, *fixed, *map(set, calendars)]
    inputs: dict[int, set[int]] = {}
    for check, place in steps:
        inputs[place] = set(check.places).union(*(inputs.get(other, ()) for other in check.places))
        tied += [{place, other} for other in inputs[place]]
    return [
        *(Parts(_refs(source, places)) for places in calendars[n_calendars:]),
        *(check.stated for check in checks[n_checks:]),
        *islice(_orderings(source, sample, numbers, checks, tied), MAX_RULES),
        *(Fixed(_refs(source, sorted(places))) for places in fixed),
        *islice(_null_groups(frame, source, declared), MAX_RULES),
    ]


def _refs(source: Encoded, places: Collection[int]) -> tuple[Ref, ...]:
    return tuple(Ref(source.codecs[place].name) for place in places)


def _null_groups(frame: pd.DataFrame, source: Encoded, declared: Sequence[Rule]) -> Iterator[NullTogether]:
    groups: dict[bytes, list[Ref]] = {}
    for name in (name for name in frame.columns if name in source.places):
        is_null = frame[name].isna().to_numpy()
        n_fewer = min(headcount(source.people[is_null]), headcount(source.people[~is_null]))
        # Few nulls among many rows are unlikelier to coincide than a shuffle's count of breaks would say.
        if n_fewer >= CROWD and n_fewer * np.log(headcount(source.people) / n_fewer) >= EVIDENCE:
            groups.setdefault(np.packbits(is_null).tobytes(), []).append(Ref(name))
    said = [set(rule.refs) for rule in declared if isinstance(rule, NullTogether)]
    return (NullTogether(tuple(refs)) for refs in groups.values() if refs[1:] and not any(set(refs) <= s for s in said))


def _calendars(source: Encoded, sample: Encoded, declared: Collection[int]) -> Iterator[list[int]]:
    """Each is a date followed by its parts. The finest dates come first, since a day may be a part of a timestamp."""
    free = set(range(source.n_learnt)) - set(declared)
    dates = {place: codec.scale.spacing for place, codec in source.numbers.items() if codec.scale.is_moment}
    codes = np.array([pd.factorize(x, use_na_sentinel=False)[0] for x in sample.columns] if dates else [])
    for place in (place for place in sorted(dates, key=dates.__getitem__) if place in free):
        others = sorted(free - {place} - (dates.keys() if dates[place] >= DAY else set()))
        others = [other for other in others if abs(other - place) <= NEARBY]
        rows = np.flatnonzero(~np.isnan(sample.columns[place]))
        if len(rows) < EVIDENCE or not others:
            continue
        x, glance = sample.columns[place, rows], sample.columns[:, rows[:EVIDENCE]][others]
        local, is_part = x + clock.offsets(find_zone(place, others, source), x), np.zeros(len(others), bool)
        spelt = codes[[place, *others]].take(rows, axis=1)
        for name in clock.PARTS:
            values = clock.part(name, local)
            for i in np.flatnonzero(~(np.abs(glance - values[:EVIDENCE]) > 0).any(axis=1)):
                is_telling = (sample.columns[others[i], rows] == values) & (values != np.roll(values, 1))
                is_part[i] |= is_telling.sum() >= EVIDENCE
            if name in SPELT:
                spelt[0] = pd.factorize(values)[0]
                strays, _, new = screens.pairings(spelt, 0, len(spelt))[:, 1:]
                is_part |= (strays == 0) & (new >= EVIDENCE)
        if parts := _obeyed(place, np.compress(is_part, others).tolist(), source):
            free -= set(parts)
            yield [place, *parts]


def _obeyed(date: int, parts: list[int], source: Encoded) -> list[int]:
    """Those that hold in every row. One that does not may have told the zone, so the rest are then tried again."""
    if not parts:
        return []
    calendar = Calendar.fit(date, parts, source)
    shares, faults = calendar.shares(source.probe), calendar.faults(source.columns).any(axis=1)
    kept = [part for part in np.compress(~faults, calendar.places).tolist() if shares[part] >= KEPT_SHARE]
    return kept if kept == parts else _obeyed(date, kept, source)


def _identities(
    source: Encoded,
    sample: Encoded,
    numbers: Sequence[int],
    known: Sequence[Check],
    settled: Collection[int],
    calendars: Sequence[list[int]],
) -> Iterator[Check]:
    """Each has a column of its own to be solved for, so none follows from the others."""
    accepted, scales = list(known), [source.numbers[place].scale for place in numbers]
    units = np.array([DAY if scale.is_time else 1 for scale in scales])
    columns = sample.columns[numbers] / units[:, None]
    n_values = np.array([len(np.unique(column)) for column in columns])
    slacks = np.array([scale.spacing / 2 for scale in scales]) / units * (n_values >= MANY_VALUES)
    refs, n_solved = _refs(source, numbers), len(schedule(accepted, settled, source.numbers))
    for forms in chain(_triples(columns, slacks, refs), _sums(columns, slacks, n_values, refs)):
        check = next((c for form in forms if not (c := Check.bind(form, sample)).broken(sample.columns).any()), None)
        if not check or (check.slack and n_values[numbers.index(check.places[0])] < MANY_VALUES):
            continue
        # A date is nearly a weighted sum of its own parts.
        if any(date in check.places and set(parts) & set(check.places) for date, *parts in calendars):
            continue
        if _has_evidence(check, sample) and len(schedule([*accepted, check], settled, source.numbers)) > n_solved:
            check = Check.bind(check.stated, source)
            if not check.broken(source.columns).any():
                accepted.append(check)
                n_solved += 1
                yield check


def _triples(columns: Floats, slacks: Floats, refs: Sequence[Ref]) -> Iterator[list[Comparison]]:
    for operation, symbol in enumerate(screens.OPERATIONS if len(refs) > 2 else ()):
        for c, a, b in screens.triples(np.ascontiguousarray(columns.T), slacks * (symbol != "+"), operation, NEARBY):
            yield [Comparison(refs[c], "==", Operation(symbol, refs[a], refs[b]))]


def _sums(columns: Floats, slacks: Floats, n_values: Ints, refs: Sequence[Ref]) -> Iterator[list[Comparison]]:
    """For each weighted sum that is constant, the ways to write it with round weights, the plainest first."""
    for terms, weights, variation in screens.sums(columns):
        size = np.abs(weights) @ np.nanmax(np.abs(columns[terms]), axis=1)
        if variation > 2.5 * (np.abs(weights) * slacks[terms]).max() + 1e-6 * size:
            continue
        forms: dict[Comparison, None] = {}
        for digits in range(1, 8):
            for i in np.lexsort((-terms, -n_values[terms]))[:3]:
                others, exact = np.delete(terms, i), -np.delete(weights, i) / weights[i]
                factors = np.array([float(f"{factor:.{digits}g}") for factor in exact])
                if np.allclose(factors, exact, rtol=0.01):
                    rest = columns[terms[i]] - factors @ columns[others]
                    middle = (np.nanmin(rest) + np.nanmax(rest)) / 2
                    for constant in (0.0, *(round(float(middle), places) for places in (0, 2, 6))):
                        total = _weighted_sum([refs[j] for j in others.tolist()], factors.tolist(), constant)
                        forms[Comparison(refs[terms[i]], "==", total)] = None
        yield list(forms)


def _weighted_sum(refs: Sequence[Ref], factors: Sequence[float], constant: float) -> Expression:
    terms: list[tuple[bool, Expression]] = [
        (factor < 0, ref if abs(factor) == 1 else Operation("*", abs(factor), ref))
        for ref, factor in zip(refs, factors, strict=True)
    ]
    terms += [(constant < 0, abs(constant))] * bool(constant or min(terms, key=lambda term: term[0])[0])
    terms.sort(key=lambda term: term[0])
    first = Operation("-", 0.0, terms[0][1]) if terms[0][0] else terms[0][1]
    return reduce(lambda total, term: Operation("+-"[term[0]], total, term[1]), terms[1:], first)


def _has_evidence(check: Check, sample: Encoded) -> bool:
    for place in check.places:
        column = sample.columns[place].copy()
        sample.columns[place] = np.roll(column, 1)
        n_broken = check.broken(sample.columns).sum()
        sample.columns[place] = column
        if n_broken < EVIDENCE:
            return False
    return True


def _orderings(
    source: Encoded, sample: Encoded, numbers: Sequence[int], known: Sequence[Check], tied: Sequence[set[int]]
) -> Iterator[Comparison]:
    """Orderings that no chain of others implies, between columns of one sort that no other rule has `tied`."""
    places = sorted({*numbers, *(place for check in known if check.is_ordering for place in check.places)})
    columns, scales = sample.columns[places], [source.numbers[place].scale for place in places]
    sorts = np.array([scale.is_time + scale.is_moment + 2 * pa.types.is_time(scale.type) for scale in scales])
    shifted, candidates = np.roll(columns, 1, axis=1), []
    for i, x in enumerate(columns):
        above = np.flatnonzero((sorts == sorts[i]) & ~(x[:50] > columns[:, :50]).any(axis=1))
        above = above[~(x > columns[above]).any(axis=1) & (x < columns[above]).any(axis=1)]
        evidence = ((x > shifted[above]) & ~np.isnan(columns[above])).sum(axis=1)
        candidates += [(n, i, j) for n, j in zip(evidence, above, strict=True) if n >= EVIDENCE]
    said, obeyed = np.zeros((2, len(places), len(places)), bool)
    for check in (check for check in known if check.is_ordering):
        said[tuple(map(places.index, check.places))] = True
    reaches = reachable(said)
    for _, i, j in sorted(candidates, reverse=True)[: 10 * MAX_RULES]:
        is_new = not reaches[j, i] and not any({places[i], places[j]} <= group for group in tied)
        if is_new and not (source.columns[places[i]] > source.columns[places[j]]).any():
            obeyed[i, j] = True
            reaches[np.ix_([i, *np.flatnonzero(reaches[:, i])], [j, *np.flatnonzero(reaches[j])])] = True
    implied = (reaches.astype(np.float32) @ reaches.astype(np.float32) > 0) | said
    for i, j in np.argwhere(obeyed & ~implied):
        low, high = _refs(source, [places[i], places[j]])
        yield Comparison(low, "<=" if (source.columns[places[i]] == source.columns[places[j]]).any() else "<", high)


def _combinations(
    sample: pd.DataFrame, source: Encoded, free: Sequence[int], declared: Sequence[set[int]]
) -> Iterator[set[int]]:
    """A column with those that it decides, such as a postcode's town; two labels with what only both decide, such as
    a route's length; and then pairs of labels that often never meet.

    None joins two columns that others already link, so the combinations form no circle.
    """
    labels = (comparable(sample[source.codecs[p].name]) for p in free)
    codes = np.array([pd.factorize(column, use_na_sentinel=False)[0] for column in labels], np.int64)
    group = np.arange(len(source.codecs))

    def link(places: Collection[int]) -> None:
        group[np.isin(group, group[list(places)])] = min(places)

    for places in declared:
        link(places)
    is_label, pairs = np.array([isinstance(source.codecs[place], LabelCodec) for place in free]), []
    sizes, is_open = np.array([column.max() for column in codes]), {}
    finest_first = np.argsort(-sizes, kind="stable").tolist()
    for x in finest_first:
        strays, lone, new = screens.pairings(codes, x, NEARBY)
        is_open[x] = (strays >= EVIDENCE) | (sizes > sizes[x])
        decided = np.flatnonzero((new >= EVIDENCE) & (strays <= STRAYS * new))
        is_sparse = is_label & is_label[x] & (lone == 0) & (new >= max(EVIDENCE, len(sample) // 20))
        pairs += [(new[y], {free[x], free[y]}) for y in np.flatnonzero(is_sparse).tolist()]
        places = {free[x], *(free[y] for y in decided.tolist())}
        if len(set(group[list(places)])) > 1 and Combination.fit(places, source).share >= KEPT_SHARE:
            link(places)
            yield places
    for a, b in combinations([x for x in finest_first if is_label[x]][:MAX_PAIRED], 2):
        both = pd.factorize(codes[a] * len(sample) + codes[b])[0]
        strays, _, new = screens.pairings(np.vstack([codes, both]), len(codes), len(codes))[:, :-1]
        decided = np.flatnonzero((new >= EVIDENCE) & (strays <= STRAYS * new) & is_open[a] & is_open[b])
        places = {free[y] for y in decided.tolist() if group[free[y]] not in (group[free[a]], group[free[b]])}
        if places and Combination.fit(places := {free[a], free[b], *places}, source).share >= KEPT_SHARE:
            link(places)
            yield places
    for _, places in sorted(pairs, key=lambda pair: -pair[0])[: 10 * MAX_RULES]:
        if len(set(group[list(places)])) > 1 and Combination.fit(places, source).share == 1:
            link(places)
            yield places
