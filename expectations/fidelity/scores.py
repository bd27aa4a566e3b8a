"""Score one synthetic table against the real rows, as they were before protection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.expectations.arrays import Floats, some
from rowloom.expectations.fidelity.detection import detection
from rowloom.expectations.fidelity.judge import Judge, usual_target
from rowloom.expectations.fidelity.marginals import pair_errors, shape_errors
from rowloom.expectations.space import Points, embed
from rowloom.tables.arrays import Mask
from rowloom.tables.codec import TableCodec
from rowloom.tables.schema import Name

ROWS = 100_000
MODEL_ROWS = 20_000
"""The rows of each table that are compared, and that the utility models learn from."""
TELLING = 0.6
"""A detection above this may be the work of protection, so it is measured again on protected rows."""
PAIRED_COLUMNS = 100
"""Pairs grow with the square of the width, so a wider table is judged by the pairs of this many random columns."""


@dataclass(frozen=True)
class Fidelity:
    """A score that the tables cannot give is left out of `scores`. The arrays follow the codec's learnt columns.

    The gap of a pair that was not compared is NaN. `predicted` is the column that the second judge learnt to predict.
    """

    scores: dict[str, float]
    shape_errors: Floats
    association_gaps: Floats
    predicted: Name | None = None


def measure(
    codec: TableCodec,
    training: pd.DataFrame,
    holdout: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    full: bool = False,
    target: Name | None = None,
    judge: Judge | None = None,
    fresh: pd.DataFrame | None = None,
    seed: int = 0,
) -> Fidelity:
    """`holdout` holds real rows that the generator never saw. `full`, `target` and `judge` ask for costly scores.

    `fresh` is another sample from the generator, on which detection is judged.
    """
    names, rng = [column.name for column in codec.learnt], np.random.default_rng(seed)
    if target is not None and (target not in names or len(names) < 2):
        raise InputError(f"Table {codec.schema.name!r}: the target {target!r} must be one of several learnt columns.")
    if not names or synthetic.empty:
        return Fidelity({}, np.zeros(0), np.zeros((0, 0)))
    is_label = np.array([column.n_labels > 0 for column in codec.learnt])
    real, unseen, made = (codec.encode(f.iloc[some(len(f), ROWS, rng)]) for f in (training, holdout, synthetic))

    columns = shape_errors(real, made, is_label)
    paired = np.sort(some(len(names), PAIRED_COLUMNS, np.random.default_rng(seed)))
    gaps = np.full((len(names), len(names)), np.nan)
    pairs, gaps[np.ix_(paired, paired)] = pair_errors(real[:, paired], made[:, paired], is_label[paired])
    scores = {"shape": 100 * columns.mean()}
    if not np.isnan(pairs).all():
        squares = gaps[~np.eye(len(names), dtype=bool)] ** 2
        scores |= {
            "trend": 100 * np.nanmean(pairs),
            "correlation_distance": np.sqrt(np.nanmean(squares) * len(squares)),
        }
    points, made_points = embed(codec, np.vstack([real, unseen]), made)
    real_points, unseen_points = points[: len(real)], points[len(real) :]
    drawn = None if fresh is None else codec.encode(fresh)
    again = None if drawn is None else embed(codec, np.vstack([real, unseen]), drawn)[1]
    if detected := detection(real_points, unseen_points, made_points, rng, fresh=again):
        scores["detection"] = detected.excess
        if detected.excess > TELLING:
            scores |= _protected(codec, real, unseen, made, drawn, rng)

    if full and points.columns and len(unseen):
        scores |= _geometry((real, unseen, made), (real_points, unseen_points, made_points), is_label, rng)
    if target is not None:
        scores |= _utility(real[:MODEL_ROWS], unseen, made[:MODEL_ROWS], is_label, names.index(target), seed)
    predicted = None
    if judge and (detected := detection(real_points, unseen_points, made_points, rng, judge, again)):
        scores[f"{judge.name}_detection"] = detected.excess
    if judge and (place := usual_target(real, is_label) if target is None else names.index(target)) is not None:
        scores |= _judged_utility(judge, real, unseen, made, is_label, place)
        predicted = names[place]
    scores = {name: round(float(x), 3) for name, x in scores.items() if np.isfinite(x)}
    return Fidelity(scores, columns, gaps, predicted)


def _protected(
    codec: TableCodec, real: Floats, unseen: Floats, made: Floats, fresh: Floats | None, rng: np.random.Generator
) -> dict[str, float]:
    """Detection where the real rows too have lost their rare labels and extremes, if they had any."""
    known = np.vstack([real, unseen])
    if np.array_equal(known, known := codec.protect(known, rng), equal_nan=True):
        return {}
    points, made_points = embed(codec, known, codec.protect(made, rng))
    again = None if fresh is None else embed(codec, known, codec.protect(fresh, rng))[1]
    detected = detection(points[: len(real)], points[len(real) :], made_points, rng, fresh=again)
    return {"detection_protected": detected.excess} if detected else {}


def _geometry(
    tables: tuple[Floats, ...], points: tuple[Points, ...], is_label: Mask, rng: np.random.Generator
) -> dict[str, float]:
    """Of the training, the unseen and the synthetic rows. The costly scores import their libraries when asked for."""
    from rowloom.expectations.fidelity import geometry

    real, unseen, made = points
    size = min(len(real), len(made))
    scaled = [geometry.unit_range(table, tables[0], is_label) for table in tables[1:]]
    return {
        "alpha_precision": geometry.alpha_precision(real, made),
        "beta_recall": geometry.beta_recall(real[:size], made[:size], rng),
        "wasserstein": geometry.wasserstein(scaled[0], scaled[1], is_label, rng),
        "coverage": geometry.coverage(scaled[0], scaled[1], is_label, rng),
        "closest_record": geometry.closest_record(made, real),
        "closest_record_holdout": geometry.closest_record(unseen, real),
    }


def _judged_utility(
    judge: Judge, real: Floats, unseen: Floats, made: Floats, is_label: Mask, target: int
) -> dict[str, float]:
    from rowloom.expectations.fidelity.utility import Task

    task = Task(real, is_label, target)
    return {
        f"{judge.name}_utility_{name}{suffix}": x
        for suffix, rows in (("", made), ("_real", real))
        for name, x in task.judged(judge, rows[:MODEL_ROWS], unseen).items()
    }


def _utility(real: Floats, unseen: Floats, made: Floats, is_label: Mask, target: int, seed: int) -> dict[str, float]:
    from rowloom.expectations.fidelity.utility import Task

    task = Task(real, is_label, target)
    scores = {f"utility_{name}": x for name, x in task.scores(made, unseen, seed).items()}
    if scores and not task.classifies:
        scores["coefficient_bias"] = task.coefficient_bias(real, made)
    return scores | {f"utility_{name}_real": x for name, x in task.scores(real, unseen, seed).items()}
