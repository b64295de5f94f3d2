"""The built-in small games."""

from typing import Any

import numpy as np

from hf_envs._arrays import as_floats
from hf_envs._catalogue.mdps import random_outcomes
from hf_envs._inputs import as_count
from hf_envs._models import TabularGame, from_table
from hf_envs._outcomes import Outcomes
from hf_envs._rules import MAX_STATES
from hf_envs._table import require_size

_ROCK_PAPER_SCISSORS = ((0, -1, 1), (1, 0, -1), (-1, 1, 0))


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
