"""Tables' sections as one HTML page, with no script and nothing to fetch."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from rowloom.errors import InputError
from rowloom.expectations.report.section import FORMAT_VERSION

SCORES = {
    "shape": ("Shape error", "{:.1f}%", "Single columns. 0 is perfect."),
    "trend": ("Trend error", "{:.1f}%", "Pairs of columns. 0 is perfect."),
    "detection": ("Detection", "{:.2f}", "A classifier's AUC at telling synthetic rows from real. 0.5 is perfect."),
    "detection_protected": ("Detection after protection", "{:.2f}", "The same, with real rare values hidden too."),
    "saint_detection": ("Detection by SAINT", "{:.2f}", "The same for a neural network, as a second judge."),
    "correlation_distance": ("Correlation distance", "{:.2f}", "All associations together. 0 is perfect."),
    "alpha_precision": ("α-precision", "{:.2f}", "How typical the rows are. 1 is perfect."),
    "wasserstein": ("Wasserstein distance", "{:.2f}", "From unseen real rows. Lower is better."),
    "coverage": ("Coverage", "{:.2f}", "Of unseen real rows. Fresh real rows score about 0.97."),
    "utility_auc": ("Utility AUC", "{:.2f}", "Models learnt from synthetic rows, tested on real ones."),
    "utility_f1": ("Utility F1", "{:.2f}", "Models learnt from synthetic rows, tested on real ones."),
    "utility_r2": ("Utility R²", "{:.2f}", "Models learnt from synthetic rows, tested on real ones."),
    "utility_mape": ("Utility MAPE", "{:.0f}%", "Models learnt from synthetic rows, tested on real ones."),
    "coefficient_bias": ("Coefficient bias", "{:.0f}%", "Of a linear regression. 0 is perfect."),
}
OPERATOR_SCORES = {
    "beta_recall": ("β-recall", "{:.2f}", "Fresh real rows score about 0.5, and a copy 1."),
    "closest_record": ("Closest record", "{:.2f}", "Median distance from a synthetic row to a training row."),
    "closest_record_holdout": ("Closest record, unseen", "{:.2f}", "The same from an unseen real row."),
}
"""These rest on distances to training rows, so they are privacy scores too."""


def render(
    name: str,
    sections: Sequence[Mapping[str, Any]],
    *,
    operator: bool,
    notes: Mapping[str, str] | None = None,
    groups: Sequence[Mapping[str, Any]] = (),
) -> str:
    """`sections` and `groups` come from the two `describe`s. `notes` say why something was copied or left out."""
    from rowloom.expectations.report import charts  # Matplotlib is slow to import

    if newer := [section["format"] for section in sections if section["format"] > FORMAT_VERSION]:
        raise InputError(f"A stored report has format {newer[0]}, and this rowloom reads {FORMAT_VERSION}. Upgrade it.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rowloom.expectations.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        name=name,
        tables=[
            section | {"verdict": section["operator" if operator else "analyst"]} for section in map(dict, sections)
        ],
        operator=operator,
        notes=notes or {},
        groups=groups,
        scores=SCORES | OPERATOR_SCORES if operator else SCORES,
        column_chart=lambda c: charts.column(tuple(c["names"]), tuple(c["real"]), tuple(c["synthetic"]), c["ordered"]),
        pair_chart=charts.pairs,
    )
