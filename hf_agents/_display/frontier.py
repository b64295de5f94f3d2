"""Reward against cost: the estimated frontier, the limit, and what is proved of the policy."""

import math

import numpy as np
from matplotlib.figure import Figure

from hf_agents._display.figure import Picture


def frontier_picture(
    title: str,
    frontier: np.ndarray,
    estimate: tuple[float, float],
    corner: tuple[float, float],
    limit: float,
) -> Figure:
    """Each point is a (cost, return). The `corner` is the proved highest cost and lowest return."""
    figure = Picture(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(*frontier.T, color="gray", marker=".", label="the best policies (estimated)")
    axes.axvline(limit, color="firebrick", linestyle="--", label=f"the limit, {limit:g}")
    axes.plot(*estimate, "o", color="C0", label="the policy (estimated)")
    low, high = frontier[0, 0], max(limit, estimate[0])
    right = max(
        min(frontier[-1, 0], low + 4 * (high - low)),
        high,
        corner[0] if math.isfinite(corner[0]) else high,
    )
    left, margin = min(low, limit), 0.05 * (right - min(low, limit)) or 1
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
