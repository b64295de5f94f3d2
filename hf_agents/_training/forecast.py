"""Forecasts of the episodes that closing a gap will take. No bound depends on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from hf_agents._bounds.returns.betting import STAKES, completed
from hf_agents._bounds.union_bound import UnionBound
from hf_agents._data.problem import Problem
from hf_agents._planning.robust.limits import return_limits
from hf_agents._planning.robust.on_counts import plan_for
from hf_agents._planning.robust.sets import empirical
from hf_agents._policies.strategy import Strategy
from hf_agents._training.recommendation import Recommendation

_GROWTH = np.append(0, np.geomspace(0.01, 1e6, 130))
_FEW = 30  # Returns, below which their spread is not trusted.
_OPTIMISM = 1.5  # Estimates are raised by this many standard errors.
_RELUCTANCE = 1.5  # Freezing a new policy must be this many times quicker than keeping the last.


class Prospect(NamedTuple):
    """A policy that rollouts could evaluate."""

    value: float  # As estimated.
    log_inv_delta: float  # Of its rollouts.
    played: int = 0
    mean: float = 0.0  # Of the returns so far.


class Route(NamedTuple):
    """So many more episodes of exploring, and then of rollouts."""

    exploring: float
    evaluating: float

    @property
    def episodes(self) -> float:
        return self.exploring + self.evaluating


class Forecast(NamedTuple):
    """After `episodes`, the optimum is estimated at `best`, and one return has this spread and floor."""

    episodes: int
    best: float
    upper: float
    spread: float
    floor: float
    unseen: float = 0.0  # The share of the slack that falls like 1/episodes, and not like its root.

    def by_counts(self, lower: float, epsilon: float) -> Route:
        closes = (self.upper - lower) * self._shrinking() <= epsilon
        return Route(self.episodes * _GROWTH[closes.argmax()] if closes.any() else np.inf, 0)

    def _shrinking(self) -> np.ndarray:
        return self.unseen / (1 + _GROWTH) + (1 - self.unseen) / np.sqrt(1 + _GROWTH)

    def by_rollouts(self, prospect: Prospect, epsilon: float) -> Route:
        exploring = self.episodes * _GROWTH[:, None]
        upper = self.best + (self.upper - self.best) * self._shrinking()[:, None]
        evaluating = max(self.episodes, 100) * _GROWTH[1:]
        closes = upper - self.rollouts_lower(prospect, evaluating) <= epsilon
        totals = np.where(closes, exploring + evaluating, np.inf)
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        return Route(exploring[row, 0], evaluating[column] if closes.any() else np.inf)

    def rollouts_lower(self, prospect: Prospect, more: Any) -> Any:
        """The bound of `mean_at_least` after `more` episodes, to second order in its stake."""
        value, log_inv_delta, played, mean = prospect
        n, log_inv_delta = played + more, log_inv_delta + math.log(len(STAKES) / 1.5)
        mean = (played * mean + more * value) / n
        room = np.maximum(mean - self.floor, 1e-100)
        stake = np.minimum(
            room * np.sqrt(2 * log_inv_delta / n) / max(self.spread, 1e-100), STAKES[0]
        )
        return mean - np.minimum(
            stake * self.spread**2 / (2 * room) + room * log_inv_delta / (stake * n), room
        )


class Outlook:
    """The forecasts for one problem: of the recommended policy, and of the latest frozen one."""

    def __init__(self, recommendation: Recommendation) -> None:
        problem = self._problem = recommendation.problem
        data, union, self._seen = problem.data, UnionBound.of(problem), empirical(problem.counts)
        self.counted, self.upper = recommendation.certifier.by_counts(recommendation.by_counts)
        self.fresh = recommendation.likely[0]
        value, evaluations = self._value(self.fresh), data.rollouts
        self.next_number = evaluations[-1].number + 1 if evaluations else 1
        self.prospects: dict[bool, Prospect] = {}  # By whether a new policy must be frozen.
        if evaluations and (latest := evaluations[-1]).returns:
            returns = completed(latest.returns, 1, problem.objective, problem.declared)
            mean, error = returns.mean(), 3 * returns.std() / math.sqrt(len(returns))
            own = modelled = self._value(latest.policy_on(problem.layout))
            if len(returns) >= 3 * _FEW:
                own = np.clip(modelled, mean - error, mean + error)
            value -= max(modelled - own, 0)  # The model overestimates both alike.
            self.prospects[False] = Prospect(own, union.rollouts(latest.number), len(returns), mean)
        self.prospects[True] = Prospect(value, union.rollouts(self.next_number))

        floor, _ = return_limits(problem.objective, problem.declared)
        recent = data.recent_returns[-1000:]
        whole = recent[np.isfinite(recent)]
        spread = whole.std() if len(whole) >= _FEW else self.upper - floor
        explored = data.episodes - sum(len(each.returns) for each in evaluations)
        # Rollouts that begin early lose little, since their episodes add to the counts.
        error = _OPTIMISM * spread / math.sqrt(data.episodes + 1)
        for new, prospect in self.prospects.items():
            self.prospects[new] = prospect._replace(value=min(prospect.value + error, self.upper))
        best = max(prospect.value for prospect in self.prospects.values())
        self.forecast = Forecast(max(explored, 1), best, self.upper, float(spread), floor)

    def _value(self, strategy: Strategy) -> float:
        return min(-plan_for(self._problem, self._seen, 1, strategy).value, self.upper)

    def route(self, epsilon: float) -> tuple[Route, bool]:
        """The shortest, and whether it freezes a new policy."""
        routes = {new: self.forecast.by_rollouts(p, epsilon) for new, p in self.prospects.items()}
        new = min(routes, key=lambda new: routes[new].episodes * (_RELUCTANCE if new else 1))
        counted = self.forecast.by_counts(self.counted, epsilon)
        # Rollouts add to the counts as well.
        return (
            (counted, False) if 2 * counted.episodes < routes[new].episodes else (routes[new], new)
        )

    def is_worth_freezing(self, epsilon: float) -> bool:
        """Whether the recommended policy still looks good when each pair loses a standard error."""
        sets = self._seen.with_balls(0.5 / np.maximum(self._problem.counts.visits, 1))
        sets = sets._replace(known_support=~sets.known_support)
        return self.upper + plan_for(self._problem, sets, 1, self.fresh).value <= 2 * epsilon


def uses_rollouts(problem: Problem) -> bool:
    return problem.num_states > 0 and problem.split.rollouts > 0
