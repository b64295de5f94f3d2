"""Candidate policies: each is frozen first, and then evaluated on samples gathered afterwards."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import Layout
from hf_agents._data.counts import Counts
from hf_agents._data.states import StateIndex
from hf_agents._policies.fallback import Fallback
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.strategy import Strategy


class Returns(NamedTuple):
    """The episodes of one signal, which is the reward or the cost.

    Attributes:
        totals: The discounted sum of what each episode showed.
        tails: The discount gamma^T on the rest of an episode that was cut at step T, or else 0.
    """

    totals: np.ndarray
    tails: np.ndarray


@dataclass(eq=False)
class Bets:
    """One signal's total in each rollout, and the stake on it, fixed before that episode began."""

    totals: list[float] = field(default_factory=list)
    stakes: list[float] = field(default_factory=list)
    highest_stake: float = 0.0

    def add(self, totals: np.ndarray, stake: float) -> None:
        self.totals += totals.tolist()
        self.stakes += [stake] * len(totals)


@dataclass(eq=False)
class Rollouts:
    """The Monte Carlo evaluation of a frozen policy.

    Attributes:
        number: The place in order, from 1. Later ones get less of delta, and a practice, 0, gets none.
        fallback: As in `PolicyTable`. It is frozen too.
        tails: As in `Returns`.
        cost: Empty without a limit on cost.
        unfinished: The episodes that began and have not ended, or never will.
    """

    number: int
    strategy: Strategy
    fallback: Fallback
    tails: list[float] = field(default_factory=list)
    reward: Bets = field(default_factory=Bets)
    cost: Bets = field(default_factory=Bets)
    unfinished: int = 0

    @property
    def episodes(self) -> int:
        """How many have ended."""
        return len(self.tails)

    def returns(self, signal: Bets) -> Returns:
        return Returns(np.array(signal.totals), np.array(self.tails))

    def policy_on(self, index: StateIndex, default: np.ndarray | None = None) -> Strategy:
        """The policy on all known states. In those found after freezing, it plays its fallback."""
        return self.table(index.layout).on(index.layout.arena()[0], vectors=index.vectors)

    def table(self, layout: Layout) -> PolicyTable:
        known = layout.arena()[0].head(self.strategy.choices.shape[1])
        return PolicyTable(self.strategy, known, layout.action_shape[0], fallback=self.fallback)


@dataclass(eq=False)
class HeldOut:
    """A policy chosen on the first `episodes` of a log, and the held-out samples that evaluate it.

    `tried` flags the pairs that those first episodes played, and `later` counts the remaining samples.
    """

    episodes: int
    strategy: Strategy
    tried: np.ndarray
    later: Counts

    def policy_on(self, index: StateIndex, default: np.ndarray) -> Strategy:
        """The policy on all known states, with `default` where the first episodes tried nothing.

        The lower bound assumes the worst in those states, so it holds for any choice there.
        """
        starts, early, mixtures = self.strategy
        states = np.unique(index.layout.owners()[np.flatnonzero(self.tried)])
        choices = np.tile(default, (len(starts), 1))
        choices[:, states] = early[:, states]
        return Strategy(starts, choices, mixtures)


Candidate = Rollouts | HeldOut
