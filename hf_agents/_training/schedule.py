"""Heuristics for what to play until the next check of the gap. No bound's validity rests on them."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._bounds.obstacles import blocking_loop
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._planning.on_counts import with_stationary_opening
from hf_agents._policies.fallback import Fallback, generalises
from hf_agents._policies.strategy import Strategy
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._training.budget import EpisodeBudget, gap_cannot_close
from hf_agents._training.forecast import Forecaster, uses_rollouts
from hf_agents._training.recommendation import Recommendation

# The last share of a budget of steps or episodes, which goes to rollouts if they help.
_RESERVE = 0.12
_PATIENCE = 0.1  # A policy is frozen only after exploring for this share of its rollouts' length.
# A phase lasts from the first to the second of these shares of the episodes so far.
_SHORTEST_PHASE, _LONGEST_PHASE = 0.02, 0.3
# One phase covers only these shares of what is forecast, since forecasts improve on the way.
_SHARE_OF_EXPLORING, _SHARE_OF_ROLLOUTS = 0.7, 0.6
_LEAST_GROWTH, _MOST_GROWTH = 1.01, 1.3  # Of the episodes, between two checks.
_DOUBLE_BELOW_EPISODES = 256


class Decision(NamedTuple):
    """How many episodes to play next: for `rollouts` if given, and otherwise to explore."""

    episodes: int
    rollouts: Rollouts | None = None
    # On each of their returns, and on each of their costs.
    stakes: tuple[float, float] = (0.0, 0.0)


class Schedule:
    """Makes the decisions of one call to `learn`. This one only explores."""

    def __init__(self, target_gap: float | None) -> None:
        self._target_gap = target_gap

    def decide(
        self, recommendation: Recommendation, certificate: Certificate | None, budget: EpisodeBudget
    ) -> Decision:
        if certificate is None:
            return Decision(UNLIMITED)
        episodes = recommendation.problem.data.episodes
        return Decision(until_next_check(episodes, certificate.gap, self._target_gap))


def until_next_check(episodes: int, gap: float, epsilon: float | None) -> int:
    """The episodes to play before the next check. A gap seldom shrinks faster than 1/episodes."""
    growth = (
        _MOST_GROWTH if epsilon is None else min(_MOST_GROWTH, max(_LEAST_GROWTH, gap / epsilon))
    )
    if epsilon is not None and gap > 5 * epsilon and episodes < _DOUBLE_BELOW_EPISODES:
        growth = 2  # A check then takes longer than the episodes that it could save.
    return max(1, math.ceil(episodes * growth) - episodes)


def freeze(problem: Problem, strategy: Strategy, fallback: Fallback) -> Rollouts:
    """Make a policy the next candidate."""
    return Rollouts(problem.data.next_rollouts_number, strategy, fallback)


class GapSchedule(Schedule):
    """Explores or plays rollouts, whichever is forecast to close the gap sooner."""

    def decide(
        self, recommendation: Recommendation, certificate: Certificate | None, budget: EpisodeBudget
    ) -> Decision:
        problem, target, left = recommendation.problem, self._target_gap, budget.left
        assert certificate and target
        if math.isinf(left) and (
            why := blocking_loop(problem, recommendation.from_learner, target)
        ):
            raise gap_cannot_close(why)
        explore = super().decide(recommendation, certificate, budget)
        if not uses_rollouts(problem) or left < 1 or math.isinf(certificate.upper):
            return explore

        forecaster, episodes = Forecaster(recommendation), problem.data.episodes
        needed, is_new = forecaster.quickest(target)
        if needed.episodes > left:  # The gap will not close in time.
            spare = left - _RESERVE * (budget.used + left)
            if spare < 0.01 * left + 1:
                return _best_lower_bound(problem, forecaster, certificate, left) or explore
            return Decision(min(explore.episodes, math.ceil(spare)))
        if needed.evaluating == 0 or math.isinf(needed.episodes):
            return explore

        least, most = (
            math.ceil(_SHORTEST_PHASE * episodes),
            math.ceil(_LONGEST_PHASE * episodes) + 8,
        )
        exploring = needed.exploring
        if is_new:
            exploring = max(exploring, _PATIENCE * needed.evaluating - episodes)
        if exploring > least:
            return Decision(
                int(np.clip(_SHARE_OF_EXPLORING * exploring, least, min(explore.episodes, most)))
            )
        if is_new and not forecaster.is_worth_freezing(target):
            return explore
        evaluating = min(np.clip(_SHARE_OF_ROLLOUTS * needed.evaluating, least, most), left)
        return _evaluate(problem, forecaster, is_new, evaluating, needed.evaluating)


def _best_lower_bound(
    problem: Problem, forecaster: Forecaster, certificate: Certificate, left: float
) -> Decision | None:
    """Rollouts for the rest of the budget, if they are likely to raise the lower bound."""
    forecast = forecaster.forecast
    lowers = {
        new: forecast.rollouts_lower(each, left)
        for new, each in forecaster.option_by_is_new.items()
    }
    is_new = max(lowers, key=lowers.__getitem__)
    least_gain = 0.1 * (forecast.best - certificate.lower) if is_new else 0
    if lowers[is_new] - certificate.lower <= least_gain:
        return None
    return _evaluate(problem, forecaster, is_new, left, left)


def _evaluate(
    problem: Problem, forecaster: Forecaster, is_new: bool, episodes: float, planned: float
) -> Decision:
    """The stake is the best for the bound that `planned` more episodes would give."""
    stake = forecaster.forecast.stake(forecaster.option_by_is_new[is_new], planned)
    if is_new:
        strategy, fallback = forecaster.recommended, forecaster.fallback
        if not generalises(fallback):
            strategy = with_stationary_opening(problem, strategy)
        rollouts = freeze(problem, strategy, fallback)
    else:
        rollouts = problem.data.rollouts[-1]
    return Decision(math.ceil(episodes), rollouts, (stake, 0.0))
