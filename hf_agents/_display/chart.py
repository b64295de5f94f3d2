"""A policy and its values as a table of states by actions, beside each state's bounds."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hf_agents._display.shading import shade, text_colours, write
from hf_agents._display.sheet import Chooser, Sheet
from hf_agents._display.text import label, rounded_alike

_MOST_STATES, _MOST_ACTIONS = 30, 16
_ROW, _COLUMN, _LETTER = 0.27, 0.62, 0.075  # In inches.


def draw_chart(figure: Figure, sheet: Sheet) -> str:
    """Draw the sheet's policy and values, and return the caption."""
    size = len(sheet.observations)
    visits = np.zeros(size) if sheet.visits is None else sheet.visits
    rows = np.sort(np.argsort(-visits, kind="stable")[:_MOST_STATES])
    names = [label(sheet.observations[row], 34) for row in rows]
    if sheet.movers is not None:
        names = [f"{label(sheet.movers[row])}, {n}" for row, n in zip(rows, names, strict=True)]
    widths = [max(_COLUMN * min(c.actions.size, _MOST_ACTIONS), 2.8) for c in sheet.choosers]
    widths += [3.2] * (sheet.bounds is not None) + [1.5] * (sheet.visits is not None)
    width = sum(widths) + _LETTER * max(map(len, names)) + 0.8
    figure.set_size_inches(max(width, 6), _ROW * len(rows) + 2.0 + 0.4 * bool(sheet.refuted))
    panels = list(
        figure.subplots(1, len(widths), sharey=True, squeeze=False, width_ratios=widths)[0]
    )
    panels[0].set_yticks(range(len(rows)), names, size=9, family="monospace")
    panels[0].set_ylabel("observation")
    for chooser, axes in zip(sheet.choosers, panels, strict=False):
        _draw_actions(axes, sheet, chooser, rows)
    if sheet.bounds is not None:
        _draw_bounds(panels[-2], sheet, rows)
    if sheet.visits is not None:
        _draw_visits(panels[-1], visits[rows])
    for axes in panels[len(sheet.choosers) :]:
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)

    caption = "Framed: the policy's choice. Grey: illegal or untried." * (
        sheet.q_values is not None
    )
    if sheet.movers is not None or sheet.choosers[1:]:
        caption += " Values are the first player's."
    if len(rows) < size:
        which = "first" if sheet.visits is None else "most visited"
        caption += f" These are the {len(rows)} {which} of {size:,} states."
    if max(chooser.actions.size for chooser in sheet.choosers) > _MOST_ACTIONS:
        caption += f" Only the {_MOST_ACTIONS} most played actions are shown."
    return caption


def _draw_actions(axes: Axes, sheet: Sheet, chooser: Chooser, rows: np.ndarray) -> None:
    chances = chooser.chances.dense(rows)
    ranks = np.sort(np.argsort(-np.nansum(chances, axis=0), kind="stable")[:_MOST_ACTIONS])
    chances = numbers = chances[:, ranks]
    if sheet.q_values is None:
        image = shade(axes, chances, "Blues", aspect="auto", vmin=0, vmax=1)
        axes.set_title(f"{label(chooser.name)}: probabilities" if chooser.name else "Probabilities")
    else:
        numbers = sheet.q_values.dense(rows)[:, ranks]
        image = shade(axes, numbers, "viridis", aspect="auto")
        axes.set_title("Estimated value of each action")
        for row, column in np.argwhere(chances > 0):
            frame = Rectangle((column - 0.47, row - 0.44), 0.94, 0.88, fill=False, zorder=3)
            axes.add_patch(frame).set(edgecolor="red", linewidth=0.5 + 1.5 * chances[row, column])
    colours = text_colours(image)
    known = np.isfinite(numbers)
    for (row, column), text in zip(np.argwhere(known), rounded_alike(numbers[known]), strict=True):
        write(axes, row, column, text, colours[row, column], 8)
    names = [label(action, 16) for action in chooser.names(ranks)]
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
