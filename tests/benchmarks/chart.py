"""The chart of the docs."""

import matplotlib
from matplotlib.figure import Figure


def draw(bars, path):
    """``bars`` has, by workload, the peer's cost divided by ours."""
    ratios = list(bars.values())
    # Text stays text, and ids and metadata don't change from one run to the next.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9}):
        figure = Figure(figsize=(8, 0.8 + 0.22 * len(bars)), layout="constrained")
        axes = figure.subplots()
        drawn = axes.barh(list(bars), [ratio - 1 for ratio in ratios], left=1, color="#2962a8")
        axes.bar_label(drawn, [f"{ratio:.1f}×" for ratio in ratios], padding=3)
        axes.set_xscale("log")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1×", "2×", "5×", "10×", "20×", "50×"])
        axes.set_xlim(min(1, *ratios), max(ratios) * 1.4)
        axes.set_ylim(len(bars) - 0.4, -0.6)
        axes.set_xlabel("The peer's cost, divided by that of anyio-events")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
