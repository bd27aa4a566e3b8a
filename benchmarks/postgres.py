"""Reading and writing PostgreSQL rows, side by side with pandas, on a server that this starts.

    python benchmarks/postgres.py [--rows N] [--repeats N]

The rows are made up. Both sides read into a DataFrame and write from one, through psycopg. CPU time is that of the
client and the server together. Each figure is the least of the repeats.
"""

import argparse
import gc
import json
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil
import pyarrow.parquet as pq
import servers
import sqlalchemy as sa

from rowloom.tasks import home, locations, sources
from rowloom.tasks.destinations import Snapshot, TableFile, destination_at

ORDERS = """
    CREATE TABLE orders (
        id bigint PRIMARY KEY, token uuid, customer_id integer NOT NULL, email varchar(60), status varchar(10),
        quantity smallint, price numeric(12, 2), weight double precision, is_gift boolean, due date, placed timestamptz
    );
    INSERT INTO orders SELECT
        n, md5(n::text)::uuid, random() * 1e5, 'customer' || n % 99991 || '@example.org',
        (ARRAY['placed', 'paid', 'sent', 'returned'])[n % 4 + 1], nullif(n % 10, 0), random() * 900, random() * 30,
        random() < 0.1, date '2024-01-01' + n % 700, timestamptz '2024-01-01' + random() * interval '700 days'
    FROM generate_series(1, {rows}) AS n
"""


def measured(database, work):
    """The result of `work`, its wall time, and the CPU time of the client and of the server."""

    def server_time():
        # A connection's process counts for its parent once it has ended.
        while database.run("SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' OFFSET 1"):
            time.sleep(0.05)
        time.sleep(0.5)
        server = psutil.Process(database.process)
        return sum(sum(process.cpu_times()[:4]) for process in (server, *server.children()))

    database.run("CHECKPOINT")
    gc.collect()
    server, client, wall = server_time(), time.process_time(), time.perf_counter()
    result = work()
    wall, client = time.perf_counter() - wall, time.process_time() - client
    return result, (wall, client, server_time() - server)


def one_round(database, pipeline):
    engine = sa.create_engine(database.url.replace("postgresql", "postgresql+psycopg"), poolclass=sa.NullPool)
    destination, folder = destination_at(locations.parse(database.url), pipeline), pipeline.staging
    (folder / "manifest.json").write_text(json.dumps({"tables": {"orders": {}}}))
    (folder / "report.html").touch()

    def read():
        table = sources.read(database.url).tables["orders"]
        return table, sources.to_frame(table.rows)

    def write():
        pq.write_table(sources.to_arrow(ours, table.rows.schema), folder / "orders.parquet")
        file = TableFile("orders", folder / "orders.parquet", table.key, definition=table.definition)
        assert not destination.publish(Snapshot("one", [file], folder / "manifest.json", folder / "report.html"))

    times = {}
    database.run("DROP SCHEMA IF EXISTS synthetic, pandas CASCADE; CREATE SCHEMA pandas")
    (table, ours), times["read", "rowloom"] = measured(database, read)
    _, times["write", "rowloom"] = measured(database, write)
    _, times["write", "rowloom, over the last snapshot"] = measured(database, write)
    assert database.run("SELECT count(*) FROM (TABLE orders EXCEPT ALL TABLE synthetic.orders) AS lost") == [(0,)]
    theirs, times["read", "pandas"] = measured(database, lambda: pd.read_sql("SELECT * FROM orders", engine))
    options = {"schema": "pandas", "index": False, "dtype": {"token": sa.Uuid}}
    _, times["write", "pandas"] = measured(database, lambda: theirs.to_sql("orders", engine, **options))
    assert database.run("SELECT count(*) FROM pandas.orders") == [(len(ours),)]
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    with (
        servers.postgres("-c", "autovacuum=off") as database,
        tempfile.TemporaryDirectory() as folder,
        home.open_pipeline(Path(folder), "benchmark") as pipeline,
    ):
        database.run(ORDERS.format(rows=arguments.rows))
        database.run("VACUUM ANALYZE orders")
        rounds = [one_round(database, pipeline) for _ in range(arguments.repeats)]
    best = {case: [min(column) for column in zip(*(each[case] for each in rounds), strict=True)] for case in rounds[0]}
    print("| Job | By | Wall s | Client CPU s | Server CPU s | Speed-up, wall | Speed-up, CPU |\n" + "|---" * 7 + "|")
    for (job, by), (wall, client, server) in sorted(best.items()):
        usual_wall, *usual_cpu = best[job, "pandas"]
        ratios = f"{usual_wall / wall:.1f} | {sum(usual_cpu) / (client + server):.1f}"
        print(f"| {job} | {by} | {wall:.1f} | {client:.1f} | {server:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
