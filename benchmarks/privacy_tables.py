"""Made-up tables for calibrating the privacy gate. No row describes a real person."""

import numpy as np
import pandas as pd


def customers(n, seed=0):
    """Related numbers and labels, with a key, an email, a date, nulls, a spike at zero and a constant."""
    rng = np.random.default_rng(seed)
    age = rng.triangular(18, 35, 90, n).astype(int)
    income = np.round(np.exp(9.8 + age / 70 + rng.normal(0, 0.4, n)), -1)
    plan = np.array(["basic", "plus", "gold"])[np.digitize(np.log(income) + rng.normal(0, 0.4, n), [10.5, 11.2])]
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(n) + 1,
            "email": [f"zq{i:07d}@made-up.test" for i in range(n)],
            "age": age,
            "income": np.where(rng.random(n) < 0.1, np.nan, income),
            "plan": plan,
            "region": rng.choice(["north", "east", "south", "west", None], n, p=[0.4, 0.25, 0.2, 0.1, 0.05]),
            "channel": np.char.add("partner ", rng.geometric(0.3, n).astype(str)),
            "joined": pd.Timestamp("2026-01-01") - pd.to_timedelta(rng.gamma(2, 8 * age).astype(int), "D"),
            "visits": rng.poisson(4 + 6 * (plan == "gold")),
            "spend": np.round(income / 100 * rng.gamma(3, 1 / 3, n), 2),
            "refunds": np.round(rng.lognormal(3, 1, n), 2) * (rng.random(n) < 0.2),
            "newsletter": rng.random(n) < age / 120,
            "currency": "EUR",
        }
    )


def wide(n, columns=200, seed=0):
    """Numbers and labels in turn, all driven by five hidden factors."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 5)) @ rng.normal(size=(5, columns)) + rng.normal(size=(n, columns))
    labels = np.array(["low", "middle", "high"])
    return pd.DataFrame(
        {f"x{i}": labels[np.digitize(x[:, i], [-1, 1])] if i % 2 else x[:, i].round(4) for i in range(columns)}
    )


def repetitive(n, duplicates, seed=0):
    """A share `duplicates` of the rows repeat one of sixty; the rest are each their own."""
    rng = np.random.default_rng(seed)
    rows = customers(n, seed)[["age", "plan", "region", "visits", "spend", "newsletter"]]
    return rows.iloc[np.where(rng.random(n) < duplicates, rng.integers(60, size=n), np.arange(n))].reset_index(
        drop=True
    )


def purchases(n, seed=0):
    """One to six rows for each of `n` customers."""
    rng = np.random.default_rng(seed)
    people = customers(n, seed)[["customer_id", "age", "income", "plan", "region", "joined"]]
    rows = people.iloc[np.repeat(np.arange(n), rng.integers(1, 7, n))].reset_index(drop=True)
    return rows.assign(amount=rng.lognormal(3, 1, len(rows)).round(2), items=rng.poisson(2, len(rows)) + 1)
