"""Equilibria of many matrix games at once, checked by what their strategies guarantee.

Payoffs of very different sizes can defeat floating point. Those games are solved in fractions.
"""

from fractions import Fraction

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import Arena
from hf_agents._planning.matrix_game import solve_matrix_game

_ROUNDING = 1e-12  # Relative to the payoffs that the strategies lead to.


def equilibria(
    arena: Arena, payoffs: np.ndarray, slack: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's value and both sides' mixed strategies, with a duality gap of at most `slack`."""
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
