"""The README's chart."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw_chart(figures: Mapping[str, Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(9, 2.9), layout="constrained")
    figure.suptitle("A label encoder of 15 million entries, from the call to the closed file")
    colours = ["#1f6feb" if name.startswith("spoxlite") else "#8c959f" for name in figures]
    panels = [
        ("time", 1, "{:.2f} s", "Time"),
        ("memory", 2**20, "{:,.0f} MiB", "Peak extra memory"),
    ]
    for axes, (key, unit, form, title) in zip(
        figure.subplots(1, 2, sharey=True), panels, strict=True
    ):
        bars = axes.barh(
            list(figures), [each[key] / unit for each in figures.values()], color=colours
        )
        axes.bar_label(bars, fmt=form, padding=3)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set_xticks([])
        axes.margins(x=0.25)
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.axes[0].invert_yaxis()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spoxlite"}):
        figure.savefig(path, metadata={"Date": None})
