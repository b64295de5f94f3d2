"""Every share of delta. A *cost* is ln(1/δ'), for an event that may fail with chance δ'."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.problem import Problem
from hf_agents._core.terms import Objective

_NEVER_IDLE, _MOVES, _RATE = 1 / 2, 3 / 8, 1 / 8  # Of a pair's share, for its three balls.
_START = 1 / 16  # Of a direction's share.
_K = 2000  # In a large space, about this many pairs or states share evenly; later ones get less.
_CROWDS = (7 / 8, 64), (1 / 8, _K)  # For a log, a mixture of two such numbers.
_LONG = 2000
_SEAMS = 4 ** np.arange(2, 10)  # The numbers of episodes after which a log may be split.
_READ_OFF = 1 / 4  # Of a log's delta, for all the time limits that it might show.
_CHECKS = 4  # Of the step, of rare outcomes, and of returns above and below the bounds.


class Shares(NamedTuple):
    """The fraction of delta that each kind of evidence may spend."""

    balls: float = 0.0
    closing: float = 0.0
    optimum: float = 0.0  # One direction, for an optimal action in each state.
    given: float = 0.0  # Both directions, for each pair under policies that were fixed in advance.
    trials: float = 0.0  # The returns of an agent's frozen policies.
    returns: float = 0.0  # The returns of one policy that was fixed in advance.
    portfolios: float = 0.0  # In place of the balls, where a log may hide successors.
    held_out: float = 0.0  # One direction, for the policy that a log's first episodes chose.
    logger: float = 0.0  # The returns of a log.


# A problem keeps its split for good, whatever is declared later. Saved files hold these names.
SPLITS = {
    "balls": Shares(balls=1),  # Format 1 spent all of delta on these.
    "mdp": Shares(balls=0.2, closing=0.02, optimum=0.48, trials=0.3),
    "long mdp": Shares(balls=0.6, closing=0.02, optimum=0.13, trials=0.25),
    "game": Shares(balls=0.98, closing=0.02),
    "given policy": Shares(balls=0.25, closing=0.03, given=0.25, returns=0.47),
    "given strategies": Shares(balls=0.57, closing=0.03, given=0.4),
    "returns": Shares(returns=1),
    "log": Shares(portfolios=0.3, closing=0.05, held_out=0.55, logger=0.1),
    "chosen on log": Shares(portfolios=0.95, closing=0.05),
    "fixed on log": Shares(portfolios=0.03, closing=0.02, given=0.95),
}


def split_for(objective: Objective) -> str:
    """For an agent. One direction pays for each step, so over many steps the balls do better."""
    if objective.kind == "game":
        return "game"
    return (
        "long mdp" if (objective.horizon or 0) > _LONG and not objective.step_dependent else "mdp"
    )


class BallCosts(NamedTuple):
    """For each pair, and then the start."""

    never_idle: np.ndarray
    moves: np.ndarray
    rate: np.ndarray


def ball_costs(problem: Problem) -> BallCosts:
    costs = _cost(problem, "balls") + _pair_costs(problem)
    return BallCosts(*(costs - math.log(part) for part in (_NEVER_IDLE, _MOVES, _RATE)))


def closing_costs(problem: Problem) -> np.ndarray:
    return _cost(problem, "closing") + _pair_costs(problem)


def optimum_costs(problem: Problem) -> np.ndarray:
    """A pair costs what its state does, since only one action of a state is needed at each step."""
    return _cost(problem, "optimum") + _state_costs(problem)


def portfolio_costs(problem: Problem) -> np.ndarray:
    return _cost(problem, "portfolios") + _pair_costs(problem)


def held_out_after(episodes: int) -> int:
    """How many of a log's episodes choose a policy for the rest to bound, or 0 if they are too few."""
    return int(_SEAMS[episodes >= 3 * _SEAMS].max(initial=0))


def held_out_costs(problem: Problem) -> np.ndarray:
    """The length of a log may depend on its outcomes, so each place to split it has a share."""
    return _cost(problem, "held_out") + math.log(len(_SEAMS)) + _state_costs(problem)


def logger_cost(problem: Problem) -> float:
    return _cost(problem, "logger")


def given_costs(problem: Problem, played: int | None = None) -> np.ndarray:
    """For each of the two directions. On a log, only so many pairs that are `played` may share."""
    pairs = (
        _pair_costs(problem)[:-1]
        if played is None
        else np.full(problem.num_pairs, _last_cost(played))
    )
    pairs = pairs + _step_cost(problem) - math.log(1 - _START)
    return _cost(problem, "given") + math.log(2) + np.append(pairs, -math.log(_START))


def trial_cost(problem: Problem, number: int) -> float:
    return _cost(problem, "trials") + math.log(number * (number + 1))


def return_cost(delta: float, split: str) -> float:
    """For each end of an interval on the mean return."""
    return math.log(2 / (SPLITS[split].returns * delta))


def alarm_cost(problem: Problem) -> float:
    """A false alarm makes no bound wrong, so the checks share a delta of their own."""
    return math.log(_CHECKS / problem.declared.delta)


def rarity_alarm_costs(problem: Problem) -> np.ndarray:
    return alarm_cost(problem) + _pair_costs(problem)


def _cost(problem: Problem, kind: str) -> float:
    share = getattr(SPLITS[problem.split], kind)
    return _choice_cost(problem) - math.log(share * problem.declared.delta) if share else math.inf


def _choice_cost(problem: Problem) -> float:
    """A number n that was read off a log, as its time limit or the horizon, gets 1/(n·(n + 1))."""
    if not problem.offline:
        return 0.0
    logged, limit = problem.experience.logged, problem.experience.logged.time_limit
    share = _READ_OFF / (limit * (limit + 1)) if limit else 1 - _READ_OFF
    return -math.log(share / (problem.steps * (problem.steps + 1) if logged.guessed_horizon else 1))


def _state_costs(problem: Problem) -> np.ndarray:
    """For one pair of each state at each step, and then the start."""
    order = np.maximum(np.arange(problem.num_states), problem.experience.logged.unordered - 1)
    states = _crowd_costs(order, problem.index.declared_states)
    states = np.full(len(order), _last_cost(len(order))) if problem.offline else states
    pairs = states[problem.index.layout.owners()] + _step_cost(problem) - math.log(1 - _START)
    return np.append(pairs, -math.log(_START))


def _pair_costs(problem: Problem) -> np.ndarray:
    """For each pair and then the start, which is first in order.

    A log does not tell in which order its pairs were found, so each pays as if it were the last.
    """
    last = problem.index.layout.first_pair[problem.experience.logged.unordered]
    order = np.maximum(np.arange(1, problem.num_pairs + 1), last)
    declared = problem.index.declared_states * problem.num_actions + 1
    return _crowd_costs(np.append(order, 0), declared)


def _crowd_costs(order: np.ndarray, declared: float) -> np.ndarray:
    """A small crowd shares evenly. In a large one the i-th to be found gets K/((i + K)(i + K + 1))."""
    if declared <= 4 * _K:
        return np.full(len(order), math.log(declared))
    return np.log((order + _K) * (order + _K + 1.0) / _K)


def _last_cost(crowd: int) -> float:
    """That of the last of a log's crowd to be found, which no other exceeds."""
    return -math.log(sum(part * k / ((crowd + k - 1) * (crowd + k)) for part, k in _CROWDS))


def _step_cost(problem: Problem) -> float:
    """A state has a value for each step, unless the sum is infinite or the step is part of it."""
    objective = problem.objective
    return 0.0 if objective.infinite or objective.step_dependent else math.log(problem.steps)
