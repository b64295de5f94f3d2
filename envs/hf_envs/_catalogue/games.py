"""The built-in games."""

import itertools
from typing import Any

import numpy as np

from hf_envs._arrays import as_floats
from hf_envs._catalogue.mdps import random_outcomes
from hf_envs._inputs import as_count
from hf_envs._models import TabularGame, from_table
from hf_envs._rules import MAX_STATES
from hf_envs._table import Outcomes, require_size

_ROCK_PAPER_SCISSORS = ((0, -1, 1), (1, 0, -1), (-1, 1, 0))

Cell = tuple[int, int]
Position = tuple[Cell, Cell, int]  # Where the two players stand, and who has the ball.

_MOVES = ((-1, 0), (1, 0), (0, 1), (0, -1), (0, 0))  # North, south, east, west, stand.


def matrix_game(payoffs: Any = _ROCK_PAPER_SCISSORS, horizon: int = 100) -> TabularGame:
    """One payoff matrix, played `horizon` times. `player_0` picks the row and is paid."""
    matrix = as_floats(payoffs, "payoffs")
    if matrix.ndim != 2 or matrix.size == 0:
        raise ValueError(f"payoffs must be a matrix, such as [[1, -1], [-1, 1]], not {payoffs!r}.")
    outcomes = Outcomes.of(np.arange(matrix.size), 1, 0, matrix.ravel())
    return from_table(TabularGame, outcomes, 1, matrix.shape, horizon, draw=lambda _: str(matrix))


def stay_alive_duel(horizon: int = 100) -> TabularGame:
    """Each round both duellists aim high (0) or low (1), and half the time one of them falls.

    The survivor is paid 1, and the two aims set the odds of who that is. In equilibrium `player_0`
    aims high with probability 3/7 and `player_1` with 2/7, for a value of (1 - 2^-horizon) / 28.
    """
    wins = np.array([7 / 8, 3 / 8, 1 / 4, 5 / 8])
    chances = np.stack([np.ones(4), wins, 1 - wins], axis=1) / 2
    return from_table(
        TabularGame,
        Outcomes.of(np.arange(4)[:, None], chances, [0, 1, 1], [0, 1, -1]),
        2,
        (2, 2),
        horizon,
        terminal=1,
        value_range=(-1, 1),
        draw=("both alive", "one has fallen").__getitem__,
    )


def random_game(
    size: int = 5,
    horizon: int = 100,
    num_actions: int = 2,
    branching: int = 3,
    instance_seed: int = 0,
) -> TabularGame:
    """A sparse random game on `size` states, of which the last ends it.

    Each step ends the game with probability 1/4 and pays within ±1/4, so values lie within ±1,
    as Li & Yang assume.
    """
    live, actions = as_count(size, "size", 2) - 1, as_count(num_actions, "num_actions")
    require_size(2 * live * actions**2 * as_count(branching, "branching"))
    onward = random_outcomes(live, actions**2, branching, -1, instance_seed)
    onward = onward._replace(rewards=onward.rewards / 4)
    ending = onward._replace(successors=np.full_like(onward.successors, live))
    return from_table(
        TabularGame,
        onward.scaled(3 / 4).joined(ending.scaled(1 / 4)),
        live + 1,
        (actions, actions),
        horizon,
        terminal=live,
        value_range=(-1, 1),
    )


def open_spiel(game: str = "tic_tac_toe", max_states: int = MAX_STATES) -> TabularGame:
    return TabularGame.from_open_spiel(game, max_states=max_states)


def soccer(size: Any = (4, 5), horizon: int = 30) -> TabularGame:
    """Grid soccer (Littman, 1994), on a pitch whose `size` is (rows, columns).

    `player_0` carries the ball off the left edge and `player_1` off the right, in the goal rows.
    The two moves happen in random order. Running into the other player gives them the ball. A goal
    pays 1 and ends the episode.
    """
    rows, columns = _pitch_size(size)
    require_size(4 * (rows * columns * len(_MOVES)) ** 2)
    goal_rows = {(rows - 1) // 2, rows // 2}
    cells = list(itertools.product(range(rows), range(columns)))
    positions = [(a, b, ball) for a, b in itertools.permutations(cells, 2) for ball in (0, 1)]
    number = {position: state for state, position in enumerate(positions)}
    scored = len(positions)

    def resolve(position: Position, moves: tuple[Cell, ...], first: int) -> tuple[int, int]:
        """The next state and the reward."""
        places, ball = list(position[:2]), position[2]
        for player in (first, 1 - first):
            row, column = places[player][0] + moves[player][0], places[player][1] + moves[player][1]
            if ball == player and row in goal_rows and column in (-1, columns):
                return scored, 1 if column < 0 else -1
            if (row, column) == places[1 - player]:
                ball = 1 - player
            elif 0 <= row < rows and 0 <= column < columns:
                places[player] = row, column
        return number[places[0], places[1], ball], 0

    def draw(state: int) -> str:
        if state == scored:
            return "goal"
        a, b, ball = positions[state]
        letters = {a: "Aa"[ball], b: "bB"[ball]}  # The capital has the ball.
        return "\n".join(
            "".join(letters.get((row, column), ".") for column in range(columns))
            for row in range(rows)
        )

    plays = itertools.product(positions, itertools.product(_MOVES, repeat=2))
    table = [
        (pair, 0.5, *resolve(position, moves, first))
        for pair, (position, moves) in enumerate(plays)
        for first in (0, 1)
    ]
    inset = min(1, (columns - 2) // 2)
    kickoff = (rows // 2, columns - 1 - inset), ((rows - 1) // 2, inset)
    initial = np.zeros(scored + 1)
    initial[[number[*kickoff, ball] for ball in (0, 1)]] = 0.5
    return from_table(
        TabularGame,
        Outcomes.of(*zip(*table, strict=True)),
        scored + 1,
        (len(_MOVES), len(_MOVES)),
        horizon,
        initial=initial,
        terminal=scored,
        reward_range=(-1, 1),
        value_range=(-1, 1),
        draw=draw,
    )


def _pitch_size(size: Any) -> Cell:
    sides = size.lower().replace("×", "x").split("x") if isinstance(size, str) else size
    if np.shape(sides) != (2,):
        raise ValueError(f"size must be (rows, columns), such as (4, 5), not {size!r}.")
    return as_count(sides[0], "The number of rows"), as_count(sides[1], "The number of columns", 2)
