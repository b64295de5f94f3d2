"""The default learner under a limit on cost.

It explores as horizon_free.py does, for the reward r - λ·c, where λ is the empirical model's Lagrange
multiplier. It recommends that model's best policy, aiming below the limit by the model's own error.
"""

import math

import numpy as np

from hf_agents._bounds.costs import CostByCounts
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem, lagrangian
from hf_agents._estimates.policy_evaluation import roughly
from hf_agents._estimates.sample_model import SampleModel
from hf_agents._learners.horizon_free import HorizonFree
from hf_agents._learners.learner import Moment, Plan
from hf_agents._learners.task import Task
from hf_agents._planning.constrained import ConstrainedMDP
from hf_agents._planning.on_costs import empirical_constrained, playable_optimum, price_of
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy

_ERRORS = 1.65  # The standard errors to stay below the limit, where no proof is sought.
_BISECTIONS = 7


class WithinLimit(HorizonFree):
    _price, _priced_at = 0.0, 0

    def plan(self, now: Moment) -> Plan:
        problem = self._problem
        if now.timesteps > 1.2 * self._priced_at:
            self._price, self._priced_at = price_of(problem), now.timesteps
        priced = lagrangian(problem, self._price) if self._price else problem
        return HorizonFree(Task(priced), self.rng, self._radius).plan(now)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        problem, limit = self._problem, self._problem.objective.cost_limit or 0
        if not problem.counts.visits.any():
            return super().recommend()
        model = empirical_constrained(problem)
        policy = None if problem.split.rollouts else _boldest_provable(problem, model, limit)
        if policy is None:
            error = cost_error(problem, model.markov(model.mixture(limit)))
            policy = playable_optimum(model, limit - _ERRORS * error).strategy
        return problem.recommendation(policy)


def cost_error(problem: Problem, policy: Strategy) -> float:
    """The standard error of the policy's cost in the empirical model."""
    return float(np.linalg.norm(roughly(SampleModel(cost_problem(problem)), policy).errors))


def _boldest_provable(problem: Problem, model: ConstrainedMDP, limit: float) -> Strategy | None:
    """The best policy that the counts alone prove safe, if one is found."""
    if not problem.declared.cost_range:
        return None
    bounds, best, low, high = CostByCounts(problem), None, model.least_cost, limit
    for aim in (limit, low, *[math.nan] * _BISECTIONS):
        aim = (low + high) / 2 if math.isnan(aim) else aim
        policy = playable_optimum(model, aim).strategy
        if bounds.at_most(policy) <= limit:
            low, best = aim, policy
        else:
            high = aim
        if low >= high:
            break
    return best
