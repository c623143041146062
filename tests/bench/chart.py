"""Draws how many times better than its peer each figure is. Usage: chart.py FIGURES.json CHART.png"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

figures = [row for row in json.loads(Path(sys.argv[1]).read_text()) if row["times"] and row["times"] > 1][
    ::-1
]
chart = Figure(figsize=(9, 1.2 + 0.28 * len(figures)), layout="constrained")
axes = chart.subplots()
names, ratios = [row["name"] for row in figures], [row["ratio"] for row in figures]
colours = ["#3b7dd8" if row["ratio"] >= row["times"] else "#d9822b" for row in figures]
axes.barh(names, ratios, color=colours)
for position, row in enumerate(figures):
    axes.text(max(row["ratio"], row["times"]) * 1.06, position, f"{row['ratio']:.1f}×", va="center")
axes.scatter(
    [row["times"] for row in figures], names, marker="|", s=200, color="black", label="target", zorder=3
)
axes.set(
    xscale="log", xlim=(1, max(ratios, default=1) * 2), xlabel="times better than its peer in the same run"
)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(loc="lower right", frameon=False)
chart.savefig(sys.argv[2], dpi=110)
