"""The default learner under a limit on cost.

It explores as horizon_free.py does, for the reward r - λ·c, where λ is the empirical model's Lagrange
multiplier. It recommends that model's best policy, aiming below the limit by the model's own error.
"""

import math

import numpy as np

from hf_agents._bounds.costs import CostByCounts
from hf_agents._data.counts import reward_moments
from hf_agents._data.problem import Problem
from hf_agents._data.signals import cost_problem, lagrangian, reward_problem
from hf_agents._estimates.folds import Refit, folds_of
from hf_agents._estimates.imputed_model import ImputedModel
from hf_agents._estimates.policy_evaluation import rough_evaluation
from hf_agents._learners.horizon_free import HorizonFree
from hf_agents._learners.learner import Moment, Plan, Task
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


class LimitedSelection:
    """Cross-validation for a policy that was chosen from a log within a limit on cost."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._rewards, self._costs = (
            folds_of(ImputedModel(signal(problem), already_sorted=True))
            for signal in (reward_problem, cost_problem)
        )
        self.held_out = [fold.held_out for fold in self._rewards]
        self.held_out_costs = [fold.held_out for fold in self._costs]

    def refit(self, strategy: Strategy) -> Refit:
        """Choose on each fold the best policy that seems to cost as much as this one does."""
        aim, by_fold = empirical_constrained(self._problem).point(strategy).cost, []
        for rewards, costs in zip(self._rewards, self._costs, strict=True):
            model = empirical_constrained(
                rewards.training, reward_moments(costs.training.counts)[0]
            )
            by_fold.append(playable_optimum(model, aim).strategy)
        return Refit(strategy, by_fold)


def cost_error(problem: Problem, policy: Strategy) -> float:
    """The standard error of the policy's cost in the empirical model."""
    return float(
        np.linalg.norm(rough_evaluation(ImputedModel(cost_problem(problem)), policy).errors)
    )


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
