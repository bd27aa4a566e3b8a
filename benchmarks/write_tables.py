"""Rewrites the tables between the markers in docs/benchmarks.md from the results of compare.py."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from compare import TUNED, UNTUNED

DOC = Path(__file__).parents[1] / "docs" / "benchmarks.md"
FORMATS = {"fit": ".1f", "sample": ".2f", "shape": ".2f", "trend": ".2f"}
FORMATS |= dict.fromkeys(["detect", "apart", "neural", "c2st"], ".3f") | {"utility": ".3f", "memorised": ".1f"}
HEADINGS = ["Table", "Generator", "Fit s", "Sample s", "Shape", "Trend", *list(FORMATS)[4:]]


def figure(value: float, spec: str) -> str:
    if np.isnan(value):
        return ""
    return format(value, ",.0f" if value >= 1000 else ".1f" if value >= 5 and spec.endswith("3f") else spec)


def markdown(means: pd.DataFrame, tables: list[str], contestants: list[str]) -> str:
    rows = [
        [table.title(), name, *(figure(means.loc[(table, name), key], spec) for key, spec in FORMATS.items())]
        for table in tables
        for name in contestants
        if (table, name) in means.index
    ]
    return "\n".join("| " + " | ".join(row) + " |" for row in [HEADINGS, ["---"] * len(HEADINGS), *rows])


def speed_up(means: pd.DataFrame, ours: str, peer: str, key: str) -> float:
    return float(np.exp(np.log(means[key].xs(peer, level=1) / means[key].xs(ours, level=1)).mean()))


if __name__ == "__main__":
    means = pd.read_json(sys.argv[1], lines=True).groupby(["table", "contestant"]).mean()
    fit, sample = (speed_up(means, "cascade", "TabularARGN", key) for key in ("fit", "sample"))
    small = speed_up(means, "forest", "ForestDiffusion-small", "fit")
    parts = {
        "cascade": f"{markdown(means, TUNED, ['cascade', 'TabularARGN'])}\n\n"
        f"As geometric means, the cascade fits {fit:.1f} times and samples {sample:.1f} times faster than TabularARGN.",
        "forest": f"{markdown(means, TUNED, ['forest', 'forest-vp', 'ForestDiffusion-small'])}\n\n"
        f"On Magic, `forest` fits {small:.1f} times faster than ForestDiffusion-small.",
        "untuned": markdown(means, UNTUNED, ["cascade"]),
        "effort": markdown(means, TUNED, ["cascade-quick", "cascade-best"]),
    }
    text = DOC.read_text()
    for name, part in parts.items():
        text = re.sub(f"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", f"\n{part}\n\n", text, count=1, flags=re.DOTALL)
    DOC.write_text(text)
