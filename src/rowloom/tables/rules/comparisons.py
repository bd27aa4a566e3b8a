"""Comparisons among numbers and dates: which rows break one, and which column each identity is solved for."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from rowloom.errors import InputError
from rowloom.tables.arrays import Floats, Mask
from rowloom.tables.numbers import NumberCodec
from rowloom.tables.rules.encoded import Encoded, spread
from rowloom.tables.rules.language import Comparison, Expression, Operation, Ref, Rule, Sum, evaluate, isolate
from rowloom.tables.scales import DAY
from rowloom.tables.storage import stored

NOISE, NARROW_NOISE = 1e-13, 1e-6
"""The relative error of arithmetic in floats of 64 bits, and of fewer."""


@stored("rule-check")
@dataclass(frozen=True)
class Check:
    """`rule` is `stated` with places for names, and an identity in it has one column alone on the left if it can.

    `slack` is how far an identity may be off because that column is rounded.
    """

    stated: Comparison
    rule: Comparison
    noise: float
    slack: float = 0.0

    @classmethod
    def bind(cls, stated: Comparison, source: Encoded) -> Self:
        rule, numbers = stated.renamed(lambda ref: Ref(source.places[ref.column])), source.numbers
        codecs = [numbers[int(ref.column)] for ref in rule.refs]
        for codec in codecs:
            if codec.scale.origin or (rule.symbol == "==" and codec.scale.has_infinity):
                raise InputError(f"The rule '{stated}' cannot be kept: column {codec.name!r} holds numbers too large.")
        left, right = _matched(_timed(rule.left, numbers), _timed(rule.right, numbers))
        is_narrow = any(codec.scale.type in (pa.float16(), pa.float32()) and not codec.scale.step for codec in codecs)
        is_plain = not isinstance(left, Operation) and not isinstance(right, Operation)
        noise = NARROW_NOISE if is_narrow else 0 if is_plain else NOISE
        once = [ref for ref in rule.refs if rule.refs.count(ref) == 1]
        if rule.symbol != "==" or not once:
            return cls(stated, Comparison(left, rule.symbol, right), noise)
        target = max(once, key=lambda ref: (ref == rule.left, ref == rule.right, _fineness(numbers[int(ref.column)])))
        exact = cls(stated, Comparison(target, "==", isolate(target, left, right)), noise)
        rounded = replace(exact, slack=numbers[int(target.column)].scale.spacing / 2)
        if (exact.broken(source.columns) & ~rounded.broken(source.columns)).mean() > 0.01:
            return rounded
        # A small difference of large columns would drown in their errors, so then one of those is solved for.
        if (blur := exact._blur(source)) < 2:
            return exact
        others = (replace(exact, rule=Comparison(ref, "==", isolate(ref, left, right))) for ref in once)
        return next((other for other in others if other._blur(source) < min(blur / 2, 2)), exact)

    @cached_property
    def places(self) -> list[int]:
        """With repeats."""
        return [int(ref.column) for ref in self.rule.refs]

    @property
    def is_ordering(self) -> bool:
        return "<" in self.rule.symbol and isinstance(self.rule.left, Ref) and isinstance(self.rule.right, Ref)

    def broken(self, columns: Floats) -> Mask:
        """A row with a null among its columns, or a division by zero, breaks nothing."""
        left, right = _value(self.rule.left, columns), _value(self.rule.right, columns)
        excess, leeway = left - right, self.slack
        if self.noise:
            leeway += self.noise * (np.abs(right) + np.abs(columns[self.places]).sum(axis=0))
        match self.rule.symbol:
            case "==":
                return np.abs(excess) > leeway
            case "!=":
                return np.abs(excess) <= leeway
            case "<":
                return excess >= -leeway
        return excess > leeway

    def solve(self, place: int, columns: Floats) -> Floats:
        """What an identity makes of one of its columns, given the others. NaN where it says nothing."""
        return _value(isolate(Ref(place), self.rule.left, self.rule.right), columns)

    def _blur(self, source: Encoded) -> float:
        """How many times wider the left column would spread if solved from unrelated rows. Infinite if off its grid."""
        place, columns = self.places[0], source.probe
        mixed = {other: np.roll(columns[other], len(columns.T) * i // 7 + i) for i, other in enumerate(self.places)}
        with np.errstate(all="ignore"):
            solved = np.broadcast_to(evaluate(self.rule.right, lambda leaf: mixed[_place(leaf)]), len(columns.T))
        solved, scale = solved[np.isfinite(solved)], source.numbers[place].scale
        if (np.abs(scale.snap(solved) - solved) > 0.3 * scale.spacing).sum() > 0.01 * len(solved):
            return np.inf
        return spread(solved) / (spread(columns[place]) or np.inf)


def bind(rules: Iterable[Rule], source: Encoded) -> list[Check]:
    """The comparisons among `rules`, but for those on a column that protection leaves only nulls."""
    comparisons = (rule for rule in rules if isinstance(rule, Comparison))
    return [
        Check.bind(c, source) for c in comparisons if all(source.places[r.column] in source.numbers for r in c.refs)
    ]


def schedule(
    checks: Sequence[Check], settled: Collection[int], numbers: Mapping[int, NumberCodec]
) -> list[tuple[Check, int]]:
    """The identities in the order of solving, each with a column that is not `settled` and that no earlier one uses.

    One that has no such column is left out. It either follows from the others, or rows have to meet it by chance.
    """
    waiting = [check for check in checks if check.rule.symbol == "==" and not set(check.places) <= set(settled)]
    steps = []
    while waiting:
        uses = Counter(place for check in waiting for place in check.places)
        options = [
            (Ref(place) == check.rule.left, turn, _fineness(numbers[place]), place)
            for turn, check in enumerate(waiting)
            for place in check.places
            if uses[place] == 1 and place not in settled
        ]
        if options:
            _, turn, _, place = max(options)
            steps.append((waiting.pop(turn), place))
        else:
            waiting.pop()
    return steps[::-1]


def _place(leaf: Ref | Sum) -> int:
    assert isinstance(leaf, Ref)
    return int(leaf.column)


def _value(expression: Expression, columns: Floats) -> Floats:
    with np.errstate(all="ignore"):
        values = np.broadcast_to(evaluate(expression, lambda leaf: columns[_place(leaf)]), columns.shape[1])
    return np.where(np.isfinite(values), values, np.nan)


def _fineness(codec: NumberCodec) -> float:
    """How many values a column can take. The more, the likelier a solution is one of them."""
    return (codec.high - codec.low) / codec.scale.spacing if codec.scale.step else np.inf


def _timed(expression: Expression, numbers: Mapping[int, NumberCodec]) -> tuple[Expression, bool]:
    """The expression in encoded units, and whether it is a time."""
    if not isinstance(expression, Operation):
        return expression, isinstance(expression, Ref) and numbers[int(expression.column)].scale.is_time
    left, right = _timed(expression.left, numbers), _timed(expression.right, numbers)
    if expression.symbol in "+-":
        return Operation(expression.symbol, *_matched(left, right)), left[1] or right[1]
    return Operation(expression.symbol, left[0], right[0]), left[1] != right[1]


def _matched(left: tuple[Expression, bool], right: tuple[Expression, bool]) -> tuple[Expression, Expression]:
    """Times are encoded in seconds, and a plain number beside one counts days."""
    in_seconds = left[1] or right[1]
    first, second = (
        Operation("*", side, float(DAY)) if in_seconds and not is_time else side for side, is_time in (left, right)
    )
    return first, second
