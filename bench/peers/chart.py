from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from peers.results import Result
from peers.work import Work

COLOURS = {"DGL": "#d55e00", "torch RPC": "#e69f00", "Redis": "#999999", "Gloo": "#009e73"}
OURS = "#0072b2"


def draw(works: list[tuple[Work, list[Result]]], path: Path) -> None:
    """A bar is a median time, as a share of DGL's."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure = Figure((8, 0.15 * sum(len(results) + 1 for _, results in works) + 0.5))
    axes = figure.subplots()
    middles, top = [], 0.0
    for _, results in works:
        unit = next(result.ms() for result in results if result.entry.system == "DGL")
        for row, result in enumerate(results):
            system = result.entry.system if row else "Rowfleet"
            length = min(result.ms() / unit, 1.25)
            axes.barh(top + row, length, 0.85, color=COLOURS.get(system, OURS))
            cut = "\N{HORIZONTAL ELLIPSIS} " if length < result.ms() / unit else ""
            label = f"{cut}{system} {result.ms():.3g} ms"
            weight = "normal" if row else "bold"
            axes.text(length + 0.01, top + row, label, va="center", size=8, weight=weight)
        middles.append(top + (len(results) - 1) / 2)
        top += len(results) + 0.8
    axes.set_yticks(middles, [work.title for work, _ in works])
    axes.set(xlim=(0, 1.6), ylim=(top - 1, -1), xticks=[0, 0.25, 0.5, 0.75, 1])
    axes.set_xlabel("median time, as a share of DGL's (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.tight_layout()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
