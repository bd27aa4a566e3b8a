"""Charts as SVG images in data URLs, in which no label can act as markup."""

import base64
import io
import warnings
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from rowloom.expectations.report.cells import NULL

REAL, SYNTHETIC = "#a9b4c0", "#1565c0"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "rowloom",
    "text.parse_math": False,
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": REAL,
    "xtick.color": "#44505c",
    "ytick.color": "#44505c",
    "xtick.major.size": 2,
    "ytick.major.size": 2,
}


# The two versions of a report hold the same charts.
@lru_cache(maxsize=2_000)
def column(names: tuple[str, ...], real: tuple[float, ...], synthetic: tuple[float, ...], ordered: bool) -> str:
    with mpl.rc_context(STYLE):
        axes = _cleared(ordered)
        if ordered:
            edges, ticks = np.arange(len(names) + 1), _ticks(names)
            axes.stairs(real, edges, fill=True, color=REAL)
            axes.stairs(synthetic, edges, color=SYNTHETIC, linewidth=1.5)
            axes.set_xticks([i + 0.5 * (names[i] == NULL) for i in ticks], [_cut(names[i], 16) for i in ticks])
        else:
            at = np.arange(len(names))
            axes.barh(at - 0.2, real, 0.4, color=REAL)
            axes.barh(at + 0.2, synthetic, 0.4, color=SYNTHETIC)
            axes.set_yticks(at, [_cut(name, 18) for name in names])
            axes.set_ylim(max(len(names), 3) - 0.5, -0.6)
        return _url(_figure(ordered))


def pairs(names: Sequence[str], gaps: Sequence[Sequence[float]]) -> str:
    with mpl.rc_context(STYLE):
        side = 0.2 * len(names)
        figure = Figure(figsize=(side + 2.4, side + 1.4), layout="constrained")
        axes, reach = figure.add_subplot(), max(0.2, np.abs(gaps).max())
        mesh = axes.pcolormesh(gaps, cmap="RdBu_r", vmin=-reach, vmax=reach, edgecolor="white", linewidth=0.5)
        at, names = np.arange(len(names)) + 0.5, [_cut(name, 18) for name in names]
        axes.set_xticks(at, names, rotation=90)
        axes.set_yticks(at, names)
        axes.invert_yaxis()
        figure.colorbar(mesh, shrink=0.7)
        return _url(figure)


@cache
def _figure(ordered: bool) -> Figure:
    """One serves every column, as making axes and their ticks takes longer than drawing them."""
    figure = Figure(figsize=(3.2, 1.8))
    axes = figure.add_axes((0.15, 0.14, 0.8, 0.81) if ordered else (0.4, 0.14, 0.55, 0.84))
    shares = axes.yaxis if ordered else axes.xaxis
    shares.set_major_locator(MaxNLocator(3, integer=True))
    shares.set_major_formatter(PercentFormatter(decimals=0))
    return figure


def _cleared(ordered: bool) -> Axes:
    (axes,) = _figure(ordered).axes
    for patch in list(axes.patches):
        patch.remove()
    axes.containers.clear()
    axes.relim()
    return axes


def _ticks(names: Sequence[str]) -> list[int]:
    """As many ranges as there is room to name, and the nulls."""
    room = np.clip(30 // (min(max(map(len, names)), 16) + 2), 2, 5)
    stride = -(-len(names) // room)
    if names[-1] == NULL:
        return [*range(stride // 4, len(names) - stride * 2 // 3 - 1, stride), len(names) - 1]
    return list(range(stride // 4, len(names), stride))


def _cut(text: str, length: int) -> str:
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= length else text[: length - 1] + "…"


def _url(figure: Figure) -> str:
    svg = io.BytesIO()
    # The browser draws the text, so a glyph that Matplotlib's own font lacks does not matter.
    with warnings.catch_warnings(action="ignore"):
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
