"""The union bound: how each share of delta is divided between pairs, states, steps and candidates.

Every function here returns ln(1/δ'), for an event that may fail with probability δ'. An array has
an entry for each state-action pair, and then one for the start distribution.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.split import Split
from hf_agents._core.terms import Objective
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._policies.strategy import Strategy

_NO_SELF_LOOP, _MOVES, _RATE = 1 / 2, 3 / 8, 1 / 8  # Of a pair's share, for its three KL balls.
_START = 1 / 16  # Of a one-direction share.
_K = 2000  # In a large space, about this many pairs or states share evenly; later ones get less.
_MIXTURE = (7 / 8, 64), (1 / 8, _K)  # Without a declared space, a mixture of two such numbers.
_HELD_OUT_SIZES = 4 ** np.arange(2, 10)  # The numbers of episodes that may choose a policy.
_TIME_LIMITS = 1 / 4  # Of delta, for all the time limits that could be inferred from the samples.
_CHECKS = 4  # Of the step, of rare outcomes, and of returns above and below the bounds.


class BallShares(NamedTuple):
    """For the three balls that sets/balls.py describes."""

    no_self_loop: np.ndarray
    moves: np.ndarray
    rate: np.ndarray


class UnionBound(NamedTuple):
    data: Dataset
    objective: Objective
    delta: float
    split: Split

    @classmethod
    def of(cls, problem: Problem) -> "UnionBound":
        return cls(problem.data, problem.objective, problem.declared.delta, problem.split)

    def sets(self) -> np.ndarray:
        return self._share(self.split.sets) + self._over_pairs()

    def balls(self) -> BallShares:
        whole = self.sets()
        return BallShares(*(whole - math.log(part) for part in (_NO_SELF_LOOP, _MOVES, _RATE)))

    def support(self) -> np.ndarray:
        return self._share(self.split.support) + self._over_pairs()

    def optimum(self) -> np.ndarray:
        """A state's pairs use the same share, since only its optimal action needs the bound."""
        return self._share(self.split.optimum) + self._over_states()

    def held_out(self) -> np.ndarray:
        """The number of episodes may depend on their outcomes, so each possible size has a share."""
        sizes = math.log(len(_HELD_OUT_SIZES))
        return self._share(self.split.held_out) + sizes + self._over_states()

    def given(self, policy: Strategy | None = None) -> np.ndarray:
        """For each of two directions. Without a declared space, only the `policy`'s pairs share."""
        counts, pairs = self.data.counts, self._over_pairs()[:-1]
        if policy is not None and not self.data.declared_space:
            played = sum(policy.weights(counts.layout.arena().joint, h) for h in policy.starts)
            pairs = np.full(len(pairs), _last_of(int(np.count_nonzero(played * counts.visits))))
        pairs = pairs + self._over_steps() - math.log(1 - _START)
        return self._share(self.split.given) + math.log(2) + np.append(pairs, -math.log(_START))

    def rollouts(self, number: int) -> float:
        return self._share(self.split.rollouts) + math.log(number * (number + 1))

    def returns(self) -> float:
        """For each end of an interval on the mean return."""
        return self._share(self.split.returns / 2)

    def behaviour(self) -> float:
        return self._share(self.split.behaviour)

    def alarm(self) -> float:
        """A false alarm makes no bound wrong, so the checks share a delta of their own."""
        return math.log(_CHECKS / self.delta)

    def alarms_by_pair(self) -> np.ndarray:
        return self.alarm() + self._over_pairs()

    def _share(self, fraction: float) -> float:
        return self._over_inferences() - math.log(fraction * self.delta) if fraction else math.inf

    def _over_inferences(self) -> float:
        """A time limit or a horizon n that was inferred from the samples gets 1/(n·(n + 1))."""
        limit, share = self.data.inferred_time_limit, 1.0
        if limit is not None:
            share = _TIME_LIMITS / (limit * (limit + 1)) if limit else 1 - _TIME_LIMITS
        if self.data.inferred_horizon:
            share /= self.objective.steps * (self.objective.steps + 1)
        return -math.log(share)

    def _over_states(self) -> np.ndarray:
        """For one pair of each state at each step."""
        index, size = self.data.index, self.data.index.layout.num_states
        if self.data.declared_space:
            order = np.maximum(np.arange(size), self.data.unordered - 1)
            states = _by_discovery(order, index.declared_states)
        else:
            states = np.full(size, _last_of(size))
        pairs = states[index.layout.owners()] + self._over_steps() - math.log(1 - _START)
        return np.append(pairs, -math.log(_START))

    def _over_pairs(self) -> np.ndarray:
        """The start comes first. Where the order is unknown, each pair pays as if it came last."""
        index, layout = self.data.index, self.data.index.layout
        last = layout.first_pair[self.data.unordered]
        order = np.maximum(np.arange(1, layout.num_pairs + 1), last)
        declared = index.declared_states * math.prod(layout.action_shape) + 1
        return _by_discovery(np.append(order, 0), declared)

    def _over_steps(self) -> float:
        """A state has a value for each step, unless there is no horizon or the step is part of it."""
        objective = self.objective
        return 0.0 if objective.infinite or objective.step_dependent else math.log(objective.steps)


def held_out_after(episodes: int) -> int:
    """How many of the episodes choose a policy for the rest to bound, or 0 if they are too few."""
    return int(_HELD_OUT_SIZES[episodes >= 3 * _HELD_OUT_SIZES].max(initial=0))


def _by_discovery(order: np.ndarray, declared: float) -> np.ndarray:
    """A small space shares evenly. In a large one, the i-th to be found gets K/((i+K)(i+K+1))."""
    if declared <= 4 * _K:
        return np.full(len(order), math.log(declared))
    return np.log((order + _K) * (order + _K + 1.0) / _K)


def _last_of(n: int) -> float:
    """The penalty of the last of n to be discovered. If their order is hidden, each one pays it."""
    return -math.log(sum(part * k / ((n + k - 1) * (n + k)) for part, k in _MIXTURE))
