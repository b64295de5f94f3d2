"""The bounds and the estimates of every state, for one recommendation."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hf_agents._bounds.certifier import Certifier
from hf_agents._bounds.induction import coarseness_for
from hf_agents._bounds.state_bounds import state_bounds, timing_from
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.robust.limits import Limits, working_limits
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import COARSENESS, sweep
from hf_agents._policies.strategy import Strategy, product

_CACHED_NUMBERS = 5_000_000
_RARELY_UNTRIED = 0.02  # The chance of meeting an untried pair that an estimate may ignore.
_FINE = COARSENESS / 8


class Values(NamedTuple):
    """The value of an observation from a step on: floats, or arrays for a batch.

    Attributes:
        lower, upper: As in a `Certificate`, but from this observation and step. They hold for all
            observations and steps at once, together with the certificate and under its delta.
            Without `reward_range` they are infinite.
        estimate: The policy's value in the empirical model, clipped to the bounds. An untried
            action counts as 0. A policy that generalises plays those freely, so its estimate is NaN
            wherever it is likely to meet one.
    """

    lower: Any
    estimate: Any
    upper: Any


class StateValues:
    """Each step's arrays are worked out when first needed."""

    def __init__(
        self,
        problem: Problem,
        strategies: Sequence[Strategy],
        certifier: Certifier | None,
        generalises: bool,
    ) -> None:
        self._generalises = generalises
        self._problem, self._strategies, self._certifier = problem, strategies, certifier
        self._joint = product(problem.arena, *strategies)
        self._same_at_every_step = problem.objective.has_stationary_values
        self._cache: dict[tuple[str, int], Any] = {}

    def values(self, step: int) -> Values:
        """The bounds and the estimate of each state's value."""
        return self._cached(self._values, step)

    def q_values(self, step: int) -> np.ndarray:
        """Each pair's estimated Q-value under the policy, or NaN if it is untried."""
        return self._cached(self._q_values, step)

    def _cached(self, compute: Callable[[int], Any], step: int) -> Any:
        key = compute.__name__, 0 if self._same_at_every_step else step
        if key not in self._cache:
            if len(self._cache) > 2 + _CACHED_NUMBERS / (self._problem.num_pairs + 1000):
                self._cache.clear()
            self._cache[key] = compute(key[1])
        return self._cache[key]

    def _values(self, step: int) -> Values:
        problem, joint = self._problem, self._problem.arena.joint
        lower, upper = np.full((2, problem.num_states), [[-math.inf], [math.inf]])
        if self._certifier and self._certifier.evidence and problem.num_states:
            low, high = self._certifier.bounds_by_counts(self._strategies)
            coarseness = coarseness_for(high - low, max(abs(low), abs(high)))
            evidence = self._certifier.evidence
            lower, upper = state_bounds(problem, evidence, self._strategies, step, coarseness)
        shares = self._joint.weights(joint, step) * self.q_values(step)
        is_played = self._joint.weights(joint, step) > 0
        shares = np.where(is_played, shares, 0) if self._generalises else np.nan_to_num(shares)
        estimate = np.bincount(joint.owners(), shares, problem.num_states)
        return Values(lower, np.clip(estimate, lower, upper), upper)

    def _q_values(self, step: int) -> np.ndarray:
        problem, limits = self._problem, working_limits(self._problem, 0)
        sets = EmpiricalModel.of(problem.counts).with_hidden_imputed(problem.data.hidden).sets()
        limits = limits._replace(reward=max(limits.reward, 0.0), value=math.inf, unseen=0.0)
        is_known = problem.counts.visits > 0
        # With 1 for an untried pair and no other reward, this is their chance.
        if self._generalises:
            unpaid = sets._replace(rewards=0 * sets.rewards)
            is_known &= self._evaluated(unpaid, Limits(1.0, 1.0, 1.0), step) <= _RARELY_UNTRIED
        return np.where(is_known, self._evaluated(sets, limits, step), np.nan)

    def _evaluated(self, sets: ConfidenceSets, limits: Limits, step: int) -> np.ndarray:
        """Each pair's Q-value under the policy."""
        problem = self._problem
        after, later = 0 if self._same_at_every_step else step + 1, np.zeros(problem.num_states + 2)
        if problem.num_states and after != problem.horizon:
            arena, timing = problem.arena.controlled_by(1), timing_from(problem, after)
            held = self._joint.after(after)
            later[:-2] = sweep(sets, arena, timing, limits, 0, held, _FINE).values
        outcomes = sets.rewards + problem.objective.gamma * later[sets.successors]
        return np.bincount(sets.owners(), sets.probabilities * outcomes, problem.num_pairs + 1)[:-1]
