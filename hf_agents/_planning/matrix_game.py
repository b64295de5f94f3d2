"""A compiled solver for small zero-sum matrix games, in which the rows maximise.

The games are tiny and number in the millions, so branches take longer than arithmetic. The code
therefore selects by multiplying with a condition, and uses unsigned indices, for which Numba emits
no check of the sign.
"""

import numpy as np

from hf_agents._core.compiled import Index, inlined_kernel

_NEGLIGIBLE = 1e-13  # Relative to the spread of the payoffs.
_SMALLEST_PIVOT = 1e-8  # Smaller pivots would add more rounding error than ignoring them does.
_ZERO, _ONE, _TWO = np.arange(3, dtype=np.uint64)


@inlined_kernel
def solve_matrix_game(
    game: np.ndarray, labels: np.ndarray, rows: int, columns: int, x: np.ndarray, y: np.ndarray
) -> None:
    """Write optimal strategies for `game[:rows, :columns]` into `x` and `y`.

    `game` needs a spare row and column, and is overwritten. `x` and `y` are always distributions.
    No value is returned: callers compute what a strategy really guarantees, so that an error here
    can only widen a bound.
    """
    m, n = np.uint64(rows), np.uint64(columns)
    best_row, floor, low = _ZERO, -np.inf, np.inf
    for i in range(m):
        x[i], worst = 0, np.inf
        for j in range(n):
            worst = min(worst, game[i, j])
        best_row += (i - best_row) * np.uint64(worst > floor)
        floor, low = max(floor, worst), min(low, worst)
    best_column, ceiling, high = _ZERO, np.inf, -np.inf
    for j in range(n):
        y[j], worst = 0, -np.inf
        for i in range(m):
            worst = max(worst, game[i, j])
        best_column += (j - best_column) * np.uint64(worst < ceiling)
        ceiling, high = min(ceiling, worst), max(high, worst)

    x_total = y_total = 0.0
    if floor < ceiling:  # No saddle point. With payoffs in [1, 2], maximise Σy subject to A·y ≤ 1.
        scale = 1 / (high - low)
        for j in range(n):
            for i in range(m):
                game[i, j] = 1 + (game[i, j] - low) * scale
            game[m, j], labels[j] = -1, j
        for i in range(m):
            game[i, n], labels[n + i] = 1, n + i
        game[m, n] = 0
        _simplex(game, labels, m, n, best_column)
        # The dual values of the tight constraints give the row player's strategy.
        for j in range(n):
            share = max(game[m, j], 0.0) * (labels[j] >= columns)
            x[np.uint64(max(labels[j] - columns, 0))] += share
            x_total += share
        for i in range(m):
            share = max(game[i, n], 0.0) * (labels[n + i] < columns)
            y[np.uint64(min(labels[n + i], columns - 1))] += share
            y_total += share
    if 0 < x_total < np.inf and 0 < y_total < np.inf:
        for i in range(m):
            x[i] /= x_total
        for j in range(n):
            y[j] /= y_total
    else:  # A saddle point, or payoffs too extreme to scale.
        for i in range(m):
            x[i] = i == best_row
        for j in range(n):
            y[j] = j == best_column


@inlined_kernel
def _simplex(tableau: np.ndarray, labels: np.ndarray, m: Index, n: Index, column: Index) -> None:
    """Maximise c·y subject to A·y ≤ b and y ≥ 0, where b ≥ 0, by first raising y[column].

    `tableau[:m + 1, :n + 1]` holds [[A, b], [-c, 0]] and is pivoted in place. `labels[j]` names the
    variable of column j and `labels[n + i]` that of row i, where y comes first and then the slacks.
    """
    for pivots in range(50 * np.int64(m + n)):
        if pivots > 2 * np.int64(m + n):  # Degenerate programs can cycle, except by Bland's rule.
            for j in range(n):
                if tableau[m, j] < -_NEGLIGIBLE and labels[j] < labels[column]:
                    column = np.uint64(j)

        # The ratio test, on reciprocals. Among rows that are already tight, the largest pivot wins.
        row, tightest = _ZERO, 0.0
        for i in range(m):
            entry, room = tableau[i, column], max(tableau[i, n], 0.0)
            tightness = entry * (entry > _SMALLEST_PIVOT) / (room + _NEGLIGIBLE)
            row += (i - row) * np.uint64(tightness > tightest)
            tightest = max(tightest, tightness)
        if tightest == 0:
            return
        if pivots > 2 * np.int64(m + n):
            for i in range(m):
                entry = tableau[i, column]
                tied = entry > _SMALLEST_PIVOT and tableau[i, n] * tightest <= entry
                if tied and labels[n + i] < labels[n + row]:
                    row = np.uint64(i)

        _pivot(tableau, m, n, row, column)
        labels[column], labels[n + row] = labels[n + row], labels[column]

        column, steepest = _ZERO, 0.0
        for j in range(n):
            column += (j - column) * np.uint64(tableau[m, j] < steepest)
            steepest = min(steepest, tableau[m, j])
        if steepest >= -_NEGLIGIBLE:
            return


@inlined_kernel
def _pivot(tableau: np.ndarray, m: Index, n: Index, row: Index, column: Index) -> None:
    inverse = 1 / tableau[row, column]
    tableau[row, n] = max(tableau[row, n], 0.0)
    for other in range(m):
        i = other + np.uint64(other >= row)
        factor, j = tableau[i, column] * inverse, _ZERO
        while j < n:  # Unrolled by hand: a `for` would be optimised for far longer rows.
            tableau[i, j] -= factor * tableau[row, j]
            tableau[i, j + _ONE] -= factor * tableau[row, j + _ONE]
            j += _TWO
        if j == n:
            tableau[i, j] -= factor * tableau[row, j]
        tableau[i, column] = -factor
    j = _ZERO
    while j <= n:
        tableau[row, j] *= inverse
        j += _ONE
    tableau[row, column] = inverse
