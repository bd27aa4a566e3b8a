"""Choose among generators on the validation people: the least detectable of those that do not memorise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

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
TRIAL_MARGIN = 0.02
"""A smaller gap in AUC puts no candidate out after its trial, however many people confirm it."""


@dataclass(frozen=True)
class Score:
    """An AUC and a nearest share with their standard errors. Each is None where it was not measured."""

    detection: float | None = None
    detection_error: float = 0.0
    memorised: float | None = None
    memorised_error: float = 0.0

    @property
    def memorises(self) -> bool:
        return (self.memorised or 0) - Z * self.memorised_error > nearest_share.LIMIT

    def is_worse_than(self, other: "Score", margin: float = 0) -> bool:
        """Whether it is easier to detect, beyond noise. An AUC under a half is no better than a half."""
        if self.detection is None or other.detection is None:
            return False
        gap = max(self.detection, 0.5) - max(other.detection, 0.5)
        return bool(gap > max(margin, Z * np.hypot(self.detection_error, other.detection_error)))


@dataclass(frozen=True)
class Contest:
    """`reason` holds no privacy score, so analysts may read it.

    `scores` are those of the full fits, and `trials` those of the quick ones before them, if there were any.
    """

    winner: str
    reason: str
    scores: Mapping[str, Score]
    trials: Mapping[str, Score] = field(default_factory=dict)

    @property
    def candidates(self) -> list[str]:
        return list({**self.trials, **self.scores})

    def after(self, trials: Mapping[str, Score]) -> "Contest":
        """With the trials that led to it, and a reason that names whom they put out."""
        if not (out := [name for name in trials if name not in self.scores]):
            return replace(self, trials=trials)
        aucs = ", ".join(f"{score.detection:.2f} for {name}" for name, score in trials.items())
        why = f"{' and '.join(out)} fell clearly behind in a quick trial (AUC {aucs}), and got no full fit."
        return replace(self, trials=trials, reason=f"{why} {self.reason}" if len(self.scores) > 1 else why)


def score(
    codec: TableCodec,
    training: pd.DataFrame,
    validation: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    fresh: pd.DataFrame | None = None,
    seed: int = 0,
    is_trial: bool = False,
) -> Score:
    """Rows are compared after protection, which costs every candidate the same.

    `fresh` is another sample from the candidate, on which detection is judged. A trial is judged on that alone.
    """
    evidence = Evidence(codec, training, validation, synthetic, str(seed).encode())
    if not evidence.comparable:
        return Score()
    real, made = evidence.points
    again = None if fresh is None else embed(codec, evidence.protected[0], codec.encode(fresh))[1]
    detected = detection(real[: len(training)], real[len(training) :], made, np.random.default_rng(seed), fresh=again)
    found = Score(detected.excess, detected.error) if detected else Score()
    if is_trial:
        return found
    memorised = nearest_share.measure(evidence, ROWS)
    return replace(found, memorised=memorised.excess, memorised_error=memorised.error)


def overall(scores: Sequence[Score]) -> Score:
    """Of related tables: their mean detection, and their worst memorising."""
    compared = [each for each in scores if each.memorised is not None]
    worst = max(compared, key=lambda each: (each.memorises, each.memorised or 0), default=Score())
    if not (detected := [each for each in scores if each.detection is not None]):
        return worst
    error = float(np.linalg.norm([each.detection_error for each in detected])) / len(detected)
    return replace(worst, detection=float(np.mean([each.detection or 0 for each in detected])), detection_error=error)


def behind(trials: Mapping[str, Score]) -> list[str]:
    """The candidates whose trials were clearly worse than another's."""
    return [name for name, own in trials.items() if any(own.is_worse_than(s, TRIAL_MARGIN) for s in trials.values())]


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
