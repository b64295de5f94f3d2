"""Candidate policies: each is frozen first, and then evaluated on samples gathered afterwards."""

from dataclasses import dataclass, field

import numpy as np

from hf_agents._core.layout import Layout
from hf_agents._data.counts import Counts
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy

# An episode's discounted return, and the discount gamma^T on the rewards that are missing if it was
# truncated at step T. The second number is 0 if none are missing.
Return = tuple[float, float]


@dataclass(eq=False)
class Rollouts:
    """The Monte Carlo evaluation of a frozen policy."""

    number: (
        int  # From 1. Later ones get smaller shares of delta, and 0 is a practice that gets none.
    )
    strategy: Strategy
    returns: list[Return] = field(default_factory=list)
    unfinished: int = 0  # Episodes that began and have not ended, or never will.
    # The stake on each return, fixed before its episode began. It is None for rollouts from a file of
    # format 2, whose bet is spread over a grid of stakes.
    stakes: list[float] | None = field(default_factory=list)
    highest_stake: float = 0.0
    # Under a cost limit, the same for the costs of those episodes.
    costs: list[float] = field(default_factory=list)
    cost_stakes: list[float] = field(default_factory=list)
    highest_cost_stake: float = 0.0
    preference: np.ndarray | None = None  # Its fallback, which is frozen too; see `PolicyTable`.

    def policy_on(self, layout: Layout, default: np.ndarray | None = None) -> Strategy:
        """The policy on all known states. In those found after freezing, it plays its fallback."""
        return self.table(layout).on(layout.arena()[0])

    def table(self, layout: Layout) -> PolicyTable:
        known, size = layout.arena()[0].head(self.strategy.choices.shape[1]), layout.action_shape[0]
        return PolicyTable(
            self.strategy, known, size, uniform_unseen=False, preference=self.preference
        )


@dataclass(eq=False)
class HeldOut:
    """A policy chosen on the first `episodes` of a log, and the held-out samples that evaluate it.

    `tried` flags the pairs that those first episodes played, and `later` counts the remaining samples.
    """

    episodes: int
    strategy: Strategy
    tried: np.ndarray
    later: Counts

    def policy_on(self, layout: Layout, default: np.ndarray) -> Strategy:
        """The policy on all known states, with `default` where the first episodes tried nothing.

        The lower bound assumes the worst in those states, so it holds for any choice there.
        """
        starts, early, mixtures = self.strategy
        states = np.unique(layout.owners()[np.flatnonzero(self.tried)])
        choices = np.tile(default, (len(starts), 1))
        choices[:, states] = early[:, states]
        return Strategy(starts, choices, mixtures)


Candidate = Rollouts | HeldOut
