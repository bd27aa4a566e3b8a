"""The checks, in the order in which they run."""

from rowloom.expectations.privacy.checks import (
    audit,
    exact,
    history,
    inference,
    isolated,
    linkability,
    membership,
    near,
    nearest_share,
    outliers,
    rare_values,
    singling_out,
)

CHECKS = [
    audit.CHECK,
    rare_values.CHECK,
    exact.CHECK,
    history.CHECK,
    near.CHECK,
    isolated.CHECK,
    outliers.CHECK,
    nearest_share.CHECK,
    membership.CHECK,
    inference.CHECK,
    linkability.CHECK,
    singling_out.CHECK,
]
