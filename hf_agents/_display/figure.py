"""The figure that every plot returns, and the plots of bounds and of costs.

Matplotlib is slow to import, so import this module and pictures.py only where they are used.
"""

import io
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from hf_agents._files.paths import expanded, replacing

FILE_DPI = 130


class Picture(Figure):
    """A figure that a notebook always shows, and whose file replaces another only once it is whole."""

    def savefig(self, fname: Any, **options: Any) -> None:
        if not isinstance(fname, str | os.PathLike):
            return super().savefig(fname, **options)
        path = expanded(fname)
        if not options.get("format"):
            options["format"] = path.suffix[1:] or matplotlib.rcParams["savefig.format"]
            path = path if path.suffix else path.with_name(f"{path.name}.{options['format']}")
        super().savefig(image := io.BytesIO(), **options)
        with replacing(path) as file:
            file.write(image.getvalue())

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def image_format(path: Path) -> str:
    """Return the format that a file's suffix asks for, or raise if Matplotlib cannot write it."""
    suffix = path.suffix[1:].lower() or "png"
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"Cannot draw a .{suffix} file. End the name in .png, .svg or .pdf.")
    return suffix


def bounds_picture(
    title: str, history: Sequence[Any], optimum: float | None, is_game: bool
) -> Figure:
    """Draw the bounds of a history of certificates against the episodes played."""
    figure = Picture(figsize=(7, 4), layout="constrained")
    axes, shown = figure.subplots(), [each for each in history if each.episodes > 0] or history
    episodes, lower, upper = np.array([(c.episodes, c.lower, c.upper) for c in shown]).T
    axes.set(xlabel="episodes", ylabel="expected return")
    axes.set_xscale("log" if episodes.all() else "linear")
    axes.fill_between(episodes, lower, upper, alpha=0.15)
    above = "the minimiser concedes" if is_game else "the optimal value is"
    below = "the maximiser secures" if is_game else "the policy's value is"
    axes.plot(episodes, upper, label=f"{above} at most")
    axes.plot(episodes, lower, label=f"{below} at least")
    if optimum is not None:
        axes.axhline(optimum, color="black", linestyle=":", label="exact optimum")
    claim = f"bounds at {100 * (1 - shown[0].delta):.10g}% confidence"
    if history[-1].refuted:
        claim = "REFUTED by the data, so these bounds do not hold"
    axes.set_title(f"{title}: {claim}", parse_math=False)
    axes.legend()
    return figure


def frontier_picture(
    title: str,
    frontier: np.ndarray,
    estimate: tuple[float, float],
    corner: tuple[float, float],
    limit: float,
) -> Figure:
    """Draw return against cost: the estimated frontier, the limit, and what is proved of the policy.

    Each point is a (cost, return). The `corner` is the proved highest cost and lowest return.
    """
    figure = Picture(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(*frontier.T, color="gray", marker=".", label="the best policies (estimated)")
    axes.axvline(limit, color="firebrick", linestyle="--", label=f"the limit, {limit:g}")
    axes.plot(*estimate, "o", color="C0", label="the policy (estimated)")
    # A frontier that runs on far beyond the limit is cut short.
    low, high = frontier[0, 0], max(limit, estimate[0])
    left, right = min(low, limit), max(min(frontier[-1, 0], low + 4 * (high - low)), high)
    if math.isfinite(corner[0]):
        right = max(right, corner[0])
    margin = 0.05 * (right - left) or 1
    axes.set_xlim(left - margin, right + margin)
    if math.isfinite(corner[0]):
        if math.isfinite(corner[1]):
            axes.plot(*corner, "s", color="C2")
        bottom, top = axes.set_ylim(axes.get_ylim())
        box = [left - margin, corner[0]], max(corner[1], bottom), top
        axes.fill_between(*box, color="C2", alpha=0.15, label="the policy is in here (proved)")
    axes.set(xlabel="expected cost", ylabel="expected return")
    axes.set_title(title, parse_math=False)
    axes.legend(loc="lower right")
    return figure


def points_picture(
    title: str, points: np.ndarray, coordinates: list[int], q_values: np.ndarray, actions: list[str]
) -> Figure:
    """Draw the value and the best action of each point, which has two coordinates of an observation."""
    figure = Picture(figsize=(10, 4.2), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    values = left.scatter(*points.T, c=q_values.max(axis=1), s=8, linewidths=0)
    figure.colorbar(values, label="estimated value, with the planner's discount")
    colours = matplotlib.colormaps["coolwarm"].resampled(len(actions))
    limits: Any = {"vmin": -0.5, "vmax": len(actions) - 0.5}
    best = right.scatter(
        *points.T, c=q_values.argmax(axis=1), s=8, linewidths=0, cmap=colours, **limits
    )
    figure.colorbar(best, label="action").set_ticks(range(len(actions)), labels=actions)
    for axes in (left, right):
        axes.set_xlabel(f"observation[{coordinates[0]}]")
    left.set_ylabel(f"observation[{coordinates[1]}]")
    figure.suptitle(title, parse_math=False)
    return figure
