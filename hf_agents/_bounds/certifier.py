"""Combines the bounds from counts and from returns into certificates.

A certificate is a function of a problem and a policy, and computing one changes neither.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from hf_agents._bounds.candidates import candidates_for, lower_bound
from hf_agents._bounds.certificate import Certificate, is_vacuous
from hf_agents._bounds.checks.declarations import checked_evidence, crossed_bounds, returns_outside
from hf_agents._bounds.costs import cost_at_most, optimum_within_limit
from hf_agents._bounds.difference import difference_bounds
from hf_agents._bounds.induction import Bound, coarseness_for, interval
from hf_agents._data.candidates import Candidate, Rollouts
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_costs import price_of
from hf_agents._planning.on_counts import with_reply
from hf_agents._planning.robust.limits import return_limits, value_limits
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import Range


class Certifier:
    """Computes bounds from a problem's current data, and caches them for comparing several policies.

    Making one raises a `ValueError` if the data contradict a declaration.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.evidence = problem, checked_evidence(problem)
        self._bounds: dict[tuple[int, int], Bound] = {}

    @cached_property
    def candidate_lower_bounds(self) -> dict[Candidate, float]:
        """Each candidate policy with its lower bound."""
        return {each: lower_bound(self.problem, each) for each in self.problem.data.candidates}

    def bounds_by_counts(self, strategies: Sequence[Strategy]) -> Range:
        """Bounds from robust value iteration, given a strategy for each side.

        The lower is on what the first strategy guarantees. The upper is on the maximiser's best
        response to the second, which in an MDP is the optimal value.
        """
        low, high = return_limits(self.problem.objective, self.problem.declared)
        if self.evidence is not None:
            lower, upper = interval(self._bound(1, strategies[0]), self._bound(0, strategies[1]))
            low, high = max(low, lower), min(high, upper)
        return low, high

    def quick_upper_bound(self, second: Strategy) -> float:
        """The upper end of `bounds_by_counts`, computed quickly and so perhaps a little looser."""
        return self._bound(0, second).at()

    def _bound(self, side: int, against: Strategy) -> Bound:
        assert self.evidence is not None
        key = side, id(against) if 1 - side in self.problem.sides else 0  # `Bound` keeps it alive.
        if key not in self._bounds:
            self._bounds[key] = Bound(self.problem, self.evidence.for_side(side), side, against)
        return self._bounds[key]

    def of_recommendation(self, strategies: Sequence[Strategy]) -> Certificate:
        """Bound the value of strategies chosen from the data from below, and the optimum from above."""
        lower, upper = self.bounds_by_counts(strategies)
        own = candidates_for(self.problem, strategies[0])
        frozen = [each for each in own if isinstance(each, Rollouts)]
        refuted = returns_outside(self.problem, (lower, upper), frozen)
        lower = max([lower, *(self.candidate_lower_bounds[each] for each in own)])
        found = self._certificate(lower, upper, refuted)
        if (limit := self.problem.objective.cost_limit) is None:
            return found
        cost_upper = cost_at_most(self.problem, strategies[0], frozen)
        upper = min(found.upper, optimum_within_limit(self.problem, price_of(self.problem)))
        # A policy beyond the limit may well be worth more than any within it.
        refuted = found.refuted or (crossed_bounds(lower, upper) if cost_upper <= limit else None)
        return replace(found, upper=upper, refuted=refuted, cost_limit=limit, cost_upper=cost_upper)

    def of_policy(self, policy: Strategy, by_returns: Range = (-math.inf, math.inf)) -> Certificate:
        """Bound the value of a policy that was fixed in advance, from both its counts and its returns.

        The returns give the tighter bounds at short horizons, and the counts at long ones.
        """
        if self.evidence is None:
            return self._certificate(*return_limits(self.problem.objective, self.problem.declared))
        sets = self.evidence.for_fixed_policy(policy)
        lower, upper = interval(*(Bound(self.problem, sets, s, policy, joint=True) for s in (1, 0)))
        low, high = return_limits(self.problem.objective, self.problem.declared)
        return self._certificate(max(lower, low, by_returns[0]), min(upper, high, by_returns[1]))

    def of_difference(
        self, first: Strategy, second: Strategy, agree_elsewhere: bool
    ) -> Certificate:
        """Bound the value of `first` less that of `second`. See difference.py."""
        own, other, low, high = self.of_policy(first), self.of_policy(second), -math.inf, math.inf
        if self.evidence is not None:
            sets = self.evidence.for_any_policy
            low, high = difference_bounds(self.problem, sets, first, second, agree_elsewhere)
        bounds = max(low, own.lower - other.upper), min(high, own.upper - other.lower)
        least, most = value_limits(self.problem)
        return replace(
            self._certificate(*bounds), vacuous=is_vacuous(bounds, (least - most, most - least))
        )

    def of_duality_gap(self, strategies: Sequence[Strategy]) -> Certificate:
        """Bound the duality gap of two strategies that were fixed in advance.

        The lower end is what the empirical model's best responses are proved to gain.
        """
        assert self.evidence is not None
        problem, fixed, whole = (
            self.problem,
            self.evidence.for_fixed_policy(),
            self.evidence.for_any_policy,
        )
        secured, conceded = interval(*(Bound(problem, fixed, 1 - s, strategies[s]) for s in (0, 1)))
        seen = empirical(problem.counts)
        replies = [with_reply(problem, seen, strategies, side) for side in (0, 1)]
        coarseness = coarseness_for(conceded - secured, max(abs(secured), abs(conceded)))
        missed = sum(
            Bound(problem, whole, 1 - s, replies[s], joint=True).at(coarseness) for s in (0, 1)
        )
        return replace(self._certificate(max(-missed, 0.0), conceded - secured), vacuous=False)

    def _certificate(self, lower: float, upper: float, refuted: str | None = None) -> Certificate:
        facts = self.problem.declared.delta, self.problem.data.episodes
        refuted = refuted or crossed_bounds(lower, upper)
        bounds = min(lower, upper), max(lower, upper)
        vacuous = is_vacuous(bounds, value_limits(self.problem))
        return Certificate(*bounds, *facts, refuted, vacuous=vacuous)
