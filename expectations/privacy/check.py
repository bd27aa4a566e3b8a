"""What a check is. To add one, write a module under `checks` that defines a `CHECK`, and list it there."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rowloom.expectations.privacy.bounds import Statistic
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.schema import Name

MEMORISED = (
    "The generator memorised people. Lower the effort or choose another generator, "
    "and if one person has several rows, name their column with `person` or --person."
)


@dataclass(frozen=True)
class Test:
    """`column` marks a test that is repeated for each column. `detail` tells the operator what a refusal means."""

    statistic: Statistic
    column: Name | None = None
    detail: str = ""


@dataclass(frozen=True)
class Check:
    """`run` yields no test where the table gives it nothing to attack.

    A check that `hashes` rows is cheap enough to run on every partition of a large output. Its tests are `Forbidden`
    or made by `Ratio.of`.
    """

    name: str
    catches: str
    run: Callable[[Evidence], Iterable[Test]]
    remedy: str = MEMORISED
    hashes: bool = False
