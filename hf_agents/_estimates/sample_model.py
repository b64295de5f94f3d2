"""The empirical model of some samples, in which any policy has a value.

Where a policy plays a pair without samples, it does what that state did on average. A state that
was never left leads to a *typical* state, drawn in proportion to the visits.
"""

import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from hf_agents._core.layout import START
from hf_agents._data.problem import Problem
from hf_agents._policies.strategy import Strategy

# In a fold, each pair gets this much of a sample of its state's average, so that no loop is sure.
_SMOOTHING = 0.05
_LONG = 1000  # Beyond this many steps, a self-loop is taken for waiting, and says little.


class SampleModel:
    """Only tried pairs are numbered here. The last of them is the typical state's.

    Attributes:
        entries: The counts of the transitions, sorted. `rows` has the tried pair of each.
        pairs, owners: Each tried pair's number in the problem, and its state.
        moves, rewards: Each tried pair's probabilities of successors, and its mean reward.
        trust: The probability with which a pair's own outcomes are used, and not its state's.
        behaviour: The share of each tried pair in its state's samples.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, size = problem, problem.num_states
        everything = sorted_entries(problem.counts.entries)
        self.starts = everything[everything["pair"] == START]
        self.entries = entries = everything[len(self.starts) :]
        self.pairs, offsets, self.rows = np.unique(
            entries["pair"], return_index=True, return_inverse=True
        )
        self.owners = np.append(problem.layout.owners()[self.pairs], size)
        sources = self.owners[self.rows]
        visits = np.bincount(sources, entries["count"], size + 1)
        # The number of each state here, and then that of the end.
        self.numbers = np.append(np.where(visits[:-1] > 0, np.arange(size), size), size + 1)
        hidden = np.isin(entries["successor"], problem.data.hidden)
        self.successors = np.where(hidden, sources, self.numbers[entries["successor"]])
        self._typical, self._offsets = visits / visits.sum(), np.append(offsets, len(entries))
        self._telling = np.ones(len(entries), bool)
        if problem.steps > _LONG:
            self._telling = (entries["successor"] != sources) | (entries["cell"] != 0)
        self.initial = np.bincount(self.numbers[:-1], problem.data.start_distribution(), size + 1)
        self.trust, self.is_fold = np.ones(len(self.pairs)), False
        self._fit(entries)

    def by_pair(self, numbers: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, numbers, len(self.pairs))

    def _fit(self, entries: np.ndarray, own: np.ndarray | None = None) -> None:
        """`own` flags the entries that count towards the state's average."""
        self.entries, self.visits = entries, self.by_pair(entries["count"])
        self.chances = entries["count"] / self.visits[self.rows]
        named = np.flatnonzero(self._typical)
        table = (
            np.append(self.chances, self._typical[named]),
            # Before SciPy 1.15, its graph searches take only 32-bit indices.
            np.append(self.successors, named).astype(np.int32),
            np.append(self._offsets, len(entries) + len(named)).astype(np.int32),
        )
        self.moves = sparse.csr_array(table, (len(self.owners), len(self.initial) + 1))
        self.rewards = np.append(self.by_pair(self.chances * entries["reward"]), 0)
        weights = np.append(self.visits if own is None else self.visits * (own + 1e-9), 1)
        self.behaviour = weights / np.bincount(self.owners, weights)[self.owners]

    def of_fold(self, entries: np.ndarray) -> "SampleModel":
        """The model of a part of the samples, which are laid out like `entries`.

        A pair that the fold lacks keeps its other samples, but those are trusted only as often as
        two more samples would agree. So nothing is lost where the environment is deterministic.
        """
        telling, agreement = self.by_pair(entries["count"] * self._telling), self._agreement
        lacking = (telling == 0) & (self.by_pair(self._telling) > 0)
        lacking |= self.by_pair(entries["count"]) == 0
        fold = copy.copy(self)
        fold._fit(np.where(lacking[self.rows], self.entries, entries), ~lacking)  # noqa: SLF001
        doubt = _SMOOTHING * (1 - agreement) / np.maximum(telling, 1)
        fold.trust, fold.is_fold = np.where(lacking, agreement**2, 1 / (1 + doubt)), True
        return fold

    @cached_property
    def _agreement(self) -> float:
        """The probability that two samples of a pair have the same outcome, on average over pairs."""
        counts = self.entries["count"] * self._telling * 1.0
        alike = self.by_pair(counts * (counts - 1) * (self.entries["scatter"] == 0))
        visits = self.by_pair(counts)
        return float(
            (alike / np.maximum(visits * (visits - 1), 1)).sum() / max((visits > 1).sum(), 1)
        )

    def played(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A policy's weights on all pairs as weights on the tried ones, and each state's shortfall."""
        own = np.append(weights[self.pairs] * self.trust, 0)
        shortfall = np.maximum(1 - np.bincount(self.owners, own), 0)
        return own + shortfall[self.owners] * self.behaviour, shortfall

    def behaviour_policy(self) -> Strategy:
        """A strategy with no weights of its own, which does what each state did on average."""
        choices = np.full((1, self.problem.num_states), ~0, np.int32)
        return Strategy(np.zeros(1, np.int64), choices, np.zeros(self.problem.num_actions))


def sorted_entries(entries: np.ndarray) -> np.ndarray:
    """In an order that does not depend on the order of the samples."""
    return entries[np.lexsort((entries["cell"], entries["successor"], entries["pair"]))]
