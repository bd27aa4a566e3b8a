"""Choose among generators on the validation people: the least detectable of those that do not memorise."""

from collections.abc import Mapping
from dataclasses import dataclass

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


def choose(scores: Mapping[str, Score]) -> Contest:
    """Ties go to the candidate that comes first."""
    if len(scores) == 1:
        (winner,) = scores
        return Contest(winner, f"{winner} was the only candidate.", scores)
    if not (honest := [name for name in scores if not scores[name].memorises]):
        winner = min(scores, key=lambda name: scores[name].memorised or 0)
        return Contest(winner, f"Every candidate showed signs of memorising, and {winner} showed the fewest.", scores)

    # An AUC under a half is no better than a half.
    aucs = {name: max(auc, 0.5) for name in honest if (auc := scores[name].detection) is not None}
    winner, *others = sorted(aucs, key=aucs.__getitem__) or honest[:1]
    if len(honest) == 1:
        reason = f"{winner} was the only candidate that did not memorise."
    elif not others:
        reason = f"There were too few validation people to compare the candidates, and {winner} comes first."
    else:
        rival = others[0]
        noise = Z * np.hypot(scores[winner].detection_error, scores[rival].detection_error)
        reason = (
            f"{winner} was the hardest to tell from real rows among the candidates that did not memorise: "
            f"AUC {aucs[winner]:.2f} against {aucs[rival]:.2f} for {rival}"
            + (", a gap within noise." if aucs[rival] - aucs[winner] < noise else ".")
        )
    return Contest(winner, reason, scores)
