"""Draws a sweep's chart of gain against cost."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from coevo_core.records import Score

GREY = "#7b8591"
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@matplotlib.rc_context(STYLE)
def draw_gains(curves: Mapping[str, Sequence[tuple[int, Score]]], budget: int, file: Path) -> None:
    """Plots each arm's change against its tokens, with the interval at its last round."""
    figure = Figure((8, 4 + 0.2 * len(curves)), layout="constrained")
    panel = figure.subplots()
    panel.axhline(0, color=GREY, linewidth=0.8)
    panel.axvline(budget, color=GREY, linewidth=0.8, linestyle=":")
    for name, gains in curves.items():
        tokens, last = gains[-1]
        costs = [0, *(cost for cost, _ in gains)]
        points = [0, *(100 * (row.change or 0) for _, row in gains)]
        (line,) = panel.plot(costs, points, "o-", markersize=4, label=shorten(name, 100))
        ends = [100 * (end or 0) for end in (last.change_low, last.change_high)]
        panel.plot([tokens] * 2, ends, "_-", color=line.get_color(), alpha=0.6)
    panel.set(
        title=f"{last.grading} {last.metric} on {last.dataset}, with 95% intervals",
        xlabel="tokens sampled for training; the dotted line is the budget",
        ylabel="change, in points",
    )
    panel.xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(loc="outside lower left")
    figure.savefig(file, dpi=130)
