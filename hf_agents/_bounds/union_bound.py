"""The union bound: how each share of delta is divided between pairs, states, steps and candidates.

The methods of `UnionBound` return ln(1/δ'), for an event that may fail with probability δ'. An array has
an entry for each state-action pair, and then one for the start distribution.
"""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.objectives import Objective
from hf_agents._core.split import Split
from hf_agents._data.dataset import Dataset
from hf_agents._data.problem import Problem
from hf_agents._policies.strategy import Strategy

# How a pair's share is divided among its KL balls.
_NO_SELF_LOOP, _MOVES, _RATE = 1 / 2, 3 / 8, 1 / 8
_START = 1 / 16  # The start distribution's part of a share for one-direction bounds.
_K = 2000  # In a large space, about this many pairs or states share evenly; later ones get less.
_MIXTURE = (7 / 8, 64), (1 / 8, _K)  # Weights and values of K, if no space is declared.
_HELD_OUT_SIZES = 4 ** np.arange(2, 10)  # The numbers of episodes that may choose a policy.
PRICES = 2 ** (np.arange(-160, 161) / 8)  # The Lagrange multipliers that may bound an optimum.
_TIME_LIMITS = 1 / 4  # The part of delta for all the time limits that a log could suggest.
_CHECKS = 4  # The checks: the Markov test, rare outcomes, and returns too high or too low.
_CHANGE_CHECKS = 3  # A replay, and tests of new samples before learning goes on and while it does.


class BallShares(NamedTuple):
    """ln(1/δ') for each of the three balls that sets/balls.py describes."""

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
        """All the pairs of a state use the same share, since only an optimal one needs the bound."""
        return self._share(self.split.optimum) + self._over_states()

    def held_out(self) -> np.ndarray:
        """Where a log is split may depend on its outcomes, so each possible place has a share."""
        sizes = math.log(len(_HELD_OUT_SIZES))
        return self._share(self.split.held_out) + sizes + self._over_states()

    def fixed(self, policy: Strategy | None = None) -> np.ndarray:
        """For each of the upper and the lower bound on a policy that was fixed in advance.

        Without a declared space, only the pairs that `policy` plays need a share.
        """
        counts, pairs = self.data.counts, self._over_pairs()[:-1]
        if policy is not None and not self.data.declared_space:
            played = sum(policy.weights(counts.layout.arena().joint, h) for h in policy.starts)
            pairs = np.full(
                len(pairs), _last_discovered(int(np.count_nonzero(played * counts.visits)))
            )
        pairs = pairs + self._over_steps() - math.log(1 - _START)
        return self._share(self.split.fixed) + math.log(2) + np.append(pairs, -math.log(_START))

    def rollouts(self, number: int) -> float:
        return self._share(self.split.rollouts) + _over_candidates(number)

    def cost_rollouts(self, number: int) -> float:
        return self._share(self.split.cost) + _over_candidates(number)

    def lagrangian(self) -> np.ndarray:
        """Like `optimum`, for each of the `PRICES`."""
        return self._share(self.split.lagrangian) + math.log(len(PRICES)) + self._over_states()

    def returns(self) -> float:
        """For each end of an interval on the mean return."""
        return self._share(self.split.returns / 2)

    def behaviour(self) -> float:
        return self._share(self.split.behaviour)

    def frequencies(self) -> float:
        """For each end of each logged pair's frequency, and for those of new pairs and missing steps."""
        pairs = int(np.count_nonzero(self.data.behaviour_steps))
        return self._share(self.split.frequencies) + math.log(4) + _last_discovered(max(pairs, 1))

    def alarm(self) -> float:
        """For one check of the assumptions.

        A false alarm makes no bound wrong, so the checks share a delta of their own.
        """
        return math.log(_CHECKS / self.delta)

    def change(self) -> float:
        """For one check that an environment is the one learned in. These too share a delta."""
        return math.log(_CHANGE_CHECKS / self.delta)

    def alarms_by_pair(self) -> np.ndarray:
        return self.alarm() + self._over_pairs()

    def _share(self, fraction: float) -> float:
        return self._over_inferences() - math.log(fraction * self.delta) if fraction else math.inf

    def _over_inferences(self) -> float:
        """A time limit or a horizon n that was inferred from the samples gets 1/(n·(n + 1)).

        An inferred total has no cuts, and takes the share of a time limit of 1, which no log is given.
        """
        limit, share = self.data.inferred_time_limit, 1.0
        if limit is not None:
            share = _TIME_LIMITS / (limit * (limit + 1)) if limit else 1 - _TIME_LIMITS
        if self.data.inferred_horizon and self.objective.is_total:
            share = _TIME_LIMITS / 2
        elif self.data.inferred_horizon:
            share /= self.objective.steps * (self.objective.steps + 1)
        return -math.log(share)

    def _over_states(self) -> np.ndarray:
        """The union bound over states and steps, with one event for each state at each step."""
        index, size = self.data.index, self.data.index.layout.num_states
        if self.data.declared_space:
            order = np.maximum(np.arange(size), self.data.unordered - 1)
            states = _by_discovery(order, index.declared_states)
        else:
            states = np.full(size, _last_discovered(size))
        pairs = states[index.layout.owners()] + self._over_steps() - math.log(1 - _START)
        return np.append(pairs, -math.log(_START))

    def _over_pairs(self) -> np.ndarray:
        """The union bound over pairs, in order of discovery, with the start distribution first.

        Pairs whose order is unknown are each treated as the last of them.
        """
        index, layout = self.data.index, self.data.index.layout
        last = layout.first_pair[self.data.unordered]
        order = np.maximum(np.arange(1, layout.num_pairs + 1), last)
        declared = index.declared_states * math.prod(layout.action_shape) + 1
        return _by_discovery(np.append(order, 0), declared)

    def _over_steps(self) -> float:
        """The union bound over steps. None is needed if each state has only one value."""
        objective = self.objective
        return 0.0 if objective.has_stationary_values else math.log(objective.steps)


def held_out_after(episodes: int) -> int:
    """How many of a log's episodes choose the policy that the rest evaluate; 0 if it has too few."""
    return int(_HELD_OUT_SIZES[episodes >= 3 * _HELD_OUT_SIZES].max(initial=0))


def _over_candidates(number: int) -> float:
    return math.log(number * (number + 1))


def _by_discovery(order: np.ndarray, declared: float) -> np.ndarray:
    """ln(1/share). A small space shares evenly; in a large one the i-th found gets K/((i+K)(i+K+1))."""
    if declared <= 4 * _K:
        return np.full(len(order), math.log(declared))
    return np.log((order + _K) * (order + _K + 1.0) / _K)


def _last_discovered(n: int) -> float:
    """The union-bound penalty, ln(1/share), of the last of n states or pairs to be discovered.

    A log hides that order, so every one of them pays it.
    """
    return -math.log(sum(part * k / ((n + k - 1) * (n + k)) for part, k in _MIXTURE))
