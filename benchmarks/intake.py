"""Reading and sampling a large table, without the rest of a run: CPU time and peak memory of a process of its own.

    python benchmarks/intake.py FOLDER [SOURCE:ROWS ...]

SOURCE is parquet, related, csv, duckdb or postgres. The rows are made up, and are kept in FOLDER for the next time.
The table has 15 columns, and a customer has three rows on average. `related` adds the table of those customers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

ORDERS = """
    SELECT n AS order_id, (random() * {rows} / 3)::int AS customer_id, 'ref-' || n * 7919 % 99999989 AS reference,
        (ARRAY['placed', 'paid', 'sent', 'returned'])[n % 4 + 1] AS status, 'depot ' || n * 31 % 40 AS depot,
        (ARRAY['web', 'shop', 'phone'])[n % 3 + 1] AS channel, nullif(n % 10, 0)::int AS quantity,
        (random() * 900)::numeric(12, 2) AS price, random() * 30 AS weight, (random() * 90)::int AS discount,
        random() < 0.1 AS is_gift, date '2024-01-01' + (n % 700)::int AS due, (random() * 500)::int AS distance,
        timestamp '2024-01-01' + (random() * 6e7)::int * interval '1 second' AS placed, (random() * 5)::int AS rating
    FROM generate_series(1::bigint, {rows}) AS numbers (n)
"""
CUSTOMERS = (
    "SELECT n::int AS customer_id, (random() * 60)::int + 18 AS age FROM generate_series(0, {rows} // 3 + 1) AS t (n)"
)


@contextmanager
def source(kind, rows, folder):
    import duckdb
    import servers

    orders = ORDERS.format(rows=rows)
    if kind == "postgres":
        with servers.postgres("-c", "autovacuum=off", "-c", "max_parallel_workers_per_gather=0") as database:
            database.run(f"CREATE UNLOGGED TABLE orders AS {orders}")
            database.run("VACUUM ANALYZE orders")
            yield database.url, database.process
        return
    if not (place := folder / f"{kind}-{rows}").exists():
        place.mkdir(parents=True)
        with duckdb.connect(place / "shop.duckdb" if kind == "duckdb" else ":memory:") as connection:
            file = place / ("orders.csv" if kind == "csv" else "orders.parquet")
            connection.execute(
                f"CREATE TABLE orders AS {orders}" if kind == "duckdb" else f"COPY ({orders}) TO '{file}'"
            )
            if kind == "related":
                connection.execute(f"COPY ({CUSTOMERS.format(rows=rows)}) TO '{place / 'customers.parquet'}'")
    yield str(place), None


def ingest(location):
    from rowloom.config import Config
    from rowloom.tasks import intake
    from rowloom.tasks.run import open_run

    with (
        tempfile.TemporaryDirectory() as folder,
        open_run(Config(source=location, destination="out"), Path(folder)) as run,
    ):
        start = time.process_time()
        orders = intake.ingest(run).tables["orders"]
        seconds = time.process_time() - start
    # Unlike ru_maxrss, this does not start at the parent's peak.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    print(json.dumps([seconds, peak / 1024, orders.share]))


def server_time(process):
    import psutil

    if not process:
        return 0
    time.sleep(1)  # A connection's process counts for its parent once it has ended.
    return sum(psutil.Process(process).cpu_times()[:4])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=["parquet:1000000", "parquet:10000000"])
    arguments = parser.parse_args()
    print("| Source | Rows | CPU s | Server's CPU s | Peak MiB | Share taken |\n" + "|---" * 6 + "|")
    for kind, rows in (case.split(":") for case in arguments.cases):
        with source(kind, int(rows), arguments.folder.absolute()) as (location, server):
            before = server_time(server)
            printed = subprocess.check_output([sys.executable, __file__, "--ingest"], input=location, text=True)
            theirs = f"{server_time(server) - before:.1f}" if server else ""
        seconds, peak, share = json.loads(printed)
        print(f"| {kind} | {int(rows):,} | {seconds:.1f} | {theirs} | {peak:,.0f} | {share:.3f} |", flush=True)


if __name__ == "__main__":
    ingest(input()) if sys.argv[1:] == ["--ingest"] else main()
