"""One step of backward induction: from the pairs' advantages to each state's choices and new value.

Each state is a matrix game. The *free* side is the one being planned for, and picks a row to
maximise. Its opponent, the *held* side, picks the columns: by a given strategy, or else by minimax.
The new value is that of the best row against those columns, so it is an upper bound whichever
strategy the held side ends up with.
"""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import in_place_kernel, inlined_kernel, inner_kernel
from hf_agents._core.layout import Arena
from hf_agents._planning.matrix_game import solve_matrix_game
from hf_agents._policies.strategy import weight


class Stages(NamedTuple):
    """Each state's matrix game and the choices made in it. `pair_at` gives the pair of each cell."""

    first: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    strides: np.ndarray
    free: np.ndarray  # The current choices, as in `Strategy.choices`.
    held: np.ndarray
    best_rows: np.ndarray  # The free side's best response to `held`.
    changes: np.ndarray  # The new value minus the old.


class Tableau(NamedTuple):
    """Scratch space for `solve_matrix_game`. Kernels that get None instead compile without it."""

    game: np.ndarray
    labels: np.ndarray
    x: np.ndarray
    y: np.ndarray


@inner_kernel
def between(stages: Stages, a: int, b: int) -> Stages:
    """A view of the states from a up to b."""
    first, rows, columns, strides, free, held, best_rows, changes = stages
    shape = first[a:b], rows[a:b], columns[a:b], strides[a:b]
    return Stages(*shape, free[a:b], held[a:b], best_rows[a:b], changes[a:b])


@inlined_kernel
def pair_at(stages: Stages, s: int, row: int, column: int) -> int:
    return stages.first[s] + row * stages.strides[s, 0] + column * stages.strides[s, 1]


def stages_of(arena: Arena, side: int) -> Stages:
    """The stage games in which `side` is free."""
    rows, columns = arena[side].widths, arena[1 - side].widths
    strides = np.ones((len(rows), 2), np.int64)
    strides[:, side] = arena.second_side.widths
    free, held, best_rows = np.zeros((3, len(rows)), np.int32)
    changes = np.zeros(len(rows))
    return Stages(arena.joint.first, rows, columns, strides, free, held, best_rows, changes)


def tableau_of(stages: Stages) -> Tableau | None:
    """None if there is no state in which both sides have a choice."""
    if not (mixed := (stages.rows > 1) & (stages.columns > 1)).any():
        return None
    tall, wide = stages.rows[mixed].max(), stages.columns[mixed].max()
    labels = np.zeros(tall + wide, np.int64)
    return Tableau(np.zeros((tall + 1, wide + 1)), labels, np.zeros(tall), np.zeros(wide))


@in_place_kernel
def choose_columns(stages: Stages, advantages: np.ndarray, tie: float) -> None:
    """Update the held side's choice wherever only it has one.

    A choice is kept unless another beats it by more than `tie`. The current choice suits a shorter
    horizon, so keeping it stops a policy from wasting steps while many remain.
    """
    first, rows, columns, held = stages.first, stages.rows, stages.columns, stages.held
    for s in range(len(held)):
        if rows[s] == 1 and columns[s] > 1:
            best = advantages[first[s] + held[s]] - tie
            for j in range(columns[s]):
                if advantages[first[s] + j] < best:
                    held[s], best = j, advantages[first[s] + j]


@in_place_kernel
def choose_mixtures(
    stages: Stages,
    tableau: Tableau,
    advantages: np.ndarray,
    mixtures: np.ndarray,
    used: int,
    tie: float,
) -> int:
    """Update the choices wherever both sides have one, unless they are within `tie` of an equilibrium.

    New mixtures go after the first `used`. Return the new count.
    """
    first, strides, free, held = stages.first, stages.strides, stages.free, stages.held
    game, labels, x, y = tableau
    for s in range(len(free)):
        rows, columns, base = stages.rows[s], stages.columns[s], first[s]
        if rows == 1 or columns == 1:
            continue
        down, across = strides[s, 0], strides[s, 1]
        conceded, secured = -np.inf, np.inf
        for j in range(columns):
            y[j] = mixtures[~held[s] + j] if held[s] < 0 else (1.0 if held[s] == j else 0.0)
        for i in range(rows):
            x[i] = mixtures[~free[s] + i] if free[s] < 0 else (1.0 if free[s] == i else 0.0)
            payoff = 0.0
            for j in range(columns):
                game[i, j] = advantages[base + i * down + j * across]
                payoff += y[j] * game[i, j]
            conceded = max(conceded, payoff)
        for j in range(columns):
            payoff = 0.0
            for i in range(rows):
                payoff += x[i] * game[i, j]
            secured = min(secured, payoff)
        if conceded - secured > tie:
            solve_matrix_game(game, labels, rows, columns, x, y)
            free[s], used = _stored(x, rows, mixtures, used)
            held[s], used = _stored(y, columns, mixtures, used)
    return used


