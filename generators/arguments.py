"""What users hand to `fit`, `sample` and `impute`, checked, with a plain error for each mistake."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.conditions import Where
from rowloom.tables.arrays import Ints
from rowloom.tables.schema import Name

Shares = Mapping[Name, Mapping[Any, float]]


def whole_number(name: str, value: object, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def seed_of(seed: int | None) -> int:
    return int(np.random.default_rng().integers(2**63)) if seed is None else whole_number("seed", seed)


def check_frame(frame: object, caller: str) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{caller} takes a pandas DataFrame, not {type(frame).__name__}.")
    if not frame.columns.is_unique or not all(isinstance(name, str | int) for name in frame.columns.tolist()):
        raise InputError("Each column needs a name of its own, which is text or a whole number.")


def check_part(part: object, seed: int | None) -> None:
    match part:
        case (numbers.Integral() as number, numbers.Integral() as count) if int(number) in range(count):
            if int(count) > 1 and seed is None:
                raise InputError("The parts of a sample fit together only if they share a seed. Give one.")
        case _:
            raise InputError(f"part takes a number from 0 and a count above it, as (0, 4), not {part!r}.")


def conditions_in(where: object) -> Where:
    if where is not None and not isinstance(where, Mapping | pd.Series):
        raise InputError("where takes columns and what each must be, as {'plan': 'gold', 'age': (30, 40)}.")
    return {} if where is None else dict(where.items())


def shared_out(n_rows: int, where: Where, shares: Shares | None) -> tuple[list[Where], Ints]:
    """The conditions of each share of a sample, and its number of rows."""
    if shares is None or (isinstance(shares, Mapping) and not shares):
        return [where], np.array([n_rows])
    name, wanted = next(iter(shares.items())) if isinstance(shares, Mapping) and len(shares) == 1 else (None, None)
    if name is None or name in where or not isinstance(wanted, Mapping | pd.Series):
        raise InputError("shares takes one column that has no other condition, as {column: {label: share}}.")
    given = dict(wanted.items())
    weights = np.array([share if isinstance(share, numbers.Number) else np.nan for share in given.values()], np.float64)
    if not ((weights >= 0).all() and np.isclose(weights.sum(), 1, atol=0.011)):
        raise InputError(f"The shares of column {name!r} must be at least 0 and add up to 1.")
    totals = np.diff(np.rint(np.append(0, np.cumsum(weights)) / weights.sum() * n_rows)).astype(np.int64)
    return [{**where, name: label} for label in given], totals
