"""Attacks on whole people, each summed up in one row: their own columns, and their children's counts and averages."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from rowloom.expectations.arrays import Ints
from rowloom.expectations.privacy.check import Check
from rowloom.expectations.privacy.checks import membership, near, nearest_share
from rowloom.expectations.privacy.evidence import Evidence
from rowloom.tables.cells import Hashes
from rowloom.tables.codec import TableCodec
from rowloom.tables.people import Side, split
from rowloom.tables.related.database import Database
from rowloom.tables.schema import Column, Kind, TableSchema

MAX_COLUMNS = 8
"""Of each table."""


def checks(real: Database, made: Database, root: str, codecs: Mapping[str, TableCodec], secret: bytes) -> list[Check]:
    """For the people of the table `root`. `codecs` are those of the tables that were learnt."""
    tables = {name: codec for name, codec in codecs.items() if real.graph.root(name) == root}

    @cache
    def evidence() -> Evidence:
        (frame, people), (synthetic, _) = (summary(each, root, tables, secret) for each in (real, made))
        training, control = (frame[split(people) == side] for side in (Side.TRAINING, Side.CONTROL))
        kinds = (Column(name, Kind.LABEL if name.startswith("usual") else Kind.NUMBER) for name in frame)
        schema = TableSchema(root, tuple(kinds), finds_rules=False)
        codec = TableCodec.fit(training, schema, np.arange(len(training)))
        return Evidence(codec, training, control, synthetic, secret)

    def of_people(check: Check) -> Check:
        catches = f"{check.catches}, in whole people"
        return replace(check, name=f"person-{check.name}", catches=catches, run=lambda _: check.run(evidence()))

    return [of_people(module.CHECK) for module in (near, nearest_share, membership)]


def summary(
    database: Database, root: str, codecs: Mapping[str, TableCodec], secret: bytes
) -> tuple[pd.DataFrame, Hashes]:
    """A row for each person, and their hashes."""
    hashes = database.people(secret)
    people, columns = pd.Index(pd.unique(hashes[root])), dict[str, pd.Series]()
    for name, codec in codecs.items():
        whose = people.get_indexer(hashes[name])
        columns |= dict(_of_table(name, database.frames[name][whose >= 0], codec, whose[whose >= 0]))
    frame = pd.DataFrame(columns, index=range(len(people)))
    return frame.fillna({name: 0 for name in frame if name.startswith("rows")}), people.to_numpy()


def _of_table(table: str, rows: pd.DataFrame, codec: TableCodec, whose: Ints) -> Iterator[tuple[str, pd.Series]]:
    yield f"rows of {table}", pd.Series(whose).value_counts().astype(float)
    values = codec.protect(codec.encode(rows), np.random.default_rng(0)).T
    for column, x in list(zip(codec.learnt, values, strict=True))[
        : None if len(set(whose)) == len(whose) else MAX_COLUMNS
    ]:
        if column.n_labels:
            counts = pd.DataFrame({"whose": whose, "label": x}).groupby(["whose", "label"]).size().reset_index(name="n")
            usual = counts.sort_values("n", kind="stable").drop_duplicates("whose", keep="last")
            yield f"usual {table}.{column.name}", usual.set_index("whose")["label"]
        else:
            yield f"mean {table}.{column.name}", pd.Series(x).groupby(whose).mean()
