"""A made-up shop for the demo: its customers, anonymous till receipts, and a list of carriers."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from rowloom.errors import InputError

CONFIGURATION = """\
# The demo's pipeline. The shop and everybody in it are made up.
name: demo-shop
source: shop.sqlite
destination: published
effort: quick
tables:
  customers:
    columns:
      income: {sensitive: true}
  carriers: {public: true}
"""

_SCHEMA = """
create table customers (customer_id integer primary key, name text, email text, joined date, region text,
    age integer, income integer, plan text, newsletter boolean, yearly_spend real);
create table receipts (receipt_id integer primary key, paid_at timestamp, department text, items integer,
    total real, payment text);
create table carriers (code text primary key, carrier text, days integer);
"""


def build(folder: Path) -> Path:
    """Write the warehouse and its configuration, unless an earlier demo has. Returns the configuration's path."""
    configuration, warehouse = folder / "rowloom.yaml", folder / "shop.sqlite"
    if configuration.exists() and warehouse.exists():
        return configuration
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use, and the demo needs a folder of its own. Give another with --folder.")
    rng = np.random.default_rng(0)
    tables = {"customers": _customers(4_000, rng), "receipts": _receipts(6_000, rng), "carriers": _carriers()}
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(warehouse)) as connection:
        connection.executescript(_SCHEMA)
        for name, rows in tables.items():
            rows.to_sql(name, connection, if_exists="append", index=False)
    configuration.write_text(CONFIGURATION, encoding="utf-8")
    return configuration


def _customers(n: int, rng: np.random.Generator) -> pd.DataFrame:
    from faker import Faker

    fake = Faker()
    fake.seed_instance(0)
    age = np.clip(rng.gamma(9, 4.8, n), 18, 90).astype(int)
    income = (rng.lognormal(10.3, 0.4, n) * (1.3 - np.abs(age - 50) / 60)).round(-2)
    tier = np.digitize(np.log(income) + rng.normal(0, 0.3, n), [10.4, 10.9])
    joined = np.datetime64("2019-01-01") + (2_190 * rng.beta(2, 1.2, n)).astype(int)
    return pd.DataFrame(
        {
            "customer_id": np.arange(1, n + 1),
            "name": [f"{fake.first_name()} {fake.last_name()}" for _ in range(n)],
            "email": [f"shopper{number}@example.com" for number in rng.permutation(n)],
            "joined": joined.astype(str),
            "region": rng.choice(["North", "East", "South", "West"], n, p=[0.4, 0.3, 0.2, 0.1]),
            "age": age,
            "income": pd.Series(income).mask(rng.random(n) < 0.12),
            "plan": np.array(["basic", "plus", "gold"])[tier],
            "newsletter": rng.random(n) < 0.2 + 0.2 * tier,
            "yearly_spend": (rng.lognormal(5 + 0.6 * tier, 0.6) * (rng.random(n) > 0.15)).round(2),
        }
    )


def _receipts(n: int, rng: np.random.Generator) -> pd.DataFrame:
    department = rng.choice(4, n, p=[0.5, 0.25, 0.15, 0.1])
    items = 1 + rng.poisson(np.array([6, 1.5, 1, 0.2])[department])
    total = (items * rng.lognormal(np.array([1.1, 2.6, 2.9, 4.4])[department], 0.4)).round(2)
    seconds = 86_400 * rng.integers(365, size=n) + (3_600 * (8 + 12 * rng.beta(3, 2, n))).astype(int)
    return pd.DataFrame(
        {
            "receipt_id": np.arange(1, n + 1),
            "paid_at": (pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(seconds), "s")).astype(str),
            "department": np.array(["groceries", "home", "garden", "electronics"])[department],
            "items": items,
            "total": total,
            "payment": np.where(rng.random(n) < 0.6 / (1 + total / 15), "cash", "card"),
        }
    )


def _carriers() -> pd.DataFrame:
    rows = [("STD", "Standard post", 4), ("EXP", "Express van", 1), ("BIK", "Bicycle courier", 1)]
    return pd.DataFrame(rows, columns=["code", "carrier", "days"])
