"""Publishes the three reference warehouses to PostgreSQL with every key constraint on, and asks them twenty queries.

    python benchmarks/warehouses.py DATA/warehouses FOLDER

A query's error is the sum of the absolute differences over its groups, as a share of the real figures' sum. It is set
beside the error between two random halves of the real people: accounts in Berka, planes in nycflights13.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import servers
from warehouse_queries import BERKA, FLIGHTS

from rowloom.tasks import sources

CATALOGUE = ["Album", "Artist", "Genre", "MediaType", "Playlist", "PlaylistTrack", "Track"]
WAREHOUSES = {
    "chinook.sqlite": ({"--public": CATALOGUE, "--accept": ["Customer", "Employee"]}, {}),
    "berka.sqlite": ({"--public": ["district"]}, BERKA),
    "nycflights13": ({"--public": ["airlines", "airports"]}, FLIGHTS),
}
SPLITS = 5
FOREIGN_KEYS = "select count(*) from pg_constraint where contype = 'f' and convalidated"


def read(source):
    return {name: sources.to_frame(table.rows) for name, table in sources.read(str(source)).tables.items()}


def answers(tables, queries):
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        for name, frame in tables.items():
            connection.register(name, frame)
        rows = {name: connection.execute(query).fetchall() for name, query in queries.items()}
    return {name: pd.Series({str(row[:-1]): row[-1] for row in found}, dtype=float) for name, found in rows.items()}


def errors(real, other, queries):
    """A group that one side lacks counts as 0 in a count or a sum, and is left out of a mean."""
    gaps = {name: real[name].sub(other[name], fill_value=None if "avg(" in q else 0) for name, q in queries.items()}
    return pd.Series(
        {name: gap.abs().sum() / real[name].reindex(gap.dropna().index).abs().sum() for name, gap in gaps.items()}
    )


def halves(tables, seed):
    table, person = ("account", "account_id") if "account" in tables else ("flights", "tailnum")
    people = tables[table][person].drop_duplicates()
    chosen = people.sample(frac=0.5, random_state=seed)
    return [tables | {table: tables[table][tables[table][person].isin(chosen) == side]} for side in (True, False)]


def joined_halves(tables, seed):
    """Berka's other tables follow their account."""
    for half in halves(tables, seed):
        kept = half["account"]["account_id"] if "account" in half else None
        yield {
            name: rows[rows["account_id"].isin(kept)] if "account_id" in rows else rows for name, rows in half.items()
        }


def publish(source, flags, destination, folder):
    options = [word for flag, tables in flags.items() for table in tables for word in (flag, table)]
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    command = [shutil.which("rowloom"), "run", source, "--to", destination, *options]
    if subprocess.run(command, cwd=folder, check=False).returncode:
        sys.exit(f"{source.name} was not published.")
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path, help="for the private state, and a copy of each snapshot")
    parser.add_argument("--warehouses", nargs="+", default=list(WAREHOUSES), choices=WAREHOUSES)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    results = []
    with servers.postgres("-c", "fsync=off") as server:
        for name in args.warehouses:
            (flags, queries), database, source = WAREHOUSES[name], server.another(), args.data.absolute() / name
            wall, cpu = publish(source, flags, database.url + "?schema=synthetic", args.folder)
            print(f"{name}: {database.run(FOREIGN_KEYS)[0][0]} foreign keys, {wall:.0f} s, {cpu:.0f} CPU s", flush=True)
            published = sources.read(database.url, choice=sources.Choice(schemas=("synthetic",))).tables
            for table in published.values():
                pq.write_table(table.rows, args.folder / f"{Path(name).stem}.{table.name}.parquet")
            if queries:
                real, made = read(source), {table.name: sources.to_frame(table.rows) for table in published.values()}
                pairs = ([answers(half, queries) for half in joined_halves(real, seed)] for seed in range(SPLITS))
                chance = np.mean([errors(*pair, queries) for pair in pairs], axis=0)
                ours = errors(answers(real, queries), answers(made, queries), queries)
                results.append(100 * pd.DataFrame({"synthetic": ours, "halves": chance}))
    if results:
        print(pd.concat(results).round(1).to_string(), "\nMedians", pd.concat(results).median().round(2), sep="\n")


if __name__ == "__main__":
    main()
