"""Draws a policy and its values: on a map if there is one, and otherwise as states by actions."""

import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Patch, Rectangle

from hf_agents._display.figure import Picture
from hf_agents._display.grid import Grid
from hf_agents._display.sheet import Sheet, ShownPolicy
from hf_agents._display.text import label, rounded_alike

# These lengths are in inches.
_LEAST_WIDTH = 6
_MAPS_WIDTH, _MAPS_HEIGHT = 13, 9  # The most for all the maps of a figure together.
_CELL, _CELL_WITH_BOUNDS = 0.6, 0.95  # The longest side of a map's cell.
_ROOM_FOR_NUMBERS, _ROOM_FOR_LABELS = 0.55, 0.15  # The shortest side of a cell that holds them.
_ROW, _COLUMN, _LETTER, _BOUNDS_WIDTH, _VISITS_WIDTH = 0.27, 0.62, 0.075, 3.2, 1.5
_REFUTATION_HEIGHT = 0.4

_LETTERS_PER_INCH = 14
_PALETTE, _MOST_COLOURS = "Pastel1", 9  # A colour for each action.
_PALETTE_RANGE = -0.5, _MOST_COLOURS - 0.5
_NO_BOUNDS = "No bounds are shown, since they say little beyond the declared ranges."
_STYLE: dict[Any, Any] = {"text.parse_math": False, "text.usetex": False, "axes.titlesize": 11}

_MOST_STATES, _MOST_ACTIONS = 30, 16  # In a table of states by actions.

_LANDMARK_COLOURS = {"goal": "seagreen", "hole": "0.25", "cliff": "0.25"}
_ARROWS: dict[str, Any] = dict.fromkeys(("angles", "units", "scale_units"), "xy")
_ARROWS.update(scale=1, pivot="middle", headwidth=4, headlength=4, headaxislength=3.6)
_GLYPHS = {(0, -1): "←", (1, 0): "↓", (0, 1): "→", (-1, 0): "↑"}

_EMPTY_COLOUR = "0.93"
_LUMINANCE = 0.3, 0.59, 0.11  # The weights of red, green and blue.
_MOST_RULED = 64  # With more cells to a side, lines between them would hide them.


