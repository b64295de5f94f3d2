"""What to play until the next check of the gap. These are heuristics, and change nothing."""

import math
from typing import NamedTuple

import numpy as np

from hf_agents._bounds.certificate import Certificate
from hf_agents._data.candidates import Rollouts
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.on_counts import with_stationary_opening
from hf_agents._training.forecast import Outlook, uses_rollouts
from hf_agents._training.recommendation import Recommendation

_RESERVE = 0.12  # The last part of a second budget, which goes to rollouts if they are of use.
_PATIENCE = 0.1  # A policy is frozen only after exploring for this share of its rollouts' length.
_GROWTH = 0.3  # The most that the episodes grow between two checks.


class Decision(NamedTuple):
    """So many episodes for `rollouts`, or without those for exploring."""

    episodes: int
    rollouts: Rollouts | None = None


def until_next_check(episodes: int, gap: float, epsilon: float | None) -> int:
    """A gap seldom shrinks faster than 1/episodes, so checking sooner would be wasted."""
    growth = 1.3 if epsilon is None else min(1.3, max(1.01, gap / epsilon))
    if epsilon is not None and gap > 5 * epsilon and episodes < 256:
        growth = 2  # A check then takes longer than the episodes that it could save.
    return max(1, math.ceil(episodes * growth) - episodes)


def decide(
    recommendation: Recommendation, certificate: Certificate, epsilon: float, used: int, left: float
) -> Decision:
    """The budget has `used` so many episodes, and has about so many `left`."""
    problem, episodes = recommendation.problem, recommendation.problem.data.episodes
    explore = Decision(until_next_check(episodes, certificate.gap, epsilon))
    if not uses_rollouts(problem) or left < 1:
        return explore

    outlook = Outlook(recommendation)
    route, new = outlook.route(epsilon)
    if route.episodes > left:  # The gap will not close in time.
        spare = left - _RESERVE * (used + left)
        if spare < 0.01 * left + 1:
            return _best_lower_bound(problem, outlook, certificate, left) or explore
        return Decision(min(explore.episodes, math.ceil(spare)))
    if route.evaluating == 0 or math.isinf(route.episodes):
        return explore

    least, most = math.ceil(0.02 * episodes), math.ceil(_GROWTH * episodes) + 8
    exploring = max(route.exploring, new * _PATIENCE * route.evaluating - episodes)
    if exploring > least:
        return Decision(int(np.clip(0.7 * exploring, least, min(explore.episodes, most))))
    if new and not outlook.is_worth_freezing(epsilon):
        return explore
    return _evaluate(problem, outlook, new, min(np.clip(0.6 * route.evaluating, least, most), left))


def _best_lower_bound(
    problem: Problem, outlook: Outlook, certificate: Certificate, left: float
) -> Decision | None:
    """Rollouts for the rest of the budget, if they are likely to raise the lower bound."""
    lowers = {new: outlook.forecast.rollouts_lower(p, left) for new, p in outlook.prospects.items()}
    new = max(lowers, key=lowers.__getitem__)
    if lowers[new] - certificate.lower <= 0.1 * new * (outlook.forecast.best - certificate.lower):
        return None
    return _evaluate(problem, outlook, new, left)


def _evaluate(problem: Problem, outlook: Outlook, new: bool, episodes: float) -> Decision:
    if not new:
        return Decision(math.ceil(episodes), problem.data.rollouts[-1])
    frozen = with_stationary_opening(problem, outlook.fresh)
    return Decision(math.ceil(episodes), Rollouts(outlook.next_number, frozen))
