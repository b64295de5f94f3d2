"""Builds the confidence sets from a problem's counts, choosing the narrowest that suit each claim."""

import math
from functools import cached_property

import numpy as np

from hf_agents._bounds.sets.balls import kl_balls, tally
from hf_agents._bounds.sets.direction import narrowed
from hf_agents._bounds.sets.portfolios import portfolio_balls
from hf_agents._bounds.sets.support import least_probabilities, on_support, support_of
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.layout import START
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import highest_value
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy


class Evidence:
    """The confidence sets of a problem.

    Those `for_any_policy` contain each pair's whole distribution, so they are valid even for a policy
    that was chosen from the data. The others use the one-direction bounds of direction.py where those
    are narrower.
    """

    def __init__(self, problem: Problem) -> None:
        data, declared, self._union = problem.data, problem.declared, UnionBound.of(problem)
        assert declared.reward_range is not None
        self._data, counts = data, data.counts
        # A one-direction bound needs a function with an upper limit.
        self._capped = [math.isfinite(highest_value(problem, side)) for side in (0, 1)]
        seen = tally(counts, data.index, declared.reward_range)
        if data.may_hide_successors:
            sets, self._budgets = portfolio_balls(seen, counts.sizes, self._union.sets())
        else:
            sets, self._budgets = kl_balls(seen, counts.sizes, self._union.balls())
        # Once every state has been found, an unseen outcome must lead to one of them.
        if not problem.objective.is_total:
            sets = sets._replace(complete=problem.num_states == data.index.declared_states)
        least = least_probabilities(declared, problem.num_pairs)
        self.support = support_of(counts, data.hidden, least, self._union.support())
        self.for_any_policy = with_given_start(on_support(sets, counts, self.support), data)

    @cached_property
    def optimum(self) -> ConfidenceSets:
        """Sets that are valid only for an upper bound on the optimal value."""
        return self._narrowed(self._union.optimum()) if self._capped[0] else self.for_any_policy

    def for_fixed_policy(self, policy: Strategy | None = None) -> ConfidenceSets:
        """Sets for either bound on a policy fixed before the samples, or on a best response to it."""
        return (
            self._narrowed(self._union.fixed(policy)) if all(self._capped) else self.for_any_policy
        )

    def for_side(self, side: int) -> ConfidenceSets:
        """Sets for an upper bound on what `side` gets against a strategy chosen from the samples."""
        return self.optimum if side == 0 else self.for_any_policy

    def _narrowed(self, log_inv_delta: np.ndarray) -> ConfidenceSets:
        return narrowed(self.for_any_policy, self._budgets, self._data.counts, log_inv_delta)


def with_given_start(sets: ConfidenceSets, data: Dataset) -> ConfidenceSets:
    """`sets`, with the exact start distribution if the user gave one."""
    if (probabilities := data.given_start) is None:
        return sets
    states, sizes = np.flatnonzero(probabilities), data.counts.sizes
    start = ConfidenceSets.of(
        np.full(len(states), START), states, probabilities[states], 0 * states, sizes
    )
    return sets.replaced(np.arange(sizes[1] + 1) == sizes[1], start.with_balls(np.zeros(sizes[1])))
