"""Heuristics for what to play until the next check of the gap. No bound's validity rests on them."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._bounds.attainable import open_loop
from hf_agents._bounds.certificate import Certificate
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._planning.fallback import action_preference
from hf_agents._planning.robust.on_counts import with_stationary_opening
from hf_agents._training.budget import unattainable
from hf_agents._training.forecast import Forecaster, uses_rollouts
from hf_agents._training.recommendation import Recommendation

# The last share of a budget of steps or episodes, which goes to rollouts if they help.
_RESERVE = 0.12
_PATIENCE = 0.1  # A policy is frozen only after exploring for this share of its rollouts' length.
_GROWTH = 0.3  # The largest share by which the episodes grow between two checks.


class Decision(NamedTuple):
    """How many episodes to play next: for `rollouts` if given, and otherwise to explore."""

    episodes: int
    rollouts: Rollouts | None = None
    stake: float = 0.0  # On each of their returns.
    cost_stake: float = 0.0


def until_next_check(episodes: int, gap: float, epsilon: float | None) -> int:
    """The episodes to play before the next check. A gap seldom shrinks faster than 1/episodes."""
    growth = 1.3 if epsilon is None else min(1.3, max(1.01, gap / epsilon))
    if epsilon is not None and gap > 5 * epsilon and episodes < 256:
        growth = 2  # A check then takes longer than the episodes that it could save.
    return max(1, math.ceil(episodes * growth) - episodes)


def decide(
    recommendation: Recommendation, certificate: Certificate, epsilon: float, used: int, left: float
) -> Decision:
    """Choose between exploring and rollouts. `used` and `left` count the budget's episodes."""
    problem, episodes = recommendation.problem, recommendation.problem.data.episodes
    if math.isinf(left):
        _require_attainable(recommendation, epsilon)
    explore = Decision(until_next_check(episodes, certificate.gap, epsilon))
    if not uses_rollouts(problem) or left < 1 or math.isinf(certificate.upper):
        return explore

    forecaster = Forecaster(recommendation)
    needed, new = forecaster.quickest(epsilon)
    if needed.episodes > left:  # The gap will not close in time.
        spare = left - _RESERVE * (used + left)
        if spare < 0.01 * left + 1:
            return _best_lower_bound(problem, forecaster, certificate, left) or explore
        return Decision(min(explore.episodes, math.ceil(spare)))
    if needed.evaluating == 0 or math.isinf(needed.episodes):
        return explore

    least, most = math.ceil(0.02 * episodes), math.ceil(_GROWTH * episodes) + 8
    exploring = max(needed.exploring, new * _PATIENCE * needed.evaluating - episodes)
    if exploring > least:
        return Decision(int(np.clip(0.7 * exploring, least, min(explore.episodes, most))))
    if new and not forecaster.is_worth_freezing(epsilon):
        return explore
    return _evaluate(
        problem,
        forecaster,
        new,
        min(np.clip(0.6 * needed.evaluating, least, most), left),
        needed.evaluating,
    )


def _require_attainable(recommendation: Recommendation, epsilon: float) -> None:
    if reason := open_loop(recommendation.problem, recommendation.from_learner, epsilon):
        raise unattainable(reason)


def _best_lower_bound(
    problem: Problem, forecaster: Forecaster, certificate: Certificate, left: float
) -> Decision | None:
    """Rollouts for the rest of the budget, if they are likely to raise the lower bound."""
    lowers = {
        new: forecaster.forecast.rollouts_lower(p, left) for new, p in forecaster.options.items()
    }
    new = max(lowers, key=lowers.__getitem__)
    if lowers[new] - certificate.lower <= 0.1 * new * (
        forecaster.forecast.best - certificate.lower
    ):
        return None
    return _evaluate(problem, forecaster, new, left, left)


def _evaluate(
    problem: Problem, forecaster: Forecaster, new: bool, episodes: float, planned: float
) -> Decision:
    """The stake is the best for the bound that `planned` more episodes would give."""
    stake = forecaster.forecast.stake(forecaster.options[new], planned)
    if not new:
        return Decision(math.ceil(episodes), problem.data.rollouts[-1], stake)
    frozen = with_stationary_opening(problem, forecaster.recommended)
    rollouts = Rollouts(forecaster.next_number, frozen, preference=action_preference(problem))
    return Decision(math.ceil(episodes), rollouts, stake)
