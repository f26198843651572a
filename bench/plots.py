"""A picture for each suite that records series, with a panel for each data set."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bench.engines import ENGINES
from bench.results import NO_SEARCH, Series

AXIS_LABELS = {
    "search": ("recall@10", "queries a second, one client"),
    "steady": ("seconds since the writes began", "median search latency, ms"),
    "churn": ("rounds of replacing 5% of the rows", "recall@10"),
}


def draw_panel(axes: Axes, suite: str, lines: list[Series]) -> None:
    for line in lines:
        x, y = zip(*line.points, strict=True)
        if line.engine == NO_SEARCH:
            axes.axhline(y[0], color="grey", linestyle="--", label="ten rows, no search")
        else:
            colour = f"C{list(ENGINES).index(line.engine)}"
            axes.plot(x, y, marker="o", markersize=3, color=colour, label=line.engine)
    axes.set(title=lines[0].data, xlabel=AXIS_LABELS[suite][0], ylabel=AXIS_LABELS[suite][1])
    if suite != "churn":
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    if suite == "search":
        axes.set_xlim(max(0.8, axes.get_xlim()[0]), 1)
        axes.locator_params(axis="x", nbins=4)
    axes.grid(alpha=0.3)
    axes.legend()


def draw_plots(series: list[Series], folder: Path) -> None:
    for suite in {line.suite for line in series}:
        own = [line for line in series if line.suite == suite]
        sets = list(dict.fromkeys(line.data for line in own))
        figure = Figure(figsize=(max(7, 4.5 * len(sets)), 4), layout="constrained")
        for axes, data in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
            draw_panel(axes, suite, [line for line in own if line.data == data])
        figure.savefig(folder / f"{suite}.png", dpi=110)
