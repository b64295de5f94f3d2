"""`--plot`: the bounds as they close."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from hf_agents import Certificate
from hf_agents._display.figure import Picture


def image_format(path: Path) -> str:
    known = FigureCanvasBase.get_supported_filetypes()
    suffix = path.suffix[1:].lower() or "png"
    if suffix not in known:
        raise ValueError(f"Cannot draw a .{suffix} file. End the name in .png, .svg or .pdf.")
    return suffix


def bounds_figure(
    title: str, history: Sequence[Certificate], optimum: float | None, is_game: bool
) -> Figure:
    figure = Picture(figsize=(7, 4), layout="constrained")
    axes, shown = figure.subplots(), [each for each in history if each.episodes > 0] or history
    episodes, lower, upper = np.array([(c.episodes, c.lower, c.upper) for c in shown]).T
    ends = ("the minimiser concedes at most", "the maximiser secures at least")
    labels = ends if is_game else ("the optimal value is at most", "the policy's value is at least")
    axes.set(
        xscale="log" if episodes.all() else "linear", xlabel="episodes", ylabel="expected return"
    )
    axes.fill_between(episodes, lower, upper, alpha=0.15)
    for values, label in zip((upper, lower), labels, strict=True):
        axes.plot(episodes, values, label=label)
    if optimum is not None:
        axes.axhline(optimum, color="black", linestyle=":", label="exact optimum")
    claim = f"bounds at {100 * (1 - shown[0].delta):.10g}% confidence"
    claim = "REFUTED by the data, so these bounds do not hold" if history[-1].refuted else claim
    axes.set_title(f"{title}: {claim}", parse_math=False)
    axes.legend()
    return figure
