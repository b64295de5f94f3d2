"""The confidence sets that a problem's counts allow, for each kind of claim."""

from functools import cached_property

import numpy as np

from hf_agents._bounds.sets.balls import kl_balls
from hf_agents._bounds.sets.direction import narrowed
from hf_agents._bounds.sets.outcomes import tally
from hf_agents._bounds.sets.portfolios import portfolio_balls
from hf_agents._bounds.sets.support import least_probabilities, on_support, support_of
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._core.layout import START
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._policies.strategy import Strategy


class Evidence:
    """`whole` holds each pair's whole distribution, so it serves any policy, however chosen."""

    def __init__(self, problem: Problem) -> None:
        data, declared, self._union = problem.data, problem.declared, UnionBound.of(problem)
        assert declared.reward_range is not None
        self._data, counts = data, data.counts
        seen = tally(counts, data.index, declared.reward_range)
        if data.may_hide_successors:
            sets, self._budgets = portfolio_balls(seen, counts.sizes, self._union.sets())
        else:
            sets, self._budgets = kl_balls(seen, counts.sizes, self._union.balls())
        # Knowing every state bounds what an unseen outcome leads to. Like known support, that is
        # newer than format 1, whose files have no share for either and must keep their certificates.
        if problem.split.support:
            sets = sets._replace(complete=problem.num_states == data.index.declared_states)
        least = least_probabilities(declared, problem.num_pairs)
        self.support = support_of(counts, data.hidden, least, self._union.support())
        self.whole = with_given_start(on_support(sets, counts, self.support), data)

    @cached_property
    def optimum(self) -> ConfidenceSets:
        """For an upper bound on the optimal value, and for nothing else."""
        return self._narrowed(self._union.optimum())

    def given(self, policy: Strategy | None = None) -> ConfidenceSets:
        """For either bound on a policy that was fixed before the samples, or on a reply to it."""
        return self._narrowed(self._union.given(policy))

    def for_side(self, side: int) -> ConfidenceSets:
        """For what `side` can get against a strategy that was chosen from the samples."""
        return self.optimum if side == 0 else self.whole

    def _narrowed(self, log_inv_delta: np.ndarray) -> ConfidenceSets:
        return narrowed(self.whole, self._budgets, self._data.counts, log_inv_delta)


def with_given_start(sets: ConfidenceSets, data: Dataset) -> ConfidenceSets:
    """`sets`, whose start distribution is exact if it was given."""
    if (chances := data.given_start) is None:
        return sets
    states, sizes = np.flatnonzero(chances), data.counts.sizes
    start = ConfidenceSets.of(
        np.full(len(states), START), states, chances[states], 0 * states, sizes
    )
    return sets.replaced(np.arange(sizes[1] + 1) == sizes[1], start.with_balls(np.zeros(sizes[1])))
