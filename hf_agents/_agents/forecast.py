"""The cheapest way to close a gap, by rules of thumb. No bound depends on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from hf_agents._certificates.returns import STAKES

_GROWTH = np.append(0, np.geomspace(0.01, 1e6, 130))


class Candidate(NamedTuple):
    """A policy that could be put on trial."""

    value: float  # As estimated.
    cost: float  # The ln(1/δ') of its trial.
    played: int = 0
    mean: float = 0.0  # Of the returns so far.


class Route(NamedTuple):
    """So many more episodes of exploring, and then of a trial."""

    exploring: float
    playing: float

    @property
    def episodes(self) -> float:
        return self.exploring + self.playing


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

    def by_trial(self, candidate: Candidate, epsilon: float) -> Route:
        exploring = self.episodes * _GROWTH[:, None]
        upper = self.best + (self.upper - self.best) * self._shrinking()[:, None]
        playing = max(self.episodes, 100) * _GROWTH[1:]
        closes = upper - self.trial_lower(candidate, playing) <= epsilon
        totals = np.where(closes, exploring + playing, np.inf)
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        return Route(exploring[row, 0], playing[column] if closes.any() else np.inf)

    def trial_lower(self, candidate: Candidate, more: Any) -> Any:
        """The bound of `mean_at_least` after `more` episodes, to second order in its stake."""
        value, cost, played, mean = candidate
        n, cost = played + more, cost + math.log(len(STAKES) / 1.5)
        mean = (played * mean + more * value) / n
        room = np.maximum(mean - self.floor, 1e-100)
        stake = np.minimum(room * np.sqrt(2 * cost / n) / max(self.spread, 1e-100), STAKES[0])
        return mean - np.minimum(
            stake * self.spread**2 / (2 * room) + room * cost / (stake * n), room
        )
