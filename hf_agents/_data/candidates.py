"""Candidate policies: each was frozen first, and then has samples of its own that bound its value."""

from dataclasses import dataclass, field

import numpy as np

from hf_agents._core.layout import Layout
from hf_agents._data.counts import Counts
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy

# An episode's discounted return, and the discount on the rewards that were to come when it was cut.
Return = tuple[float, float]


@dataclass(eq=False)
class Rollouts:
    """The Monte Carlo evaluation of a frozen policy."""

    number: int  # From 1. It decides the share of delta.
    strategy: Strategy
    returns: list[Return] = field(default_factory=list)
    unfinished: int = 0  # Episodes that began and have not ended, or never will.

    def policy_on(self, layout: Layout, default: np.ndarray | None = None) -> Strategy:
        """In states that were found after freezing, the rollouts played the first legal action."""
        legal = layout.arena()[0]
        known = legal.head(self.strategy.choices.shape[1])
        return PolicyTable(self.strategy, known, layout.action_shape[0], None, False).on(legal)


@dataclass(eq=False)
class HeldOut:
    """A policy that the first episodes chose, the pairs that they tried, and the later samples."""

    episodes: int
    strategy: Strategy
    tried: np.ndarray
    later: Counts

    def policy_on(self, layout: Layout, default: np.ndarray) -> Strategy:
        """Where the first episodes tried nothing, the bound assumes the worst, so `default` will do."""
        starts, early, mixtures = self.strategy
        states = np.unique(layout.owners()[np.flatnonzero(self.tried)])
        choices = np.tile(default, (len(starts), 1))
        choices[:, states] = early[:, states]
        return Strategy(starts, choices, mixtures)


Candidate = Rollouts | HeldOut
