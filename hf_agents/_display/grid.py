"""Where on a map each state lies, and which way each action points."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hf_agents._display.sheet import flattened
from hf_envs._inputs import as_count

Direction = tuple[int, int]  # Down and across.

_LONGEST_SIDE = 500
_LONGEST_BLOCK_SIDE, _MOST_BLOCKS = 40, 6  # For observations of three numbers.


class Grid(NamedTuple):
    """The layout of a map, with a cell for each observation of a sheet."""

    ticks: tuple[np.ndarray, np.ndarray]  # What each row and each column stands for.
    cells: np.ndarray  # The row and the column of each observation.
    arrows: Mapping[int, Direction] = {}  # By the action's index. Any other action is written out.
    landmarks: Mapping[tuple[int, int], str] = {}  # Names of cells, such as "goal".
    inferred: bool = False  # Whether the arrows come from the data.
    # With a third number, there is a block of columns for each of its values, and a gap between.
    blocks: Sequence[float] = ()
    order: Sequence[int] = (0, 1)  # Which numbers of an observation run down, across, and by block.
    names: Sequence[str] = ()  # What each number of an observation stands for, if that is known.

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.ticks[0]), len(self.ticks[1])


def grid_of(observations: Sequence[Any], shape: Any = None) -> Grid | None:
    """Place observations on a grid, or return None if they do not fit one.

    Two numbers are a row and a column, and three make several such grids side by side. With a
    `shape`, single numbers fill it row by row.
    """
    parts = [tuple(flattened(observation)) for observation in observations]
    numeric = all(isinstance(number, Real) for part in parts for number in part)
    widths = {len(part) for part in parts} if numeric else {0}
    if shape is not None:
        return _shaped(np.array(parts) if widths <= {1} or widths == {2} else None, shape)
    if widths == {3}:
        return _in_blocks(np.array(parts, float))
    if widths != {2}:
        return None
    points = np.array(parts)
    rows, columns = map(_ticks, points.T)
    if max(len(rows), len(columns)) > _LONGEST_SIDE:
        return None
    cells = rows.searchsorted(points[:, 0]), columns.searchsorted(points[:, 1])
    return Grid((rows, columns), np.column_stack(cells))


def _in_blocks(points: np.ndarray) -> Grid | None:
    """Lay out three numbers as a grid for each value of the number that has the fewest."""
    ticks = list(map(_ticks, points.T))
    by_block = min((2, 1, 0), key=lambda axis: len(ticks[axis]))
    order = [*(axis for axis in range(3) if axis != by_block), by_block]
    rows, columns, blocks = (ticks[axis] for axis in order)
    if max(len(rows), len(columns)) > _LONGEST_BLOCK_SIDE or len(blocks) > _MOST_BLOCKS:
        return None
    row, column, block = (ticks[axis].searchsorted(points[:, axis]) for axis in order)
    spaced = np.tile(np.append(columns, np.nan), len(blocks))[:-1]
    cells = np.column_stack([row, block * (len(columns) + 1) + column])
    return Grid((rows, spaced), cells, blocks=blocks.tolist(), order=order)


def _ticks(numbers: np.ndarray) -> np.ndarray:
    """The values along one axis, with gaps filled in unless those would be most of the axis."""
    seen = np.unique(numbers)
    dense = (seen % 1 == 0).all() and seen[-1] - seen[0] < min(3 * len(seen), _LONGEST_SIDE)
    return np.arange(seen[0], seen[-1] + 1) if dense else seen


def _shaped(points: np.ndarray | None, shape: Any) -> Grid:
    if np.shape(shape) != (2,):
        raise ValueError(f"shape must be (rows, columns), such as (4, 12), not {shape!r}.")
    rows, columns = (as_count(side, "Each side of shape") for side in shape)
    if points is None or (points % 1).any():
        raise ValueError("shape needs observations of one or two whole numbers. Leave it out.")
    if rows * columns > 4 * _LONGEST_SIDE**2:
        raise ValueError(f"A map of {rows:,} by {columns:,} is too large to draw. Leave shape out.")
    cells = points if points.shape[1:] == (2,) else np.column_stack(divmod(points.ravel(), columns))
    outside = points[((cells < 0) | (cells >= (rows, columns))).any(axis=1)]
    if len(outside):
        raise ValueError(
            f"The observation {outside[0].squeeze().tolist()} does not fit "
            f"shape=({rows}, {columns}). Give a larger one."
        )
    return Grid((np.arange(rows), np.arange(columns)), cells.astype(np.int64))
