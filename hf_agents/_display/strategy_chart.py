"""A strategy chart: a cell for each observation, in the colour of its action."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from hf_agents._display.grid import Grid
from hf_agents._display.map import draw_frame, draw_uncertainty, shade_cells
from hf_agents._display.shading import write
from hf_agents._display.sheet import Sheet
from hf_agents._display.text import label

MOST_ACTIONS = 9  # As many as there are colours.
_COLOURS = "Pastel1"


def draw_strategy_chart(figure: Figure, sheet: Sheet, grid: Grid) -> str:
    """Draw the actions, beside any estimated values and how sure they are. Returns the caption."""
    rows, columns = grid.shape
    panels = 1 + (sheet.estimate is not None) + (sheet.visits is not None)
    across, down = (1, panels) if columns >= 2 * rows else (panels, 1)
    side = min(0.6, 13 / (across * columns), 9 / (down * rows))
    width, height = across * (side * columns + 1.1), down * (side * rows + 0.9) + 1.2
    figure.set_size_inches(max(width, 6), height + 0.4 * bool(sheet.refuted))
    all_axes = figure.subplots(down, across, squeeze=False).ravel()

    ranks, chances = sheet.choosers[0].likeliest()
    played, kinds = np.unique(ranks, return_inverse=True)
    names = [label(name, 16) for name in sheet.choosers[0].names(played)]
    shade_cells(all_axes[0], grid, kinds, _COLOURS, Normalize(-0.5, MOST_ACTIONS - 0.5), bar=False)
    all_axes[0].set_title("The action" if (chances == 1).all() else "The likeliest action")
    short = _shortened(names)
    for (row, column), kind in zip(grid.cells, kinds, strict=True):
        if 0.11 * max(map(len, short)) <= side:
            write(all_axes[0], row, column, short[kind], "0.2", min(11, 40 * side))
    key = [Patch(color=colormaps[_COLOURS](kind), label=name) for kind, name in enumerate(names)]
    all_axes[0].legend(handles=key, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    if sheet.estimate is not None:
        all_axes[1].set_title("Its estimated value")
        shade_cells(all_axes[1], grid, sheet.estimate, "viridis", Normalize())
    if sheet.visits is not None:
        draw_uncertainty(all_axes[-1], sheet, grid, side)
    for axes in all_axes:
        draw_frame(axes, grid, side)
    return (
        "Grey: never acted in." if len(grid.cells) < rows * np.isfinite(grid.ticks[1]).sum() else ""
    )


def _shortened(names: list[str]) -> list[str]:
    """Initials, if those tell words apart."""
    initials = [name[0].upper() if name[:1].isalpha() else name for name in names]
    return initials if len(set(initials)) == len(names) else names
