"""Run every check on one table and reach a verdict."""

import math
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from rowloom.errors import InputError, RowloomError
from rowloom.expectations.privacy.bounds import Forbidden, Ratio
from rowloom.expectations.privacy.check import Check, Test
from rowloom.expectations.privacy.checks import CHECKS, exact
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.privacy.size import MIN_CONTROL, MIN_PEOPLE, too_small
from rowloom.expectations.privacy.verdict import Outcome, Result, Verdict
from rowloom.tables.codec import TableCodec
from rowloom.tables.schema import Name, TableSchema

MAX_ALPHA = 1e-5
FALSE_REFUSALS_A_YEAR = 0.9
NAMED_COLUMNS = 5
TIMEOUT = 3600.0

Findings = Mapping[str, list[Test] | str]
"""By the name of each check, its tests or why there are none."""

TOO_SMALL = Result(
    "size",
    "Too few people to verify",
    Outcome.REFUSED,
    detail=f"under {MIN_PEOPLE} people or {MIN_CONTROL} control people",
    remedy="Accept the table by name to publish it unverified, mark it public, or exclude it.",
)
UNFINISHED = "Nothing is published unchecked. Mend the cause, or report it as a bug."


@dataclass(frozen=True)
class Related:
    """What other tables add to one's gate: who a person is, the columns that follow from them, and more checks."""

    person: str
    derived: Collection[Name]
    checks: Sequence[Check]


def who(schema: TableSchema) -> str:
    if len(schema.person) > 2:
        return f"A person is one combination of {', '.join(map(repr, schema.person))}"
    return f"A person is one {' and '.join(map(repr, schema.person))}" if schema.person else "A row is a person"


def gate(
    codec: TableCodec,
    training: pd.DataFrame,
    control: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    secret: bytes,
    accepted: bool = False,
    validation_people: int = 0,
    tables: int = 1,
    timeout: float = TIMEOUT,
    related: Related | None = None,
    elsewhere: Sequence[Findings] = (),
) -> Verdict:
    """Attack `synthetic`, which was learnt from `training`, with `control` as the measure of chance.

    A check that crashes, gives NaN or is still running after `timeout` seconds in all withholds the table.
    `validation_people` count towards the table's size only. `tables` is the number gated in the run, which sets α.
    Where `synthetic` is the first partition of the output, `elsewhere` has what `search` found in each of the others.
    """
    schema = codec.schema
    if missing := [column.name for column in codec.learnt if column.name not in synthetic]:
        raise InputError(f"Table {schema.name!r}: the synthetic rows lack the column {missing[0]!r}.")
    evidence = Evidence(codec, training, control, synthetic, secret, related.derived if related else ())
    deadline = time.monotonic() + timeout
    attempts = {check: _attempt(check, evidence, deadline) for check in (*CHECKS, *(related.checks if related else ()))}
    for check in (check for check in CHECKS if check.hashes and elsewhere):
        attempts[check] = _throughout([attempts[check], *(findings[check.name] for findings in elsewhere)])
    finished = {check: tests for check, tests in attempts.items() if not isinstance(tests, str)}
    n_tests = sum(sum(_weights(tests)) for tests in finished.values())
    alpha = min(MAX_ALPHA, FALSE_REFUSALS_A_YEAR / (365 * tables * max(n_tests, 1)))
    results = [judge(check, tests, alpha) for check, tests in attempts.items()]

    people = len(evidence.trained) + validation_people
    small = too_small(people, int((~evidence.trained).sum()))
    copies = (test.statistic for test in finished.get(exact.CHECK, ()))
    return Verdict(
        table=schema.name,
        person=related.person if related else who(schema),
        people=people,
        unverified=small,
        unnoticed=next((test.unnoticed(alpha) for test in copies if isinstance(test, Ratio)), 0),
        results=(TOO_SMALL, *results) if small and not accepted else tuple(results),
    )


def search(evidence: Evidence) -> Findings:
    """The checks that hash rows, on one partition of the output."""
    deadline = time.monotonic() + TIMEOUT
    return {check.name: _attempt(check, evidence, deadline) for check in CHECKS if check.hashes}


def _throughout(attempts: Sequence[list[Test] | str]) -> list[Test] | str:
    """The first partition's own tests stay, since in enough rows chance alone hits everybody."""
    if trouble := [tests for tests in attempts if isinstance(tests, str)]:
        return trouble[0]
    first, *others = (tests for tests in attempts if not isinstance(tests, str))
    found = [test for tests in others for test in tests if test.statistic == Forbidden(True)]
    return [*first, *found, *_united([first, *others])]


def _united(partitions: Iterable[list[Test]]) -> list[Test]:
    """Each ratio test over all partitions. One is known by its column, and by its place among that column's."""
    united: dict[tuple[Name | None, int], tuple[Test, Ratio]] = {}
    for tests in partitions:
        places = Counter[Name | None]()
        for test in tests:
            if isinstance(ratio := test.statistic, Ratio):
                places[test.column] += 1
                key = test.column, places[test.column]
                united[key] = test, united[key][1] | ratio if key in united else ratio
    return [replace(test, statistic=ratio) for test, ratio in united.values()]


def _attempt(check: Check, evidence: Evidence, deadline: float) -> list[Test] | str:
    """The check's tests, or why there are none. Other libraries' errors may quote cells, so only their type is kept."""
    ending: list[list[Test] | str] = ["ran out of time"]

    def run() -> None:
        try:
            ending[0] = list(check.run(evidence))
        except Exception as error:  # noqa: BLE001 (any crash withholds the table)
            ending[0] = str(error) if isinstance(error, RowloomError) else f"crashed with {type(error).__name__}"

    if (left := deadline - time.monotonic()) > 0:
        # A thread cannot be stopped, but as a daemon it holds up neither the verdict nor the end of the process.
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(left)
    return ending[0]


def judge(check: Check, tests: Sequence[Test] | str, alpha: float) -> Result:
    if isinstance(tests, str):
        return Result(check.name, check.catches, Outcome.WITHHELD, detail=tests, remedy=UNFINISHED)
    if not tests:
        return Result(check.name, check.catches, Outcome.NOT_APPLICABLE)
    levels = [alpha * weight for weight in _weights(tests)]
    margins = [test.statistic.margin(level) for test, level in zip(tests, levels, strict=True)]
    if any(map(math.isnan, margins)):
        return judge(check, "gave no number", alpha)
    worst = margins.index(max(margins))
    figures = tests[worst].statistic.figures(levels[worst])
    if failed := [test for test, margin in zip(tests, margins, strict=True) if margin > 0]:
        return Result(check.name, check.catches, Outcome.REFUSED, figures, _detail(failed), check.remedy)
    return Result(check.name, check.catches, Outcome.PASSED, figures)


def _weights(tests: Sequence[Test]) -> list[float]:
    """Each test's part of α. Those that are repeated for each column share one between them."""
    repeats = sum(test.column is not None for test in tests)
    return [1 if test.column is None else 1 / repeats for test in tests]


def _detail(failed: Sequence[Test]) -> str:
    parts = [test.detail if test.column is None else f"{test.detail} {test.column!r}" for test in failed]
    parts = list(dict.fromkeys(filter(None, parts)))
    return ", ".join(parts[:NAMED_COLUMNS]) + " and more" * (len(parts) > NAMED_COLUMNS)
