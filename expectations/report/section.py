"""All that a report says of one table, as plain JSON data with no real row in it."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from rowloom.expectations.contest import Contest
from rowloom.expectations.fidelity.scores import Fidelity
from rowloom.expectations.privacy.size import rounded
from rowloom.expectations.privacy.verdict import Verdict
from rowloom.expectations.report import cells
from rowloom.tables.codec import TableCodec
from rowloom.tables.crowds import headcount
from rowloom.tables.people import person_ids
from rowloom.tables.schema import CROWD, Kind

FORMAT_VERSION = 1
PAIRED_COLUMNS = 20
REPLACED = {
    Kind.KEY: "Keys were made anew.",
    Kind.OPAQUE: "JSON, arrays and binary were replaced by empty documents or random bytes, never copied.",
}


def describe(
    codec: TableCodec,
    training: pd.DataFrame,
    synthetic: pd.DataFrame,
    *,
    verdict: Verdict,
    fidelity: Fidelity,
    generator: str,
    contest: Contest | None = None,
    source: pd.DataFrame | None = None,
    n_rows: int | None = None,
) -> dict[str, Any]:
    """The result holds the operator's scores, so it belongs with the private state.

    `source` is the whole table, if that has more rows than `training`, and `n_rows` the size of the whole output.
    """
    return {
        "format": FORMAT_VERSION,
        "table": codec.schema.name,
        "rows": rounded(n_rows or len(synthetic)),
        "generator": generator,
        "analyst": verdict.analyst_view(),
        "operator": verdict.operator_view(),
        "scores": fidelity.scores,
        "predicted": None if fidelity.predicted is None else str(fidelity.predicted),
        "contest": contest and _contest(contest),
        "columns": _columns(codec, training, synthetic, fidelity) if fidelity.scores else [],
        "pairs": _pairs(codec, fidelity),
        "treatments": _treatments(codec),
        "rules": _rules(codec, training if source is None else source),
        "found_rules": list(map(str, codec.rules.found)),
    }


def _contest(contest: Contest) -> dict[str, Any]:
    candidates = [
        {
            "name": name,
            "detection": score.detection and round(score.detection, 2),
            "memorised": score.memorised and round(score.memorised),
            "memorises": score.memorises,
        }
        for name, score in contest.scores.items()
    ]
    return {"winner": contest.winner, "reason": contest.reason, "candidates": candidates}


def _columns(
    codec: TableCodec, training: pd.DataFrame, synthetic: pd.DataFrame, fidelity: Fidelity
) -> list[dict[str, Any]]:
    rng, people = np.random.default_rng(0), person_ids(training, codec.schema)
    real, made = (codec.protect(codec.encode(frame), rng).T for frame in (training, synthetic))
    return [
        {"name": str(column.name), "error": round(100 * float(error), 1)} | asdict(cells.count(column, a, b, people))
        for column, a, b, error in zip(codec.learnt, real, made, fidelity.shape_errors, strict=True)
    ]


def _pairs(codec: TableCodec, fidelity: Fidelity) -> dict[str, Any] | None:
    """The association gaps among the columns that have the largest ones."""
    gaps = np.nan_to_num(fidelity.association_gaps)
    if len(gaps) < 2:
        return None
    worst = np.sort(np.argsort(-np.abs(gaps).max(axis=0), kind="stable")[:PAIRED_COLUMNS])
    return {"names": [str(codec.learnt[i].name) for i in worst], "gaps": gaps[np.ix_(worst, worst)].round(2).tolist()}


def _rules(codec: TableCodec, source: pd.DataFrame) -> dict[str, str]:
    """How many source rows break each declared rule."""
    counts, people = {}, person_ids(source, codec.schema)
    for rule, is_broken in codec.breaches(source).items():
        is_few = 0 < headcount(people[is_broken]) < CROWD
        counts[str(rule)] = f"those of under {CROWD} people" if is_few else f"{is_broken.sum():,}"
    return counts


def _treatments(codec: TableCodec) -> dict[str, list[str]]:
    """What was done to the source, and to which columns."""
    done = {column.name: column.treatment for column in codec.learnt}
    treatments: dict[str, list[str]] = {}
    for column in codec.schema.columns:
        if treatment := done.get(column.name, REPLACED.get(column.kind, "Replaced by made-up values.")):
            treatments.setdefault(treatment, []).append(str(column.name))
    return treatments
