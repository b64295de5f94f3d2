"""Episodes that self-play needs."""

import functools
import math

import numpy as np

from benchmarks.common import over_seeds, table
from hf_agents import SelfPlay, compare

SEEDS = 11
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
PLAYERS = ("player_1", "player_2")
TIC_TAC_TOE = {"horizon": 9, "reward_range": (-1, 1), "value_range": (-1, 1)}


def can_be_beaten(agent, side):
    """Search the whole game tree, by its own rules, for a line on which `side` loses."""

    @functools.cache
    def loses(board):
        step = 9 - board.count(None)
        mover = step % 2
        if any(board[a] == board[b] == board[c] == 1 - mover for a, b, c in LINES):
            return mover == side
        moves = [cell for cell in range(9) if board[cell] is None]
        if mover == side and moves:
            planes = np.array([[mark == mover, mark == 1 - mover] for mark in board], np.int8)
            view = {"observation": planes.reshape(3, 3, 2), "action_mask": 1 - planes.sum(axis=1)}
            moves = np.flatnonzero(agent.probabilities(view, step, player=PLAYERS[side]))
        return any(loses((*board[:cell], mover, *board[cell + 1 :])) for cell in moves)

    return loses((None,) * 9)


def episodes_until_unbeatable(seed):
    agent, since = SelfPlay("classic/tictactoe-v3", seed=seed, **TIC_TAC_TOE), math.inf
    while agent.num_episodes < 12_000:
        agent.learn(episodes=250)
        beatable = can_be_beaten(agent, 0) or can_be_beaten(agent, 1)
        since = math.inf if beatable else min(since, agent.num_episodes)
    return since


def run():
    soccer = compare(
        ["hf/Soccer-v0"], ["horizon-free"], episodes=100_000, tolerance=0.1, seeds=SEEDS, jobs=2
    )
    return table(
        [
            (
                "4×5 soccer, episodes to stay within a duality gap of 0.1",
                soccer.ranking[0].to_tolerance,
            ),
            (
                "Tic-tac-toe, episodes until neither side can be beaten",
                np.median(over_seeds(episodes_until_unbeatable, SEEDS)),
            ),
        ]
    )