def picture_of(sheet: Sheet, grid: Grid | None) -> Figure:
    """Draw a map where actions lead in directions, a strategy chart for a few others, or a table."""
    if not sheet.observations:
        raise ValueError(
            "No state has been seen, so there is nothing to draw. Learn first, or choose another step."
        )
    with matplotlib.rc_context(_STYLE):
        figure = Picture(layout="constrained", dpi=110)
        if grid is None:
            caption = _draw_table(figure, sheet)
        elif grid.arrows or len(set(sheet.policies[0].likeliest()[0])) > _MOST_COLOURS:
            caption = _draw_map(figure, sheet, grid)
        else:
            caption = _draw_strategy_chart(figure, sheet, grid)
        if sheet.refuted:
            figure.set_figheight(figure.get_figheight() + _REFUTATION_HEIGHT)
        hidden = sheet.bounds and np.isfinite(sheet.bounds).all() and not sheet.bounds_say_something
        claim = _NO_BOUNDS if hidden and not sheet.refuted else sheet.claim
        width = int(figure.get_figwidth() * _LETTERS_PER_INCH)
        title = f"REFUTED: {sheet.title}" if sheet.refuted else sheet.title
        colour = "firebrick" if sheet.refuted else "0.1"
        figure.suptitle(textwrap.fill(title, width * 2 // 3), fontweight="bold", color=colour)
        figure.supxlabel(textwrap.fill(f"{caption} {claim}".strip(), width), size=9, color=colour)
    return figure


def _draw_table(figure: Figure, sheet: Sheet) -> str:
    """Draw a table of states by actions, beside each state's bounds, and return the caption."""
    size = len(sheet.observations)
    visits = np.zeros(size) if sheet.visits is None else sheet.visits
    rows = np.sort(np.argsort(-visits, kind="stable")[:_MOST_STATES])
    names = [label(sheet.observations[row], 34) for row in rows]
    if sheet.movers is not None:
        names = [f"{label(sheet.movers[row])}, {n}" for row, n in zip(rows, names, strict=True)]
    widths = [max(_COLUMN * min(p.actions.size, _MOST_ACTIONS), 2.8) for p in sheet.policies]
    if sheet.bounds is not None:
        widths.append(_BOUNDS_WIDTH)
    if sheet.visits is not None:
        widths.append(_VISITS_WIDTH)
    width = sum(widths) + _LETTER * max(map(len, names)) + 0.8
    figure.set_size_inches(max(width, _LEAST_WIDTH), _ROW * len(rows) + 2.0)
    [panels] = figure.subplots(1, len(widths), sharey=True, squeeze=False, width_ratios=widths)
    panels[0].set_yticks(range(len(rows)), names, size=9, family="monospace")
    panels[0].set_ylabel("observation")
    for policy, axes in zip(sheet.policies, panels, strict=False):
        _draw_actions(axes, sheet, policy, rows)
    if sheet.bounds is not None:
        _draw_bounds(panels[-2], sheet, rows)
    if sheet.visits is not None:
        _draw_visits(panels[-1], visits[rows])
    for axes in panels[len(sheet.policies) :]:
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)

    caption = ""
    if sheet.q_values is not None:
        caption = "Framed: the policy's choice. Grey: illegal or untried."
    if sheet.movers is not None or len(sheet.policies) > 1:
        caption += " Values are the first player's."
    if len(rows) < size:
        which = "first" if sheet.visits is None else "most visited"
        caption += f" These are the {len(rows)} {which} of {size:,} states."
    if max(policy.actions.size for policy in sheet.policies) > _MOST_ACTIONS:
        caption += f" Only the {_MOST_ACTIONS} most played actions are shown."
    return caption


def _draw_actions(axes: Axes, sheet: Sheet, policy: ShownPolicy, rows: np.ndarray) -> None:
    chances = policy.chances.dense(rows)
    ranks = np.sort(np.argsort(-np.nansum(chances, axis=0), kind="stable")[:_MOST_ACTIONS])
    chances = numbers = chances[:, ranks]
    if sheet.q_values is None:
        image = _shade(axes, chances, "Blues", aspect="auto", vmin=0, vmax=1)
        axes.set_title(f"{label(policy.name)}: probabilities" if policy.name else "Probabilities")
    else:
        numbers = sheet.q_values.dense(rows)[:, ranks]
        image = _shade(axes, numbers, "viridis", aspect="auto")
        axes.set_title("Estimated value of each action")
        for row, column in np.argwhere(chances > 0):
            frame = Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, fill=False, zorder=3)
            axes.add_patch(frame).set(edgecolor="red", linewidth=0.5 + 1.5 * chances[row, column])
    colours = _text_colours(image)
    known = np.isfinite(numbers)
    for (row, column), text in zip(np.argwhere(known), rounded_alike(numbers[known]), strict=True):
        _write(axes, row, column, text, colours[row, column], 8)
    names = [label(action, 16) for action in policy.names(ranks)]
    slant, anchor = (30, "right") if max(map(len, names)) > 7 else (0, "center")
    axes.set_xticks(range(len(ranks)), names, rotation=slant, ha=anchor)
    axes.set_xlabel("action")


def _draw_bounds(axes: Axes, sheet: Sheet, rows: np.ndarray) -> None:
    assert sheet.bounds is not None and sheet.estimate is not None
    places, bounded = range(len(rows)), sheet.bounds_say_something
    if bounded:
        axes.hlines(places, sheet.bounds[0][rows], sheet.bounds[1][rows], "orange", linewidth=6)
        for ends in sheet.bounds:  # These still show where the bounds meet.
            axes.plot(ends[rows], places, "|", color="darkorange", markersize=11)
    axes.plot(sheet.estimate[rows], places, "o", color="black", markersize=4)
    axes.set(title="Estimate (dot), and proved bounds" if bounded else "Estimate", xlabel="value")
    axes.grid(color="0.92")
    axes.set_axisbelow(True)


def _draw_visits(axes: Axes, visits: np.ndarray) -> None:
    bars = axes.barh(range(len(visits)), visits, color="0.7")
    axes.bar_label(bars, [f"{count:,}" for count in visits], padding=2, size=8)
    axes.set(title="Visits", xticks=[], xlim=(0, 1.8 * max(visits.max(), 1)))
    axes.spines["bottom"].set_visible(False)


