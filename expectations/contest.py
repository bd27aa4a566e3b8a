"""Choose among generators on the validation people: the least detectable of those that do not memorise."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rowloom.expectations.fidelity.detection import detection
from rowloom.expectations.privacy.checks import nearest_share
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.expectations.space import embed
from rowloom.tables.codec import TableCodec

ROWS = 25_000
"""More synthetic rows than this do not sharpen a score."""
Z = 1.645
"""A candidate counts as memorising when it is above the gate's limit with 95% confidence."""


@dataclass(frozen=True)
class Score:
    """An AUC and a nearest share with their standard errors. Both are None where there was nothing to compare."""

    detection: float | None = None
    detection_error: float = 0.0
    memorised: float | None = None
    memorised_error: float = 0.0

    @property
    def memorises(self) -> bool:
        return (self.memorised or 0) - Z * self.memorised_error > nearest_share.LIMIT

    def is_worse_than(self, other: "Score") -> bool:
        """Whether it is easier to detect, beyond noise. An AUC under a half is no better than a half."""
        if self.detection is None or other.detection is None:
            return False
        gap = max(self.detection, 0.5) - max(other.detection, 0.5)
        return bool(gap > Z * np.hypot(self.detection_error, other.detection_error))


@dataclass(frozen=True)
class Contest:
    """`reason` holds no privacy score, so analysts may read it."""

    winner: str
    reason: str
    scores: Mapping[str, Score]


def score(
    codec: TableCodec,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    fresh: pd.DataFrame | None = None,
    seed: int = 0,
) -> Score:
    """Rows are compared after protection, which costs every candidate the same.

    `fresh` is another sample from the candidate, on which detection is judged.
    """
    evidence = Evidence(codec, training, validation, synthetic, str(seed).encode())
    if not evidence.comparable:
        return Score()
    real, made = evidence.points
    again = None if fresh is None else embed(codec, evidence.protected[0], codec.encode(fresh))[1]
    detected = detection(real[: len(training)], real[len(training) :], made, np.random.default_rng(seed), fresh=again)
    memorised = nearest_share.measure(evidence, ROWS)
    if detected is None:
        return Score(memorised=memorised.excess, memorised_error=memorised.error)
    return Score(detected.excess, detected.error, memorised.excess, memorised.error)


def overall(scores: Iterable[Score]) -> Score:
    """Of related tables: their mean detection, and their worst memorising."""
    if not (compared := [each for each in scores if each.memorised is not None]):
        return Score()
    worst = max(compared, key=lambda each: (each.memorises, each.memorised or 0))
    if not (detected := [each for each in compared if each.detection is not None]):
        return worst
    error = float(np.linalg.norm([each.detection_error for each in detected])) / len(detected)
    return replace(worst, detection=float(np.mean([each.detection or 0 for each in detected])), detection_error=error)


def choose(scores: Mapping[str, Score], holder: str | None = None) -> Contest:
    """Ties go to the candidate that comes first. The champion's generator, `holder`, must be beaten beyond noise."""
    if len(scores) == 1:
        (winner,) = scores
        return Contest(winner, f"{winner} was the only candidate.", scores)
    if not (honest := [name for name in scores if not scores[name].memorises]):
        winner = min(scores, key=lambda name: scores[name].memorised or 0)
        return Contest(winner, f"Every candidate showed signs of memorising, and {winner} showed the fewest.", scores)

    if holder in honest and not any(scores[holder].is_worse_than(scores[name]) for name in honest):
        return Contest(holder, f"{holder} made the champion, and no other candidate was better beyond noise.", scores)
    aucs = {name: max(auc, 0.5) for name in honest if (auc := scores[name].detection) is not None}
    winner, *others = sorted(aucs, key=aucs.__getitem__) or honest[:1]
    if len(honest) == 1:
        reason = f"{winner} was the only candidate that did not memorise."
    elif not others:
        reason = f"There were too few validation people to compare the candidates, and {winner} comes first."
    else:
        rival = others[0]
        reason = (
            f"{winner} was the hardest to tell from real rows among the candidates that did not memorise: "
            f"AUC {aucs[winner]:.2f} against {aucs[rival]:.2f} for {rival}"
            + ("." if scores[rival].is_worse_than(scores[winner]) else ", a gap within noise.")
        )
    return Contest(winner, reason, scores)
