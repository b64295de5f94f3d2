"""A compiled solver for small zero-sum matrix games, in which the rows maximise."""

import numpy as np

from hf_agents._core.compiled import kernel

_NEGLIGIBLE = 1e-13  # Relative to the spread of the payoffs.
_SMALLEST_PIVOT = 1e-8  # Smaller pivots would magnify rounding by more than ignoring them costs.


@kernel
def simplex(tableau: np.ndarray, labels: np.ndarray, rows: int, columns: int) -> bool:
    """Maximise c·y subject to A·y ≤ b and y ≥ 0, where b ≥ 0; return whether that succeeded.

    `tableau[:rows + 1, :columns + 1]` holds [[A, b], [-c, 0]] and is pivoted in place. Afterwards
    `labels[j]` names the variable of column j and `labels[columns + i]` that of row i, where y
    comes first and then the slacks. Degenerate programs can cycle under the steepest column, so
    Bland's rule takes over after a while.
    """
    for variable in range(rows + columns):
        labels[variable] = variable
    for pivots in range(50 * (rows + columns)):
        bland = pivots > 2 * (rows + columns)
        column = -1
        for j in range(columns):
            if tableau[rows, j] < -_NEGLIGIBLE and (
                column < 0
                or (
                    labels[j] < labels[column]
                    if bland
                    else tableau[rows, j] < tableau[rows, column]
                )
            ):
                column = j
        if column < 0:
            return True

        # Harris's ratio test: of the rows that nearly tie, take the safest pivot.
        limit = np.inf
        for i in range(rows):
            if tableau[i, column] > _SMALLEST_PIVOT:
                limit = min(limit, (max(tableau[i, columns], 0) + _NEGLIGIBLE) / tableau[i, column])
        row = -1
        for i in range(rows):
            entry = tableau[i, column]
            if (
                entry > _SMALLEST_PIVOT
                and tableau[i, columns] <= limit * entry
                and (
                    row < 0
                    or (
                        labels[columns + i] < labels[columns + row]
                        if bland
                        else entry > tableau[row, column]
                    )
                )
            ):
                row = i
        if row < 0:
            return False

        inverse = 1 / tableau[row, column]
        tableau[row, column] = 1
        tableau[row, columns] = max(tableau[row, columns], 0)
        for j in range(columns + 1):
            tableau[row, j] *= inverse
        for i in range(rows + 1):
            factor = tableau[i, column]
            if i != row and factor != 0:
                tableau[i, column] = 0
                for j in range(columns + 1):
                    tableau[i, j] -= factor * tableau[row, j]
        labels[column], labels[columns + row] = labels[columns + row], labels[column]
    return False


@kernel
def solve_matrix_game(
    game: np.ndarray, labels: np.ndarray, rows: int, columns: int, x: np.ndarray, y: np.ndarray
) -> None:
    """Write optimal strategies for `game[:rows, :columns]` into `x` and `y`.

    `game` needs a spare row and column, and is overwritten. `x` and `y` are always distributions.
    No value is returned: callers compute what a strategy really guarantees, so that an error here
    can only widen a bound.
    """
    best_row, floor, low = 0, -np.inf, np.inf
    for i in range(rows):
        x[i], worst = 0, np.inf
        for j in range(columns):
            worst = min(worst, game[i, j])
        low = min(low, worst)
        if worst > floor:
            best_row, floor = i, worst
    best_column, ceiling, high = 0, np.inf, -np.inf
    for j in range(columns):
        y[j], worst = 0, -np.inf
        for i in range(rows):
            worst = max(worst, game[i, j])
        high = max(high, worst)
        if worst < ceiling:
            best_column, ceiling = j, worst

    x_total = y_total = 0.0
    if floor < ceiling:  # No saddle point. With payoffs in [1, 2], maximise Σy subject to A·y ≤ 1.
        scale = 1 / (high - low)
        for i in range(rows):
            for j in range(columns):
                game[i, j] = 1 + (game[i, j] - low) * scale
            game[i, columns] = 1
        for j in range(columns):
            game[rows, j] = -1
        game[rows, columns] = 0
        simplex(game, labels, rows, columns)
        for j in range(columns):
            if labels[j] >= columns and game[rows, j] > 0:
                x[labels[j] - columns] = game[rows, j]
                x_total += game[rows, j]
        for i in range(rows):
            if labels[columns + i] < columns and game[i, columns] > 0:
                y[labels[columns + i]] = game[i, columns]
                y_total += game[i, columns]
    if x_total == 0:
        x[best_row] = x_total = 1.0
    if y_total == 0:
        y[best_column] = y_total = 1.0
    for i in range(rows):
        x[i] /= x_total
    for j in range(columns):
        y[j] /= y_total
