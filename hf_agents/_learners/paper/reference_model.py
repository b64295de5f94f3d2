"""The reference model of Algorithms 5 and 6, and the two discounted problems solved on it."""

import numpy as np

from hf_agents._data.counts import Counts
from hf_agents._planning.robust.sets import successor_counts


class ReferenceModel:
    """The empirical model of the *known* triples (s, a, s'): those seen at least `known_count` times.

    Other transitions are dropped, and a pair with no known triple ends the episode.
    """

    def __init__(self, counts: Counts, known_count: int, discount: float) -> None:
        triples = successor_counts(counts)[:-1]
        self.known = triples >= known_count
        self.known_totals = np.maximum((triples * self.known).sum(axis=1), 1)
        self._onward = discount * (triples * self.known / self.known_totals[:, None])[:, :-1]
        self._legal = counts.layout.arena().joint
        self.owners = self._legal.owners()

    def reaching(self, target: int, forced_pair: int) -> tuple[np.ndarray, float]:
        """The policy for reaching `target` that plays `forced_pair`, and its value there."""
        source = self.owners[forced_pair]
        allowed = (self.owners != source) | (np.arange(len(self.owners)) == forced_pair)
        arrived = self.owners == target
        positions, values = self._solve(self._onward * ~arrived[:, None], arrived * 1.0, allowed)
        return positions, values[source]

    def revisiting(self, pair: int) -> tuple[np.ndarray, float]:
        """The policy for playing `pair` most often, and its value in the pair's state."""
        rewarded = np.arange(len(self.owners)) == pair
        positions, values = self._solve(self._onward, rewarded * 1.0, np.ones(len(rewarded), bool))
        return positions, values[self.owners[pair]]

    def _solve(
        self, onward: np.ndarray, rewards: np.ndarray, allowed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Policy iteration."""
        pairs = self._legal.best(np.where(allowed, rewards, -np.inf))
        while True:
            values = np.linalg.solve(np.eye(len(pairs)) - onward[pairs], rewards[pairs])
            q = np.where(allowed, rewards + onward @ values, -np.inf)
            best = self._legal.best(q)
            better = q[best] > q[pairs] + 1e-10 * values.max()
            if not better.any():
                return pairs - self._legal.first[:-1], values
            pairs = np.where(better, best, pairs)