@inner_kernel
def _stored(weights: np.ndarray, size: int, mixtures: np.ndarray, used: int) -> tuple[int, int]:
    """Store a mixed action unless it is pure. Return its choice, and the new count of `mixtures`."""
    for i in range(size):
        if weights[i] == 1:
            return i, used
        mixtures[used + i] = weights[i]
    return ~used, used + size


@in_place_kernel
def respond(
    stages: Stages,
    advantages: np.ndarray,
    mixtures: np.ndarray,
    values: np.ndarray,
    cap: float,
    tie: float,
    reply: bool,
) -> None:
    """Fill `changes` and `best_rows` with the best response to `held`, clipping Q-values to `cap`.

    The response becomes the free side's choice if `reply`, and wherever the held side has no choice.
    Choices ignore the cap, which would turn clear preferences into ties.
    """
    first, all_rows, all_columns, strides, free, held, best_rows, changes = stages
    for s in range(len(free)):
        base, down, across = first[s], strides[s, 0], strides[s, 1]
        room, choice = cap - values[s], held[s]
        change, best, current, best_row, greedy_row = -np.inf, -np.inf, -np.inf, 0, 0
        if choice >= 0:
            base += choice * across
            for i in range(all_rows[s]):
                payoff = advantages[np.uint64(base + i * down)]
                greedy_row = i if payoff > best else greedy_row
                best = max(best, payoff)
            change, best_row = min(best, room), greedy_row
            current = advantages[base + max(free[s], 0) * down]
        else:
            for i in range(all_rows[s]):
                payoff = capped = 0.0
                for j in range(all_columns[s]):
                    if mixtures[~choice + j] > 0:
                        advantage = advantages[base + i * down + j * across]
                        payoff += mixtures[~choice + j] * advantage
                        capped += mixtures[~choice + j] * min(advantage, room)
                if capped > change:
                    change, best_row = capped, i
                if payoff > best:
                    best, greedy_row = payoff, i
                if i == free[s]:
                    current = payoff
        changes[s], best_rows[s] = change, best_row
        if (reply or all_columns[s] == 1) and best > current + tie:
            free[s] = greedy_row


@in_place_kernel
def mark_needed(stages: Stages, mixtures: np.ndarray, needed: np.ndarray) -> None:
    """Flag the pairs that the held side's choices can lead to."""
    for s in range(len(stages.held)):
        for j in range(stages.columns[s]):
            played = weight(stages.held[s], mixtures, j) > 0
            for i in range(stages.rows[s]):
                needed[pair_at(stages, s, i, j)] = played


@in_place_kernel
def least_secured(
    stages: Stages, advantages: np.ndarray, mixtures: np.ndarray, any_column: bool
) -> float:
    """The least advantage of the free side's choice in any state.

    It is taken against `held`, and if `any_column` against every single column too.
    """
    least = np.inf
    for s in range(len(stages.free)):
        mean, row = 0.0, stages.free[s]
        for j in range(stages.columns[s]):
            share, payoff = weight(stages.held[s], mixtures, j), 0.0
            for i in range(max(row, 0), row + 1 if row >= 0 else stages.rows[s]):
                payoff += weight(row, mixtures, i) * advantages[pair_at(stages, s, i, j)]
            mean += share * payoff
            least = min(least, payoff) if any_column else least
        least = min(least, mean)
    return least
