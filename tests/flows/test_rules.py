"""Whole runs on a made-up shop's order lines, in which customers come back and places go together."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd


def order_lines(n=4000):
    rng = np.random.default_rng(0)
    who, place = rng.integers(0, 800, n), np.minimum(rng.geometric(0.02, n), 400)
    who[:200], place[:200] = 0, 401  # one regular customer, alone in a town
    qty, unit = rng.integers(1, 10, n), rng.lognormal(3, 1, n).round(2)
    ordered = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"))
    return pd.DataFrame(
        {
            "Customer ID": [f"ZQ-{10_000 + 15 * i}" for i in who],
            "Customer Name": [f"Zorvik Quell{chr(97 + i % 26)}{chr(97 + i // 26 % 26)}{'x' * (i // 676)}" for i in who],
            "Order Date": ordered.dt.strftime("%m/%d/%Y"),
            "Ship Date": (ordered + pd.to_timedelta(rng.integers(0, 8, n), "D")).dt.strftime("%m/%d/%Y"),
            "City": [f"Town {i // 2}" if i < 401 else "Lonely" for i in place],
            "State": [f"State {i // 2 % 9}" for i in place],
            "Postal Code": 10_000 + 37 * place,
            "qty": qty,
            "unit": unit,
            "net total": (qty * unit).round(2),
            "x[0]<1": '{"note": "Zorvik"}',
        }
    )


def report(path):
    return html.unescape(re.sub(r"\s*<[^>]*>\s*", " ", Path(path).read_text()))


def test_the_file_from_init_runs_as_it_is_and_its_rules_hold_and_are_counted(project):
    real = order_lines()
    real.to_csv("lines.csv", index=False)
    assert project("init", "lines.csv", "--to", "out").status == 0
    real.loc[3000:3024, "net total"] += 1
    real.loc[:19, "Ship Date"] = "12/31/2022"
    real.to_csv("lines.csv", index=False)
    result = project("run", "rowloom.yaml", "--name", "shop", "--generator", "cascade", *project.options)
    assert result.status == 0, result.err

    made = pd.read_parquet(project.latest / "lines.parquet")
    assert len(made) == len(real)
    assert ((made["qty"] * made["unit"]).round(2) == made["net total"]).all()
    assert made["net total"].max() > real["net total"].nlargest(10).min()  # no bound binds a derived value
    assert (made["Order Date"] <= made["Ship Date"]).all()
    places = made.loc[made["Postal Code"] > 0, ["City", "State", "Postal Code"]]
    assert len(places) > 0.7 * len(made)
    assert len(places.merge(real[list(places)].drop_duplicates())) == len(places)
    assert not any(made[name].isin(real[name]).any() for name in ("Customer ID", "Customer Name"))
    assert not re.search("Zorvik|Lonely", (project.latest / "lines.csv").read_text())

    text = report(project.latest / "report.html")
    assert re.search(r'"net total" == qty \* unit +25 ', text)
    assert re.search(r'"Order Date" <= "Ship Date" +those of under 10 people', text)
    assert re.search(r"JSON, arrays and binary were replaced.*never copied\. +x\[0\]<1", text)
