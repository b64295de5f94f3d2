"""Forecasts how many more episodes it will take to close the gap. No bound depends on them.

The lower bound can come from the transition counts, or from rollouts: Monte Carlo evaluation of a
frozen policy. The forecasts compare the two.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hf_agents._bounds.betting import AIMED, LOWEST, STAKES, stake_for
from hf_agents._bounds.candidates import completed_returns
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import empirical
from hf_agents._planning.on_counts import worst_case_value
from hf_agents._planning.robust.limits import return_limits
from hf_agents._policies.fallback import Fallback
from hf_agents._policies.strategy import Strategy
from hf_agents._training.recommendation import Recommendation

# The further episodes that are considered, as multiples of those played so far.
_GROWTH = np.append(0, np.geomspace(0.01, 1e6, 130))
_MIN_RETURNS = 30  # With fewer returns than this, their standard deviation is not trusted.
_OPTIMISM = 1.5  # Estimates are raised by this many standard errors.
_EXPLORES = 0.3  # What a rollout does for the upper bound, beside an episode of exploring.
_SWITCH_FACTOR = 1.5  # Freezing a new policy must be this many times quicker than keeping the last.


class RolloutOption(NamedTuple):
    """A policy that rollouts could evaluate."""

    value: float  # The policy's estimated value.
    log_inv_delta: float  # The ln(1/δ) that its rollouts would get.
    played: int = 0  # Its rollouts so far.
    mean: float = 0.0  # Their mean return.


class EpisodesNeeded(NamedTuple):
    """One way to close the gap: the further episodes of exploring, and then of rollouts."""

    exploring: float
    evaluating: float

    @property
    def episodes(self) -> float:
        return self.exploring + self.evaluating


class Forecast(NamedTuple):
    """How the bounds will shrink from where they stand after `episodes`.

    `best` estimates the optimal value, and `upper` is the present bound on it. A return has the
    standard deviation `spread`, and is at least `floor`.
    """

    episodes: int
    best: float
    upper: float
    spread: float
    floor: float
    # The share of the gap that falls like 1/episodes. The rest falls like 1/√episodes.
    unseen: float = 0.0

    def needed_by_counts(self, lower: float, epsilon: float) -> EpisodesNeeded:
        closes = (self.upper - lower) * self._shrinking(_GROWTH) <= epsilon
        return EpisodesNeeded(
            self.episodes * _GROWTH[closes.argmax()] if closes.any() else np.inf, 0
        )

    def _shrinking(self, growth: np.ndarray) -> np.ndarray:
        return self.unseen / (1 + growth) + (1 - self.unseen) / np.sqrt(1 + growth)

    def needed_by_rollouts(self, option: RolloutOption, epsilon: float) -> EpisodesNeeded:
        exploring = self.episodes * _GROWTH[:, None]
        evaluating = max(self.episodes, 100) * _GROWTH[1:]
        growth = (exploring + _EXPLORES * evaluating) / (self.episodes + _EXPLORES * option.played)
        upper = self.best + (self.upper - self.best) * self._shrinking(growth)
        closes = upper - self.rollouts_lower(option, evaluating) <= epsilon
        totals = np.where(closes, exploring + evaluating, np.inf)
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        return EpisodesNeeded(exploring[row, 0], evaluating[column] if closes.any() else np.inf)

    def stake(self, option: RolloutOption, more: float) -> float:
        """The stake that gives the highest bound after `more` episodes."""
        size, spread = option.played + more, max(self.spread, 1e-9 * (self.best - self.floor))
        return stake_for(spread * math.sqrt(2 * option.log_inv_delta / size), spread**2)

    def rollouts_lower(self, option: RolloutOption, more: Any) -> Any:
        """The bound of `mean_at_least` after `more` episodes, to second order in its stake."""
        value, log_inv_delta, played, mean = option
        n, log_inv_delta = played + more, log_inv_delta - math.log(AIMED)
        mean = (played * mean + more * value) / n
        room = np.maximum(mean - self.floor, 1e-100)
        stake = np.minimum(
            room * np.sqrt(2 * log_inv_delta / n) / max(self.spread, 1e-100), STAKES[0]
        )
        return mean - np.minimum(
            stake * self.spread**2 / (2 * room) + room * log_inv_delta / (stake * n), room
        )


class Forecaster:
    """The forecasts for one problem, for the recommended policy and for the latest frozen one.

    `lower` and `upper` are the bounds that the transition counts give without any rollouts.
    """

    def __init__(self, recommendation: Recommendation) -> None:
        problem = self._problem = recommendation.problem
        data, union = problem.data, UnionBound.of(problem)
        self._empirical = empirical(problem.counts)
        self.lower, self.upper = recommendation.certifier.bounds_by_counts(
            recommendation.strategies_by_counts
        )
        self._recommendation, self.recommended = recommendation, recommendation.from_learner[0]
        value, evaluations = self._value(self.recommended), data.rollouts
        self.option_by_is_new: dict[bool, RolloutOption] = {}
        if evaluations and (latest := evaluations[-1]).episodes:
            returns = completed_returns(problem, latest, LOWEST)
            mean, error = returns.mean(), 3 * returns.std() / math.sqrt(len(returns))
            own = modelled = self._value(latest.policy_on(problem.index))
            if len(returns) >= 3 * _MIN_RETURNS:
                own = np.clip(modelled, mean - error, mean + error)
            # Assume that the empirical model overestimates the new policy by as much.
            value -= max(modelled - own, 0)
            self.option_by_is_new[False] = RolloutOption(
                own, union.rollouts(latest.number), len(returns), mean
            )
        self.option_by_is_new[True] = RolloutOption(
            value, union.rollouts(data.next_rollouts_number)
        )

        floor, _ = return_limits(problem.objective, problem.declared)
        recent = data.recent_returns[-1000:]
        finite = recent[np.isfinite(recent)]
        spread = finite.std() if len(finite) >= _MIN_RETURNS else self.upper - floor
        explored = data.episodes - sum(each.episodes for each in evaluations)
        # Rollouts that begin early lose little, since their episodes add to the counts.
        error = _OPTIMISM * spread / math.sqrt(data.episodes + 1)
        for new, option in self.option_by_is_new.items():
            self.option_by_is_new[new] = option._replace(
                value=min(option.value + error, self.upper)
            )
        best = max(option.value for option in self.option_by_is_new.values())
        self.forecast = Forecast(max(explored, 1), best, self.upper, float(spread), floor)

    @property
    def fallback(self) -> Fallback:
        return self._recommendation.learners_fallback

    def _value(self, strategy: Strategy) -> float:
        """A policy that generalises plays untried pairs, and is taken to earn what play has of late."""
        value = worst_case_value(self._problem, self._empirical, strategy)
        recent = self._problem.data.recent_returns[-_MIN_RETURNS:]
        if self._recommendation.learner_generalises and np.isfinite(recent).any():
            value = max(value, recent[np.isfinite(recent)].mean())
        return min(value, self.upper)

    def quickest(self, epsilon: float) -> tuple[EpisodesNeeded, bool]:
        """The quickest way to close the gap, and whether it freezes a new policy."""
        needs = {
            new: self.forecast.needed_by_rollouts(p, epsilon)
            for new, p in self.option_by_is_new.items()
        }
        new = min(needs, key=lambda new: needs[new].episodes * (_SWITCH_FACTOR if new else 1))
        by_counts = self.forecast.needed_by_counts(self.lower, epsilon)
        # Rollouts add to the counts as well.
        if 2 * by_counts.episodes < needs[new].episodes:
            return by_counts, False
        return needs[new], new

    def is_worth_freezing(self, epsilon: float) -> bool:
        """Whether the recommended policy still looks good when each pair loses a standard error."""
        sets = self._empirical.with_balls(0.5 / np.maximum(self._problem.counts.visits, 1))
        sets = sets._replace(known_support=~sets.known_support)
        return self.upper - worst_case_value(self._problem, sets, self.recommended) <= 2 * epsilon


def uses_rollouts(problem: Problem) -> bool:
    has_floor = math.isfinite(return_limits(problem.objective, problem.declared)[0])
    return problem.num_states > 0 and problem.split.rollouts > 0 and has_floor
