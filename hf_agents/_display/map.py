"""A policy and its values on a map, beside a map of their uncertainty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hf_agents._display.grid import Grid
from hf_agents._display.shading import shade, text_colours, write
from hf_agents._display.sheet import Sheet
from hf_agents._display.text import label, rounded_alike

_ROOM_FOR_NUMBERS, _ROOM_FOR_LABELS = 0.55, 0.15  # The side of a cell, in inches.
_MARKS = {"goal": "seagreen", "hole": "0.25", "cliff": "0.25"}
_ARROWS: dict[str, Any] = dict.fromkeys(("angles", "units", "scale_units"), "xy")
_ARROWS.update(scale=1, pivot="middle", headwidth=4, headlength=4, headaxislength=3.6)
_GLYPHS = {(0, -1): "←", (1, 0): "↓", (0, 1): "→", (-1, 0): "↑"}


def draw_map(figure: Figure, sheet: Sheet, grid: Grid) -> str:
    """Draw the sheet's policy and values on the grid, and return the caption."""
    (rows, columns), panels = grid.shape, 1 if sheet.visits is None else 2
    stacked = columns >= 2 * rows
    across, down = (1, panels) if stacked else (panels, 1)
    side = min(0.95 if panels == 2 else 0.6, 10 / (across * columns), 8 / (down * rows))
    width, height = across * (side * columns + 1.1), down * (side * rows + 0.6) + 0.9
    figure.set_size_inches(max(width, 6), height + 0.4 * bool(sheet.refuted))
    all_axes = figure.subplots(down, across, squeeze=False).ravel()
    _draw_policy(all_axes[0], sheet, grid, side)
    if sheet.visits is not None:
        draw_uncertainty(all_axes[1], sheet, grid, side)
    for axes in all_axes:
        draw_frame(axes, grid, side)

    caption = "Grey: never acted in." if len(grid.cells) + len(grid.marks) < rows * columns else ""
    if grid.inferred and grid.arrows:
        names = sheet.choosers[0].names(grid.arrows)
        ways = (
            f"{_GLYPHS[w]} {label(n)}" for n, w in zip(names, grid.arrows.values(), strict=True)
        )
        caption += f" Arrows show where each action has mostly led: {', '.join(ways)}."
    if not np.isin(sheet.choosers[0].likeliest()[0], list(grid.arrows)).all():
        caption += " An action with no arrow is written out." * (sheet.estimate is not None)
    return caption


def shade_cells(
    axes: Axes, grid: Grid, numbers: np.ndarray, colours: str, scale: Normalize, bar: bool = True
) -> np.ndarray:
    """Shade each observation's cell by its number, and return the colour for text on each."""
    table = np.full(grid.shape, np.nan)
    table[*grid.cells.T] = numbers
    image = shade(axes, table, colours, norm=scale)
    if bar:
        beside = axes.inset_axes(
            (1.02, 0, 0.035 if grid.shape[1] < 2 * grid.shape[0] else 0.015, 1)
        )
        axes.figure.colorbar(image, cax=beside, format="{x:zg}").minorticks_off()
    return text_colours(image)[*grid.cells.T]


def _draw_policy(axes: Axes, sheet: Sheet, grid: Grid, side: float) -> None:
    chooser, numbers = sheet.choosers[0], sheet.estimate
    ranks, chances = chooser.likeliest()
    if numbers is not None:
        axes.set_title("The policy, and its estimated value")
        foreground = shade_cells(axes, grid, numbers, "viridis", Normalize())
    else:
        numbers = chances if (chances < 1).any() else None
        axes.set_title("The action" if numbers is None else "The likeliest action, and its chance")
        foreground = shade_cells(axes, grid, ranks % 8, "Pastel1", Normalize(-0.5, 8.5), bar=False)
    texts = rounded_alike(numbers) if numbers is not None and side >= _ROOM_FOR_NUMBERS else []
    rows, columns = grid.cells[:, 0] - 0.14 * bool(texts), grid.cells[:, 1]
    for at, text in enumerate(texts):
        write(axes, rows[at] + 0.42, columns[at], text, foreground[at])
    pointed = np.isin(ranks, list(grid.arrows))
    if pointed.any():
        down, across = np.array([grid.arrows[rank] for rank in ranks[pointed]]).T
        length = (0.42 if texts else 0.7) * np.sqrt(chances[pointed])
        arrows = columns[pointed], rows[pointed], across * length, down * length
        axes.quiver(
            *arrows, color=foreground[pointed].tolist(), width=0.045 if texts else 0.08, **_ARROWS
        )
    for at in np.flatnonzero(~pointed).tolist() if side >= _ROOM_FOR_LABELS else ():
        text = label(chooser.names([ranks[at]])[0], max(int(11 * side), 3))
        write(axes, rows[at], columns[at], text, foreground[at], min(12, 38 * side))


def draw_uncertainty(axes: Axes, sheet: Sheet, grid: Grid, side: float) -> None:
    """Draw the bounds, or the visits if they say nothing. Darker cells are less certain."""
    assert sheet.visits is not None
    if sheet.bounds is None or not sheet.bounds_say_something:
        axes.set_title("How sure: visits")
        scale = LogNorm(1, max(sheet.visits.max(), 10))
        foreground = shade_cells(axes, grid, np.maximum(sheet.visits, 1), "Oranges_r", scale)
        texts = [f"{count:,}" if count < 1e6 else f"{count:.2g}" for count in sheet.visits]
    else:
        axes.set_title("How sure: the bounds, shaded by their gap")
        lower, upper = sheet.bounds
        # A gap looks dark only if it is wide beside the values, as well as among the gaps.
        widest = max((upper - lower).max(), np.abs(sheet.bounds).max() / 2) or 1
        foreground = shade_cells(axes, grid, upper - lower, "Oranges", Normalize(0, widest))
        ends = rounded_alike(upper, 1, sheet.estimate), rounded_alike(lower, -1, sheet.estimate)
        texts = list(map("≤ {}\n≥ {}".format, *ends))
    for at, text in enumerate(texts if side >= _ROOM_FOR_NUMBERS else ()):
        write(axes, grid.cells[at, 0], grid.cells[at, 1], text, foreground[at], min(9, 13 * side))


def draw_frame(axes: Axes, grid: Grid, side: float) -> None:
    for axis, ticks in zip((axes.yaxis, axes.xaxis), grid.ticks, strict=True):
        places = np.flatnonzero(~np.isnan(ticks))[:: int(np.ceil(0.18 / side))]
        axis.set_ticks(places, [f"{ticks[place]:g}" for place in places], size=8, color="0.4")
    names = [label(grid.names[axis], 30) if grid.names else "" for axis in grid.order]
    axes.set(ylabel=names[0], xlabel=names[1])
    if grid.blocks:
        width = (grid.shape[1] + 1) / len(grid.blocks)
        titles = [f"{names[2] or f'number {grid.order[2] + 1}'} = {x:g}" for x in grid.blocks]
        above = axes.secondary_xaxis("top")
        above.set_ticks(width * np.arange(len(titles)) + width / 2 - 1, titles, size=9)
        above.tick_params(length=0)
        above.spines[:].set_visible(False)
        for block in range(1, len(titles)):
            axes.axvspan(block * width - 1.5, block * width - 0.5, color="white", zorder=3)
    for (row, column), name in grid.marks.items():
        axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, fc=_MARKS[name], ec="white"))
        if side >= 2 * _ROOM_FOR_LABELS:
            write(axes, row, column, name, "white", min(10, 18 * side))
