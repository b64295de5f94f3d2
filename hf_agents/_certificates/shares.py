"""Every share of delta. A *cost* is ln(1/δ'), for an event that may fail with chance δ'."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.problem import Problem

_NEVER_IDLE, _MOVES, _RATE = 1 / 2, 3 / 8, 1 / 8  # Of a pair's share, for its three balls.
_K = 2000  # In a large space, about this many pairs share evenly; later ones get less.


class Shares(NamedTuple):
    """The fraction of delta that each kind of evidence may spend."""

    balls: float = 0.0
    returns: float = 0.0


BALLS_ALONE, RETURNS_ALONE, BALLS_AND_RETURNS = Shares(1, 0), Shares(0, 1), Shares(1 / 2, 1 / 2)


class BallCosts(NamedTuple):
    """For each pair, and then the start."""

    never_idle: np.ndarray
    moves: np.ndarray
    rate: np.ndarray


def ball_costs(problem: Problem, shares: Shares) -> BallCosts:
    """A small declared space shares δ evenly.

    In a large one the start is number 0, the i-th pair to be discovered gets
    δ' = δ·K/((i + K)(i + K + 1)), and these sum to δ too.
    """
    declared = problem.index.declared_states * problem.num_actions + 1
    order = np.append(np.arange(1, problem.num_pairs + 1), 0.0)
    crowd = (order + _K) * (order + _K + 1) / _K if declared > 4 * _K else declared + 0 * order
    costs = np.log(crowd / (shares.balls * problem.declared.delta))
    return BallCosts(*(costs - math.log(part) for part in (_NEVER_IDLE, _MOVES, _RATE)))


def return_cost(delta: float, shares: Shares) -> float:
    """For each end of an interval on the mean return."""
    return math.log(2 / (shares.returns * delta))


def alarm_cost(delta: float) -> float:
    """A false alarm makes no bound wrong, so the checks have a delta of their own."""
    return -math.log(delta)
