"""Combines the kinds of evidence into certificates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hf_agents._certificates.checks import checked_sets
from hf_agents._certificates.induction import guarantees, value_bounds
from hf_agents._certificates.returns import mean_bounds
from hf_agents._certificates.shares import BALLS_AND_RETURNS, RETURNS_ALONE, return_cost
from hf_agents._core.problem import Problem
from hf_agents._core.strategy import Strategy
from hf_agents._planning.estimates import with_reply
from hf_agents._planning.limits import Limits, value_cap, working_limits
from hf_agents._planning.sets import empirical
from hf_agents._planning.sweep import uses_blocks
from hf_envs._inputs import Range


@dataclass(frozen=True)
class Certificate:
    """Bounds that hold with probability at least 1 - `delta`, at all times at once.

    From an `Agent`: lower ≤ the value of its policy ≤ the optimal value ≤ upper. From `SelfPlay`:
    lower ≤ what the maximiser guarantees ≤ the game's value ≤ what the minimiser concedes ≤ upper.
    From `certify`: the ends bound the given policy's value, or in a game its duality gap.
    """

    lower: float
    upper: float
    delta: float
    episodes: int

    @property
    def gap(self) -> float:
        return self.upper - self.lower


def of_recommendation(problem: Problem, strategies: Sequence[Strategy]) -> Certificate:
    """What an agent's strategies secure, and what the best could."""
    return _certificate(problem, *guarantees(problem, checked_sets(problem), *strategies))


def of_returns(returns: Sequence[float], return_range: Range, delta: float) -> Certificate:
    bounds = mean_bounds(np.array(returns), return_range, return_cost(delta, RETURNS_ALONE))
    return Certificate(*bounds, delta, len(returns))


def of_policy(problem: Problem, strategy: Strategy, returns: Sequence[float]) -> Certificate:
    """A given policy's value. Returns do better at short horizons, and counts at long ones."""
    if uses_blocks(problem.steps):
        return _certificate(problem, *value_bounds(problem, checked_sets(problem), strategy))
    lower, upper = value_bounds(problem, checked_sets(problem, BALLS_AND_RETURNS), strategy)
    low, high = (
        value_cap(Limits(working_limits(problem, s).reward), problem.steps) for s in (1, 0)
    )
    cost = return_cost(problem.declared.delta, BALLS_AND_RETURNS)
    least, most = mean_bounds(np.array(returns), (-low, high), cost)
    return _certificate(problem, max(lower, least), min(upper, most))


def of_duality_gap(problem: Problem, strategies: Sequence[Strategy]) -> Certificate:
    """It is at least what the best replies of the data are proved to gain."""
    sets, seen = checked_sets(problem), empirical(problem.counts)
    secured, conceded = guarantees(problem, sets, *strategies)
    gained, lost = (
        value_bounds(problem, sets, with_reply(problem, seen, strategies, s)) for s in (0, 1)
    )
    return _certificate(problem, max(gained[0] - lost[1], 0.0), conceded - secured)


def _certificate(problem: Problem, lower: float, upper: float) -> Certificate:
    return Certificate(lower, upper, problem.declared.delta, problem.experience.episodes)
