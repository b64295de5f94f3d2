"""Planning with coarse correlated equilibria, as in Li & Yang's Algorithm 3.

Each step needs both sides' Q-values at once, whereas `sweep` plans for one side at a time.
"""

from collections.abc import Sequence

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import Arena
from hf_agents._data.problem import Problem
from hf_agents._planning.matrix_game import solve_matrix_game
from hf_agents._planning.robust.backup import Backups, back_up, backups_of
from hf_agents._planning.robust.limits import Limits, unseen_value, value_cap
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy

_MAX_HORIZON = 100_000
_MAX_WEIGHTS = 50_000_000
_SETTLED = 1e-12  # Once a step changes the values by less, the earlier steps repeat it.


@kernel
def correlated_equilibrium(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A distribution x(a, b) from which neither player gains by committing to one action instead.

    Both tables are of payoffs to be maximised. x is the optimal strategy in the zero-sum game
    against a chooser of deviations, whose value is at least 0 because an equilibrium exists.
    """
    rows, columns = first.shape
    game = np.empty((rows * columns + 1, rows + columns + 1))
    for a in range(rows):
        for b in range(columns):
            for other in range(rows):
                game[a * columns + b, other] = first[a, b] - first[other, b]
            for other in range(columns):
                game[a * columns + b, rows + other] = second[a, b] - second[a, other]
    x, y = np.empty(rows * columns), np.empty(rows + columns)
    solve_matrix_game(game, np.empty(len(x) + len(y), np.int64), len(x), len(y), x, y)
    return x


def require_short_horizon(problem: Problem) -> None:
    if problem.steps > _MAX_HORIZON:
        raise ValueError(
            f"Correlated play is planned step by step, up to a horizon of {_MAX_HORIZON:,}. "
            "For a longer game, use horizon-free."
        )


def plan_jointly(
    problem: Problem,
    sets: Sequence[ConfidenceSets],
    limits: Sequence[Limits],
    steps: int | None = None,
) -> tuple[Strategy, Strategy, Strategy]:
    """Plan a coarse correlated equilibrium of the two sides' optimistic Q-values.

    Returns each side's marginal strategy, and then the joint one.
    """
    arena, steps = problem.arena, steps or problem.steps
    limits = [each._replace(beyond=0.0) for each in limits]
    owners, pairs = arena.joint.owners(), len(arena.joint.actions)
    if steps * pairs > _MAX_WEIGHTS:
        raise ValueError("This game is too large for correlated play. Use horizon-free.")
    work = [
        backups_of(sets[side], np.append(owners, problem.num_states), 1 - 2 * side)
        for side in (0, 1)
    ]
    weights, repeated = _sweep((work[0], work[1]), (limits[0], limits[1]), arena, steps)

    def as_strategy(table: np.ndarray, side: int) -> Strategy:
        strategy = Strategy.mixed(table, arena[side])
        return strategy._replace(starts=np.append(0, strategy.starts[1:] + repeated))

    marginals = []
    for side, places in enumerate(arena.places()):
        table = np.zeros((len(arena[side].actions), len(weights)))
        np.add.at(table, places, weights.T)
        marginals.append(as_strategy(table.T, side))
    return marginals[0], marginals[1], as_strategy(weights, 2)


@kernel
def _sweep(
    work: tuple[Backups, Backups], limits: tuple[Limits, Limits], arena: Arena, horizon: int
) -> tuple[np.ndarray, int]:
    """The joint probabilities at the last steps, and how many earlier steps repeat their first row."""
    first, size, pairs = arena.joint.first, len(arena.joint.first) - 1, len(arena.joint.actions)
    values, weights = np.zeros((2, size + 2)), np.empty((horizon, pairs))
    for done in range(horizon):
        step, moved = horizon - 1 - done, 0.0
        for side in range(2):
            cap = values[side, size + 1] = value_cap(limits[side], done)
            top = unseen_value(limits[side], cap)
            back_up(work[side], values[side], top, limits[side].discount, 0, pairs, False)
            moved += abs(value_cap(limits[side], done + 1) - cap)
        for s in range(size):
            begin, end = first[s], first[s + 1]
            rows = arena.first_side.first[s + 1] - arena.first_side.first[s]
            shape = rows, (end - begin) // rows
            upper = work[0].advantages[begin:end].reshape(shape)
            x = correlated_equilibrium(upper, work[1].advantages[begin:end].reshape(shape))
            for side in range(2):
                value = values[side, s]
                for pair in range(begin, end):
                    weights[step, pair] = x[pair - begin]
                    value += x[pair - begin] * work[side].advantages[pair]
                value = min(value, value_cap(limits[side], done + 1))
                moved, values[side, s] = moved + abs(value - values[side, s]), value
        if moved < _SETTLED:
            return weights[step:], step
    return weights, 0
