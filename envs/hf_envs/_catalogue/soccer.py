"""Grid soccer (Littman, 1994)."""

import itertools
from typing import Any

import numpy as np

from hf_envs._inputs import as_count
from hf_envs._models import TabularGame, from_table
from hf_envs._outcomes import Outcomes
from hf_envs._table import require_size

Cell = tuple[int, int]
Position = tuple[Cell, Cell, int]  # Where the two players stand, and who has the ball.

_MOVES = ((-1, 0), (1, 0), (0, 1), (0, -1), (0, 0))  # North, south, east, west, stand.


def soccer(size: Any = (4, 5), horizon: int = 30) -> TabularGame:
    """`player_0` carries the ball off the left edge and `player_1` off the right, in the goal rows.

    The two moves happen in random order. Running into the other player gives them the ball. A goal
    pays 1 and ends the episode. `size` is (rows, columns).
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
        marks = {a: "Aa"[ball], b: "bB"[ball]}  # The capital has the ball.
        return "\n".join(
            "".join(marks.get((row, column), ".") for column in range(columns))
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
