"""What the gate found, and what each reader may see of it.

Privacy scores help an attacker to rebuild outliers, so analysts see none, and operators see them rounded.
"""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from rowloom.expectations.privacy.size import FINE_PEOPLE, rounded


class Outcome(StrEnum):
    PASSED = "passed"
    REFUSED = "refused"
    WITHHELD = "withheld"
    NOT_APPLICABLE = "not applicable"


@dataclass(frozen=True)
class Figures:
    """A test refuses when `bound`, the lower confidence bound on `excess`, is above `limit`.

    `detectable` is the smallest leak that would have been refused: in people for a ratio, and otherwise in `unit`.
    """

    unit: str
    limit: float
    excess: float | None = None
    bound: float | None = None
    detectable: float | None = None


@dataclass(frozen=True)
class Result:
    """One check. Where it runs several tests, `figures` are those of the test that came closest to refusing."""

    check: str
    catches: str
    outcome: Outcome
    figures: Figures | None = None
    detail: str = ""
    remedy: str = ""


@dataclass(frozen=True)
class Verdict:
    """`person` says in words whom the gate protected. Up to `unnoticed` people could have been copied unseen."""

    table: str
    person: str
    people: int
    unverified: bool
    unnoticed: int
    results: tuple[Result, ...]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome in (Outcome.REFUSED, Outcome.WITHHELD)]

    @property
    def failed(self) -> tuple[str, ...]:
        return tuple(result.check for result in self.failures)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def status(self) -> Outcome:
        if any(result.outcome is Outcome.REFUSED for result in self.results):
            return Outcome.REFUSED
        return Outcome.PASSED if self.passed else Outcome.WITHHELD

    @property
    def label(self) -> str | None:
        if self.passed and self.unverified:
            return "accepted, unverified"
        return "coarse" if self.passed and self.people < FINE_PEOPLE else None

    @property
    def message(self) -> str:
        """For the operator. Checks that share a remedy are named together."""
        by_remedy: dict[str, list[str]] = {}
        for result in self.failures:
            by_remedy.setdefault(result.remedy, []).append(result.check + f" ({result.detail})" * bool(result.detail))
        lines = [f"  Failed: {', '.join(checks)}. {remedy}" for remedy, checks in by_remedy.items()]
        return "\n".join([f"Table {self.table!r}: {self._summary(f'{self.people:,}')}", *lines])

    def analyst_view(self) -> dict[str, Any]:
        checks = [
            {"check": r.check, "catches": r.catches, "unit": r.figures.unit, "limit": r.figures.limit}
            for r in self.results
            if r.figures
        ]
        return {
            "table": self.table,
            "status": str(self.status),
            "label": self.label,
            "summary": self._summary(f"about {rounded(self.people):,}"),
            "people": rounded(self.people),
            "checks": checks,
        }

    def operator_view(self) -> dict[str, Any]:
        checks = [
            {"check": r.check, "catches": r.catches, "outcome": str(r.outcome), "detail": r.detail, "remedy": r.remedy}
            | (asdict(r.figures) if r.figures else {})
            for r in self.results
        ]
        return self.analyst_view() | {"failed": list(self.failed), "unnoticed": self.unnoticed, "checks": checks}

    def metrics(self) -> dict[str, float]:
        figures = {f"gate.{r.check}": r.figures.excess for r in self.results if r.figures}
        return {"gate.passed": float(self.passed)} | {name: x for name, x in figures.items() if x is not None}

    def _summary(self, people: str) -> str:
        if self.status is Outcome.REFUSED:
            result = "The privacy gate refused it."
        elif self.status is Outcome.WITHHELD:
            result = "It is withheld, because a privacy check could not finish."
        elif self.unverified:
            result = "No check failed, but that proves little with so few people: accepted, unverified."
        elif self.label:
            result = (
                "It passed the privacy gate, but the pass is coarse: "
                f"about {self.unnoticed:,} people's rows could leak unnoticed, and more if they were altered."
            )
        else:
            result = "It passed the privacy gate."
        return f"{self.person}, which makes {people} people. {result}"
