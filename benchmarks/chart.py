"""`python -m benchmarks.chart` draws the manual's chart from the manual's own table, so that the two agree."""

import re
from pathlib import Path

import matplotlib
from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (?P<work>.+?) \| .+? \| (?P<peer>.+?): .+? \| (?P<times>[\d.]+)x(?P<slower> slower)? \|$", re.M)


def rows():
    """Each row's label, and how many times as fast as its peer we are."""
    page = (DOCS / "performance.md").read_text("utf-8")
    section = page.partition("## Beside other products")[2].partition("\n## ")[0]
    for row in ROW.finditer(section):
        times = float(row["times"])
        yield f"{row['work']}\nbeside {row['peer']}".replace("`", ""), 1 / times if row["slower"] else times


def main():
    labels, speeds = zip(*reversed(list(rows())), strict=True)
    matplotlib.use("agg")
    pyplot.rcParams.update({"svg.fonttype": "none", "font.size": 9, "svg.hashsalt": "chart"})
    chart, axes = pyplot.subplots(figsize=(9, 0.42 * len(labels) + 1), layout="constrained")
    axes.barh(labels, [speed - 1 for speed in speeds], left=1, height=0.6, color="#2f6fde")
    for row, speed in enumerate(speeds):
        axes.text(max(speed, 1) * 1.05, row, f"{speed:.1f}x" if speed >= 1 else f"{1 / speed:.1f}x slower", va="center")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.7 * min(*speeds, 1), 2 * max(speeds)), xlabel="our speed over the peer's")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(DOCS / "performance.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
