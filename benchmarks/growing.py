"""A made-up warehouse that grows day by day, and the services that many runs on it share."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import servers

HISTORY, OPENING = 1_000, np.datetime64("2023-01-01")
GROUPS = {"shop": ("customers", "orders"), "tickets": ("tickets",)}
_SCHEMA = """
create table customers (customer_id integer primary key, joined date, age integer, plan text);
create table orders (order_id integer primary key, customer_id integer not null references customers, placed date,
    total real);
create table tickets (ticket_no integer primary key, opened date, channel text, minutes real);
"""


class Warehouse:
    """Customers with their orders, and tickets that no key connects to them. It opens with HISTORY days of rows."""

    def __init__(self, path: Path, seed: int, **rows: int) -> None:
        self.path, self.rng, self.today = path, np.random.default_rng(seed), HISTORY
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(_SCHEMA)
        self._add(0, **rows)

    def run(self, sql: str) -> list[tuple]:
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(sql).fetchall()

    def rows(self, table: str) -> int:
        return self.run(f"select count(*) from {table}")[0][0]

    def pass_day(self, **rows: int) -> None:
        """Add so many rows to each table, with the next day's date."""
        self.today += 1
        self._add(self.today - 1, **rows)

    def _add(self, since: int, customers: int = 0, orders: int = 0, tickets: int = 0) -> None:
        rng, age, calls = self.rng, self.rng.integers(18, 80, customers), self.rng.random(tickets) < 0.4
        plan, days = np.where(rng.random(customers) < age / 120, "gold", "basic"), (since, self.today)
        self._append("customers", joined=_dates(rng.integers(*days, customers)), age=age, plan=plan)
        joined = np.array([day for (day,) in self.run("select joined from customers order by customer_id")], "M8[D]")
        whose = rng.integers(len(joined), size=orders)
        placed = _dates(rng.integers(np.maximum((joined - OPENING).astype(int)[whose], since), self.today))
        self._append("orders", customer_id=whose + 1, placed=placed, total=rng.lognormal(3, 0.6, orders).round(2))
        channel, minutes = np.where(calls, "call", "chat"), rng.lognormal(2 + calls / 2, 0.5).round(1)
        self._append("tickets", opened=_dates(rng.integers(*days, tickets)), channel=channel, minutes=minutes)

    def _append(self, table: str, **columns: np.ndarray) -> None:
        """Values for a column that has been dropped go nowhere."""
        present = {name for (name,) in self.run(f"select name from pragma_table_info('{table}')")}
        with closing(sqlite3.connect(self.path)) as connection:
            pd.DataFrame(columns).filter(present).to_sql(table, connection, if_exists="append", index=False)


def _dates(days: np.ndarray) -> np.ndarray:
    return (OPENING + days).astype(str)


def configure(folder: Path, seed: int, **settings: object) -> Path:
    """Write a rowloom.yaml for `folder`/warehouse.sqlite, and a secret that follows from the seed, so splits repeat."""
    private = folder / ".rowloom" / "pipelines" / "made-up"
    private.mkdir(parents=True)
    (private / "secret").write_text(np.random.default_rng(seed).bytes(32).hex())
    usual = {"name": "made-up", "source": "warehouse.sqlite", "destination": "out", "effort": "quick"}
    (folder / "rowloom.yaml").write_text(json.dumps(usual | settings))
    return private


@contextmanager
def services(folder: Path) -> Iterator[str]:
    """A Prefect server, which PREFECT_API_URL then names, and a Dask cluster. Yields the scheduler's address."""

    from rowloom.tasks import prefect_server

    for name in ("ROWLOOM_HOME", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    options = {"n_workers": 1, "threads_per_worker": 1, "local_directory": str(folder), "silence_logs": 100}
    with prefect_server.embedded(folder) as wait, servers.dask_cluster(**options) as cluster:
        wait()
        yield cluster.scheduler_address