def _draw_strategy_chart(figure: Figure, sheet: Sheet, grid: Grid) -> str:
    """Draw each cell in the colour of its action, beside any values, and return the caption."""
    known = [each for each in (sheet.estimate, sheet.visits) if each is not None]
    panels, side = _map_panels(figure, grid, 1 + len(known), _CELL)
    ranks, chances = sheet.policies[0].likeliest()
    played, colours = np.unique(ranks, return_inverse=True)
    names = [label(name, 16) for name in sheet.policies[0].names(played)]
    _shade_cells(panels[0], grid, colours, _PALETTE, Normalize(*_PALETTE_RANGE))
    panels[0].set_title("The action" if (chances == 1).all() else "The likeliest action")
    initials = [name[0].upper() if name[:1].isalpha() else name for name in names]
    short = initials if len(set(initials)) == len(names) else names
    if 0.11 * max(map(len, short)) <= side:
        for (row, column), colour in zip(grid.cells, colours, strict=True):
            _write(panels[0], row, column, short[colour], "0.2", min(11, 40 * side))
    key = [Patch(color=colormaps[_PALETTE](n), label=name) for n, name in enumerate(names)]
    panels[0].legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if sheet.estimate is not None:
        panels[1].set_title("Its estimated value")
        _shade_cells(panels[1], grid, sheet.estimate, "viridis", Normalize())
    return _finish_map(panels, sheet, grid, side)


def _draw_map(figure: Figure, sheet: Sheet, grid: Grid) -> str:
    """Draw the sheet's policy and values on the grid, and return the caption."""
    roomiest = _CELL if sheet.visits is None else _CELL_WITH_BOUNDS
    panels, side = _map_panels(figure, grid, 1 if sheet.visits is None else 2, roomiest)
    _draw_arrows(panels[0], sheet, grid, side)
    caption = _finish_map(panels, sheet, grid, side)
    if grid.inferred and grid.arrows:
        names = sheet.policies[0].names(grid.arrows)
        ways = (
            f"{_GLYPHS[w]} {label(n)}" for n, w in zip(names, grid.arrows.values(), strict=True)
        )
        caption += f" Arrows show where each action has mostly led: {', '.join(ways)}."
    all_point = np.isin(sheet.policies[0].likeliest()[0], list(grid.arrows)).all()
    if sheet.estimate is not None and not all_point:
        caption += " An action with no arrow is written out."
    return caption


def _map_panels(figure: Figure, grid: Grid, count: int, roomiest: float) -> tuple[Any, float]:
    """Size the figure for `count` maps. Return their axes, and the side of a cell in inches."""
    rows, columns = grid.shape
    across, down = (1, count) if columns >= 2 * rows else (count, 1)
    side = min(roomiest, _MAPS_WIDTH / (across * columns), _MAPS_HEIGHT / (down * rows))
    width, height = across * (side * columns + 1.1), down * (side * rows + 0.9) + 0.9
    figure.set_size_inches(max(width, _LEAST_WIDTH), height)
    return figure.subplots(down, across, squeeze=False).ravel(), side


def _finish_map(panels: Any, sheet: Sheet, grid: Grid, side: float) -> str:
    """Draw any uncertainty in the last panel, frame all of them, and return the caption."""
    if sheet.visits is not None:
        _draw_uncertainty(panels[-1], sheet, grid, side)
    for axes in panels:
        _draw_frame(axes, grid, side)
    cells = grid.shape[0] * np.isfinite(grid.ticks[1]).sum()
    return "Grey: never acted in." if len(grid.cells) + len(grid.landmarks) < cells else ""


def _shade_cells(
    axes: Axes, grid: Grid, numbers: np.ndarray, colours: str, scale: Normalize
) -> np.ndarray:
    """Shade each observation's cell by its number, and return the colour for text on each."""
    table = np.full(grid.shape, np.nan)
    table[*grid.cells.T] = numbers
    image = _shade(axes, table, colours, norm=scale)
    if colours != _PALETTE:  # Actions are named, and need no colour bar.
        width = 0.035 if grid.shape[1] < 2 * grid.shape[0] else 0.015
        beside = axes.inset_axes((1.02, 0, width, 1))
        axes.figure.colorbar(image, cax=beside, format="{x:zg}").minorticks_off()
    return _text_colours(image)[*grid.cells.T]


