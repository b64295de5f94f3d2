"""Solvers for small zero-sum matrix games, in which the rows maximise.

The games are tiny and number in the millions, so branches take longer than arithmetic. The kernel
therefore selects by multiplying with a condition, and uses unsigned indices, for which Numba emits
no check of the sign.
"""

from fractions import Fraction

import numpy as np

from hf_agents._core.compiled import Index, inlined_kernel, kernel
from hf_agents._core.layout import Arena

_NEGLIGIBLE = 1e-13  # Relative to the spread of the payoffs.
_SMALLEST_PIVOT = 1e-8  # Smaller pivots would add more rounding error than ignoring them does.
_ZERO, _ONE, _TWO = np.arange(3, dtype=np.uint64)

_ROUNDING = 1e-12  # Relative to the payoffs that the strategies lead to.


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
            x[i] = 1.0 if i == best_row else 0.0
        for j in range(n):
            y[j] = 1.0 if j == best_column else 0.0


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


def equilibria(
    arena: Arena, payoffs: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve each state's matrix game. Return the values and both sides' mixed strategies.

    The duality gap is at most `slack`. Payoffs of very different sizes can defeat floating point, so a
    game that misses it is solved again in fractions.
    """
    x, y = np.empty(len(arena.first_side.actions)), np.empty(len(arena.second_side.actions))
    firsts = [side.first for side in arena]
    _solve_each(payoffs, firsts[0], firsts[1], firsts[2], x, y)
    rows, columns = arena.places()
    conceded = np.maximum.reduceat(np.bincount(rows, payoffs * y[columns]), firsts[0][:-1])
    secured = np.minimum.reduceat(np.bincount(columns, payoffs * x[rows]), firsts[1][:-1])
    values = (conceded + secured) / 2
    for s in np.flatnonzero(conceded - secured > slack + _ROUNDING * np.abs(values)):
        mine, theirs, pairs = (slice(first[s], first[s + 1]) for first in firsts)
        values[s], x[mine], y[theirs] = _in_fractions(payoffs[pairs].reshape(len(x[mine]), -1))
    return values, x, y


@kernel
def _solve_each(
    payoffs: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    pairs: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
) -> None:
    tall = wide = 0
    for s in range(len(pairs) - 1):
        tall, wide = max(tall, rows[s + 1] - rows[s]), max(wide, columns[s + 1] - columns[s])
    game, labels = np.zeros((tall + 1, wide + 1)), np.zeros(tall + wide, np.int64)
    for s in range(len(pairs) - 1):
        m, n = rows[s + 1] - rows[s], columns[s + 1] - columns[s]
        for i in range(m):
            for j in range(n):
                game[i, j] = payoffs[pairs[s] + i * n + j]
        solve_matrix_game(game, labels, m, n, x[rows[s] :], y[columns[s] :])


def _in_fractions(payoffs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Solve a matrix game exactly, by the simplex method with Bland's rule.

    With the payoffs A shifted to be at least 1, it maximises Σy subject to A·y ≤ 1.
    """
    (m, n), exact = payoffs.shape, np.frompyfunc(Fraction, 1, 1)
    shift = 1 - Fraction(payoffs.min())
    tableau = exact(
        np.block([[payoffs, np.eye(m), np.ones((m, 1))], [-np.ones(n), np.zeros(m + 1)]])
    )
    tableau[:m, :n] += shift
    basis = list(range(n, n + m))
    while len(entering := np.flatnonzero(tableau[m, :-1] < 0)):
        column = tableau[:, entering[0]].copy()
        ratios = [(tableau[i, -1] / column[i], basis[i], i) for i in range(m) if column[i] > 0]
        row = min(ratios)[-1]
        pivot = tableau[row] / column[row]
        tableau -= np.outer(column, pivot)
        tableau[row], basis[row] = pivot, entering[0]
    value, y = 1 / tableau[m, -1], np.zeros(n + m)
    y[basis] = tableau[:m, -1] * value
    return float(value - shift), (tableau[m, n:-1] * value).astype(float), y[:n]
