"""Made-up tables for the tests of whole runs, and a generator that leaks."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowloom.tables.storage import stored


def members(n=1_234, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, n)
    return pd.DataFrame(
        {
            "member_id": np.arange(1, n + 1),
            "email": [f"zq{seed}x{number}@quellmail.test" for number in range(n)],
            "plan": np.where(rng.random(n) < age / 100, "gold", "basic"),
            "age": age,
            "spend": rng.lognormal(3 + age / 40, 0.5).round(2),
            "visits": pd.Series(rng.poisson(30, n), dtype="Int64").mask(rng.random(n) < 0.1),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1_500, size=n), "D"),
        }
    )


def countries():
    names = ["Arland", "Borovia", "Cresta"]
    return pd.DataFrame({"code": ["AR", "BO", "CR"], "country": names})


@stored("test-copies")
@dataclass(frozen=True)
class Copies:
    values: np.ndarray

    def draw(self, n_rows, rng):
        return self.values[rng.integers(len(self.values), size=n_rows)]

    def complete(self, values, missing, n_draws, rng):
        return np.array([np.where(missing, self.draw(len(values), rng), values) for _ in range(n_draws)])


class Copier:
    """Returns its training rows."""

    def fit(self, rows, *, effort, seed, runner):
        return Copies(rows.values)


def payroll(people, months):
    """Made-up staff, who have the same traits in each month's row."""
    rng = np.random.default_rng(0)
    staff = pd.DataFrame(
        {
            "born": rng.integers(1950, 2003, people),
            "height": rng.normal(172, 9, people).round(1),
            "salary": rng.lognormal(10.8, 0.4, people).round(),
            "town": [f"T{number}" for number in rng.integers(0, 30, people)],
        }
    )
    rows = pd.concat([staff.assign(month=month) for month in range(months)], ignore_index=True)
    return rows.assign(hours=rng.normal(160, 8, len(rows)).round())
