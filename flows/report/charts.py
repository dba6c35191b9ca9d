"""The report's charts, as SVG images inside the page, and a sweep's."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import shorten
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coevo_core.records import Score
from flows.console import Row

BLUE, ORANGE, GREY = "#1f5fa8", "#c8650d", "#7b8591"
WIDTH, HEIGHT = 9.6, 2.5  # inches
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "coevo",  # or ids are random, and equal runs give different pages
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@matplotlib.rc_context(STYLE)
def changes(scores: Sequence[Score], metrics: Sequence[str]) -> str:
    """One set's change from the base model, by round, with a panel per metric."""
    figure, panels = _figure(len(metrics))
    for panel, metric in zip(panels, metrics, strict=True):
        panel.axhline(0, color=GREY, linewidth=0.8)
        for grading, colour, shift in (("lenient", BLUE, -0.04), ("strict", ORANGE, 0.04)):
            rows = [row for row in scores if (row.metric, row.grading) == (metric, grading)]
            rounds = [row.round + shift * bool(row.round) for row in rows]
            points, lows, highs = (
                [100 * (getattr(row, name) or 0) for row in rows]
                for name in ("change", "change_low", "change_high")
            )
            panel.plot(rounds, points, "o-", color=colour, markersize=4, label=grading)
            panel.vlines(rounds, lows, highs, color=colour, alpha=0.6)
        panel.set(title=metric, xlabel="round")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("change, in points")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    return _embedded(figure)


@matplotlib.rc_context(STYLE)
def agreement(counts: Sequence[Row], samples: int) -> str:
    """The histogram of the votes' agreement, with a panel for each of the last rounds."""
    rounds = sorted({row["round"] for row in counts})[-6:]
    figure, panels = _figure(len(rounds))
    for panel, round in zip(panels, rounds, strict=True):
        rows = [row for row in counts if row["round"] == round]
        levels, kept, dropped = (
            [row[key] for row in rows] for key in ("agreement", "kept", "dropped")
        )
        panel.bar(levels, kept, 0.8 / samples, color=BLUE, label="kept")
        panel.bar(levels, dropped, 0.8 / samples, bottom=kept, color="#c5cbd3", label="dropped")
        panel.set(
            title=f"round {round}", xlabel="agreement", xlim=(-0.5 / samples, 1 + 0.5 / samples)
        )
        panel.set_xticks([0, 0.5, 1])
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].set_ylabel("questions")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    return _embedded(figure)


@matplotlib.rc_context(STYLE)
def training(steps: Sequence[Row]) -> str:
    figure, panels = _figure(2, same_scale=False)
    for panel, measure in zip(panels, ("reward", "entropy"), strict=True):
        for role, colour in (("solver", BLUE), ("challenger", ORANGE)):
            own = [row for row in steps if row["role"] == role]
            if not own:
                continue
            times, values = ([row[key] for row in own] for key in ("time", measure))
            panel.plot(times, values, "o-", color=colour, markersize=3, label=role)
        panel.set(title=measure, xlabel="rounds trained", xlim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    return _embedded(figure)


@matplotlib.rc_context(STYLE)
def draw_gains(curves: Mapping[str, Sequence[tuple[int, Score]]], budget: int, file: Path) -> None:
    """Each arm's change against its tokens, with the interval at its last round."""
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


def _figure(panels: int, same_scale: bool = True) -> tuple[Figure, list[Any]]:
    figure = Figure((min(WIDTH, 1.6 + 4 * panels), HEIGHT), layout="constrained")
    return figure, list(figure.subplots(1, panels, sharey=same_scale, squeeze=False)[0])


def _embedded(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
