"""Draws a policy and its values: on a map if there is one, and otherwise as states by actions."""

import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from hf_agents._display.chart import draw_chart
from hf_agents._display.figure import Picture
from hf_agents._display.grid import Grid
from hf_agents._display.map import draw_map
from hf_agents._display.sheet import Sheet
from hf_agents._display.strategy_chart import MOST_ACTIONS, draw_strategy_chart

_LETTERS_PER_INCH = 14
_NO_BOUNDS = "No bounds are shown, since they say little beyond the declared ranges."
_STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "axes.titlesize": 11}


def picture_of(sheet: Sheet, grid: Grid | None) -> Figure:
    if not sheet.observations:
        raise ValueError(
            "No state has been seen, so there is nothing to draw. Learn first, or choose another step."
        )
    with matplotlib.rc_context(_STYLE):
        figure = Picture(layout="constrained", dpi=110)
        caption = _draw(figure, sheet, grid)
        hidden = sheet.bounds and np.isfinite(sheet.bounds).all() and not sheet.bounds_say_something
        claim = _NO_BOUNDS if hidden and not sheet.refuted else sheet.claim
        width = int(figure.get_figwidth() * _LETTERS_PER_INCH)
        title = f"REFUTED: {sheet.title}" if sheet.refuted else sheet.title
        colour = "firebrick" if sheet.refuted else "0.1"
        figure.suptitle(textwrap.fill(title, width * 2 // 3), fontweight="bold", color=colour)
        figure.supxlabel(textwrap.fill(f"{caption} {claim}".strip(), width), size=9, color=colour)
    return figure


def _draw(figure: Figure, sheet: Sheet, grid: Grid | None) -> str:
    """A map suits actions that lead in a direction, and a strategy chart suits a few others."""
    if grid is None:
        return draw_chart(figure, sheet)
    if not grid.arrows and len(set(sheet.choosers[0].likeliest()[0])) <= MOST_ACTIONS:
        return draw_strategy_chart(figure, sheet, grid)
    return draw_map(figure, sheet, grid)
