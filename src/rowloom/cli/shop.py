"""A made-up shop for the demo: its customers, its products, and their orders with a line for each product."""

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
  products: {public: true}
"""

OPENING, DAYS = np.datetime64("2022-01-01"), 1_096
DEPARTMENTS = np.array(["groceries", "home", "garden", "electronics"])

_SCHEMA = """
create table customers (customer_id integer primary key, name text, email text, joined date, region text,
    age integer, income integer, plan text, newsletter boolean);
create table products (product_id integer primary key, product text, department text, price real);
create table orders (order_id integer primary key, customer_id integer not null references customers,
    placed_at timestamp, payment text, total real);
create table order_lines (order_id integer references orders, line integer,
    product_id integer not null references products, quantity integer, price real, amount real,
    primary key (order_id, line));
"""


def build(folder: Path) -> Path:
    """Write the warehouse and its configuration, unless an earlier demo has. Returns the configuration's path."""
    configuration, warehouse = folder / "rowloom.yaml", folder / "shop.sqlite"
    if configuration.exists() and warehouse.exists():
        return configuration
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use, and the demo needs a folder of its own. Give another with --folder.")
    rng = np.random.default_rng(0)
    customers, products = _customers(3_000, rng), _products(60, rng)
    orders = _orders(customers, rng)
    lines = _lines(orders, products, rng)
    orders["total"] = lines.groupby("order_id")["amount"].sum().round(2).to_numpy()
    tables = {"customers": customers, "products": products, "orders": orders, "order_lines": lines}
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
    joined = OPENING + (DAYS * rng.beta(2, 1.2, n)).astype(int)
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
        }
    )


def _products(n: int, rng: np.random.Generator) -> pd.DataFrame:
    department = rng.choice(4, n, p=[0.5, 0.25, 0.15, 0.1])
    return pd.DataFrame(
        {
            "product_id": np.arange(1, n + 1),
            "product": [f"{name.title()} article {i + 1}" for i, name in enumerate(DEPARTMENTS[department])],
            "department": DEPARTMENTS[department],
            "price": rng.lognormal(np.array([1.1, 2.6, 2.9, 4.4])[department], 0.4).round(2),
        }
    )


def _orders(customers: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Older accounts and dearer plans order more."""
    joined = (customers["joined"].to_numpy("datetime64[D]") - OPENING).astype(int)
    keenness = customers["plan"].map({"basic": 1, "plus": 2, "gold": 3}).to_numpy()
    whose = np.repeat(customers.index, rng.poisson(keenness * (DAYS - joined) / 300))
    n = len(whose)
    seconds = 86_400 * rng.integers(joined[whose], DAYS) + (3_600 * (8 + 12 * rng.beta(3, 2, n))).astype(int)
    orders = {
        "customer_id": whose + 1,
        "placed_at": (OPENING + seconds.astype("timedelta64[s]")).astype(str),
        "payment": np.where(rng.random(n) < customers["age"].to_numpy()[whose] / 120, "invoice", "card"),
    }
    return pd.DataFrame(orders).sort_values("placed_at").assign(order_id=np.arange(1, n + 1))


def _lines(orders: pd.DataFrame, products: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    lines = pd.DataFrame({"order_id": np.repeat(orders["order_id"].to_numpy(), 1 + rng.poisson(1.2, len(orders)))})
    demand = rng.gamma(2, size=len(products)) / np.sqrt(products["price"].to_numpy())
    chosen = rng.choice(len(products), len(lines), p=demand / demand.sum())
    price = products["price"].to_numpy()[chosen]
    quantity = 1 + rng.poisson(np.minimum(4 / price, 2))
    lines = lines.assign(line=lines.groupby("order_id").cumcount() + 1, product_id=chosen + 1)
    return lines.assign(quantity=quantity, price=price, amount=(quantity * price).round(2))
