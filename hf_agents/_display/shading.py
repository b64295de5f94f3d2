"""Cells that are shaded by a number, with text that can be read on them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

_EMPTY = "0.93"
_MOST_RULED = 64  # With more cells to a side, lines between them would hide them.


def shade(axes: Axes, numbers: np.ndarray, colours: str, **options: Any) -> AxesImage:
    """Draw `numbers` as shaded cells, with NaN left grey."""
    image = axes.imshow(numbers, colormaps[colours].with_extremes(bad=_EMPTY), **options)
    if max(numbers.shape) <= _MOST_RULED:
        rows, columns = (np.arange(side + 1) - 0.5 for side in numbers.shape)
        axes.hlines(rows, columns[0], columns[-1], "white", linewidth=1)
        axes.vlines(columns, rows[0], rows[-1], "white", linewidth=1)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return image


def text_colours(image: AxesImage) -> np.ndarray:
    """For each cell, black or white: whichever stands out from it."""
    colours = image.to_rgba(np.ma.asarray(image.get_array()))
    return np.where(colours[..., :3] @ (0.3, 0.59, 0.11) < 0.5, "white", "black")


def write(axes: Axes, row: float, column: float, text: str, colour: Any, size: float = 9) -> None:
    axes.text(column, row, text, color=colour, size=size, ha="center", va="center")