def _draw_arrows(axes: Axes, sheet: Sheet, grid: Grid, side: float) -> None:
    """Draw each state's likeliest action as an arrow, or else by name, above its value."""
    policy, numbers = sheet.policies[0], sheet.estimate
    ranks, chances = policy.likeliest()
    if numbers is not None:
        axes.set_title("The policy, and its estimated value")
        foreground = _shade_cells(axes, grid, numbers, "viridis", Normalize())
    else:
        numbers = chances if (chances < 1).any() else None
        axes.set_title("The action" if numbers is None else "The likeliest action, and its chance")
        colours = ranks % (_MOST_COLOURS - 1)  # The last one is grey.
        foreground = _shade_cells(axes, grid, colours, _PALETTE, Normalize(*_PALETTE_RANGE))
    texts = rounded_alike(numbers) if numbers is not None and side >= _ROOM_FOR_NUMBERS else []
    rows, columns = grid.cells.T
    if texts:
        rows = rows - 0.14  # The action moves up, to leave room for the number.
    for at, text in enumerate(texts):
        _write(axes, rows[at] + 0.42, columns[at], text, foreground[at])
    pointed = np.isin(ranks, list(grid.arrows))
    if pointed.any():
        down, across = np.array([grid.arrows[rank] for rank in ranks[pointed]]).T
        length = (0.42 if texts else 0.7) * np.sqrt(chances[pointed])
        arrows = columns[pointed], rows[pointed], across * length, down * length
        axes.quiver(
            *arrows, color=foreground[pointed].tolist(), width=0.045 if texts else 0.08, **_ARROWS
        )
    for at in np.flatnonzero(~pointed).tolist() if side >= _ROOM_FOR_LABELS else ():
        text = label(policy.names([ranks[at]])[0], max(int(11 * side), 3))
        _write(axes, rows[at], columns[at], text, foreground[at], min(12, 38 * side))


def _draw_uncertainty(axes: Axes, sheet: Sheet, grid: Grid, side: float) -> None:
    """Draw the bounds, or the visits if they say nothing. Darker cells are less certain."""
    assert sheet.visits is not None
    if sheet.bounds is None or not sheet.bounds_say_something:
        axes.set_title("How sure: visits")
        scale = LogNorm(1, max(sheet.visits.max(), 10))
        foreground = _shade_cells(axes, grid, np.maximum(sheet.visits, 1), "Oranges_r", scale)
        texts = [f"{count:,}" if count < 1e6 else f"{count:.2g}" for count in sheet.visits]
    else:
        axes.set_title("How sure: the bounds, shaded by their gap")
        lower, upper = sheet.bounds
        # A gap looks dark only if it is wide beside the values, as well as among the gaps.
        widest = max((upper - lower).max(), np.abs(sheet.bounds).max() / 2) or 1
        foreground = _shade_cells(axes, grid, upper - lower, "Oranges", Normalize(0, widest))
        ends = rounded_alike(upper, 1, sheet.estimate), rounded_alike(lower, -1, sheet.estimate)
        texts = list(map("≤ {}\n≥ {}".format, *ends))
    for at, text in enumerate(texts if side >= _ROOM_FOR_NUMBERS else ()):
        _write(axes, grid.cells[at, 0], grid.cells[at, 1], text, foreground[at], min(9, 13 * side))


def _draw_frame(axes: Axes, grid: Grid, side: float) -> None:
    """Draw the ticks, the titles of any blocks, and the landmarks."""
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
    for (row, column), name in grid.landmarks.items():
        axes.add_patch(
            Rectangle((column - 0.5, row - 0.5), 1, 1, fc=_LANDMARK_COLOURS[name], ec="white")
        )
        if side >= 2 * _ROOM_FOR_LABELS:
            _write(axes, row, column, name, "white", min(10, 18 * side))


def _shade(axes: Axes, numbers: np.ndarray, colours: str, **options: Any) -> AxesImage:
    """Draw `numbers` as shaded cells, with NaN left grey."""
    image = axes.imshow(numbers, colormaps[colours].with_extremes(bad=_EMPTY_COLOUR), **options)
    if max(numbers.shape) <= _MOST_RULED:
        rows, columns = (np.arange(side + 1) - 0.5 for side in numbers.shape)
        axes.hlines(rows, columns[0], columns[-1], "white", linewidth=1)
        axes.vlines(columns, rows[0], rows[-1], "white", linewidth=1)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def _text_colours(image: AxesImage) -> np.ndarray:
    """For each cell, black or white: whichever stands out from it."""
    colours = image.to_rgba(np.ma.asarray(image.get_array()))
    return np.where(colours[..., :3] @ _LUMINANCE < 0.5, "white", "black")


def _write(axes: Axes, row: float, column: float, text: str, colour: Any, size: float = 9) -> None:
    axes.text(column, row, text, color=colour, size=size, ha="center", va="center")
