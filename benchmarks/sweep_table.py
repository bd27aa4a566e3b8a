"""Made-up tables of any size, whose columns hang together through a few hidden traits."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

TRAITS = 8
PLANS = np.array(["free", "basic", "plus", "gold", "team", "firm"])
BRANCHES = np.array([f"branch {first}{second}" for first in "abcdefghij" for second in "klmnop"])
KINDS = {
    "plan": lambda x: PLANS[(ndtr(x) ** 2 * len(PLANS)).astype(int)],
    "spend": lambda x: np.exp(4 + x).round(2),
    "visits": lambda x: np.maximum(3 * x + 2, 0).astype(int),
    "joined": lambda x: np.datetime64("2015-01-01") + (ndtr(x) * 3000).astype("timedelta64[D]"),
    "active": lambda x: x > -0.5,
    "rating": lambda x: np.where(np.sin(9 * x) > 0.8, np.nan, x.round(3)),
    "branch": lambda x: BRANCHES[(ndtr(x) * len(BRANCHES)).astype(int)],
}


def made_up(n_rows: int, n_columns: int, seed: int = 0) -> pd.DataFrame:
    """Seeds give other rows of the same population. The columns take the `KINDS` in turn."""
    design, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    traits, columns = rng.standard_normal((TRAITS, n_rows)), {}
    for place in range(n_columns):
        a, b, c = (traits[trait] for trait in design.choice(min(TRAITS, n_columns), 3, replace=False))
        kind = list(KINDS)[place % len(KINDS)]
        x = 0.7 * a + 0.5 * b * np.tanh(2 * c) + 0.55 * rng.standard_normal(n_rows)
        columns[f"{kind}_{place}"] = KINDS[kind](np.clip(x, -5, 5))
    return pd.DataFrame(columns)
