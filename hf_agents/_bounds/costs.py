"""Bounds under a limit on cost: section 16 of docs/proof.md."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from hf_agents._bounds.candidates import cost_by_rollouts
from hf_agents._bounds.induction import Bound
from hf_agents._bounds.sets.direction import direction_budgets
from hf_agents._bounds.sets.evidence import Evidence
from hf_agents._bounds.union_bound import PRICES, UnionBound
from hf_agents._core.layout import START
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem, lagrangian
from hf_agents._planning.robust.limits import return_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy


class CostByCounts:
    """Upper bounds on the expected cost of any policy, even one chosen from the samples."""

    def __init__(self, problem: Problem) -> None:
        self._problem = cost_problem(problem)
        self._sets = Evidence(self._problem).for_any_policy if problem.declared.cost_range else None

    def at_most(self, policy: Strategy) -> float:
        if self._sets is None:
            return math.inf
        _, highest = return_limits(self._problem.objective, self._problem.declared)
        return min(Bound(self._problem, self._sets, 0, policy, joint=True).at(), highest)


def cost_at_most(problem: Problem, policy: Strategy, own: Sequence[Rollouts]) -> float:
    """The cost's share of delta goes to rollouts, or where there can be none, to the counts."""
    if not problem.split.rollouts:
        return CostByCounts(problem).at_most(policy)
    _, highest = problem.declared.cost_range or (-math.inf, math.inf)
    return min([highest, *(cost_by_rollouts(problem, each) for each in own)])


def optimum_within_limit(problem: Problem, price: float) -> float:
    """No policy within the limit b earns more than λ·b + the optimum of r - λ·c.

    Each λ of a fixed grid has its own share of delta, so the search may begin at any `price`.
    """
    declared = problem.declared
    if not (price and problem.split.lagrangian and declared.reward_range and declared.cost_range):
        return math.inf
    samples, budgets = direction_budgets(problem.counts, UnionBound.of(problem).lagrangian())
    radii = budgets / np.maximum(samples, 1)

    @cache
    def bound(place: int) -> float:
        sets = _spread_to_ends(problem, PRICES[place]).with_balls(radii[:-1], radii[-1])
        best = Bound(
            lagrangian(problem, PRICES[place]), sets, 0, Strategy.trivial(problem.num_states)
        )
        return PRICES[place] * (problem.objective.cost_limit or 0) + best.at()

    place = min(int(PRICES.searchsorted(price)), len(PRICES) - 1)
    for stride in (8, 4, 2, 1):
        nearby = np.clip([place, place - stride, place + stride], 0, len(PRICES) - 1)
        place = min(nearby.tolist(), key=bound)
    return float(bound(place))


def _spread_to_ends(problem: Problem, price: float) -> ConfidenceSets:
    """The empirical distributions of r - λ·c, each entry spread to its ends with the same mean."""
    joint, own = problem.data.costs.entries, problem.counts.entries
    starts, (least, mean, most) = own[own["pair"] == START], problem.data.costs.blended(1, -price)
    share = np.clip((mean - least) / np.where(most > least, most - least, 1), 0, 1)
    pairs, successors = (
        np.r_[joint[name], joint[name], starts[name]] for name in ("pair", "successor")
    )
    weights = np.r_[joint["count"] * (1 - share), joint["count"] * share, starts["count"]]
    columns = pairs, successors, weights, np.r_[least, most, starts["reward"]]
    pairs, successors, weights, rewards = (column[weights > 0] for column in columns)
    return ConfidenceSets.of(pairs, successors, weights, rewards, problem.counts.sizes)
