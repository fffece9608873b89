"""Draw docs/performance.svg from the first table of docs/performance.md: python -m benchmarks.chart."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def draw():
    table = PAGE.read_text(encoding="utf-8").split("| work |")[1].split("\n\n")[0]
    rows = re.findall(r"^\| (.+?) \|.*\| ([\d.]+)x \|$", table, re.MULTILINE)[::-1]
    figure = Figure(figsize=(7.5, 0.42 * len(rows) + 0.9), layout="constrained")
    axes = figure.add_subplot()
    ratios = [float(ratio) for _, ratio in rows]
    bars = axes.barh([name.replace("`", "") for name, _ in rows], ratios, color="#2f6690")
    axes.bar_label(bars, fmt="%.1fx", padding=3)
    axes.axvline(1, color="#c8553d", linewidth=1)
    axes.set_xlabel("times as fast as MLlib ALS (the line), on two cores")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.1)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "performance"}):
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw()
