"""The empirical (maximum-likelihood) model of the counts, in each form that a planner reads."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.layout import END, START, Layout
from hf_agents._data.counts import Counts
from hf_agents._data.problem import Problem
from hf_agents._planning.graph import fewest_steps
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.sparse_mdp import SparseMDP


class EmpiricalModel(NamedTuple):
    """A row for each outcome of each pair, and of the pair START.

    A pair's probabilities are in proportion to its `weights`. The samples do not say what an untried
    pair does, nor where a hidden successor led, so each use chooses that with a `with_` method.
    """

    layout: Layout
    pairs: np.ndarray
    successors: np.ndarray
    weights: np.ndarray
    rewards: np.ndarray

    @classmethod
    def of(cls, counts: Counts, least_visits: int = 1) -> "EmpiricalModel":
        """A pair with fewer than `least_visits` samples is taken to be untried."""
        entries = counts.entries
        if least_visits > 1:
            entries = entries[np.append(counts.visits >= least_visits, True)[entries["pair"]]]
        return cls(counts.layout, *(entries[n] for n in ("pair", "successor", "count", "reward")))

    def with_untried_ending(self, reward: float) -> "EmpiricalModel":
        """Let each untried pair end the episode, with this reward."""
        return self._with_untried(np.full(self.layout.num_pairs, END), reward)

    def with_untried_staying(self, reward: float) -> "EmpiricalModel":
        """Let each untried pair keep its state, with this reward."""
        return self._with_untried(self.layout.owners(), reward)

    def _with_untried(self, successors: np.ndarray, reward: float) -> "EmpiricalModel":
        untried = np.flatnonzero(self._totals()[:-1] == 0)
        added = untried, successors[untried], np.ones(len(untried)), np.full(len(untried), reward)
        return EmpiricalModel(self.layout, *map(np.append, self[1:], added))

    def with_hidden_staying(self, hidden: np.ndarray) -> "EmpiricalModel":
        """Let each step to a `hidden` successor keep its state."""
        is_hidden = np.isin(self.successors, hidden)
        return self._replace(successors=np.where(is_hidden, self._sources(), self.successors))

    def with_hidden_imputed(self, hidden: np.ndarray) -> "EmpiricalModel":
        """Let each step to a `hidden` successor lead where its pair's other steps did, if it has any."""
        factors = imputation_factors(self.pairs - START, self.successors, self.weights, hidden)
        return self._replace(weights=self.weights * factors)

    @property
    def probabilities(self) -> np.ndarray:
        return self.weights / self._totals()[self.pairs]

    def _totals(self) -> np.ndarray:
        """The weight of each pair, and last that of START."""
        size = self.layout.num_pairs + 1
        return np.bincount(self.pairs % size, self.weights, size)

    def _sources(self) -> np.ndarray:
        """The state that each outcome leaves. It means nothing for START."""
        return np.append(self.layout.owners(), 0)[self.pairs]

    def sets(self) -> ConfidenceSets:
        """The model as sets that each hold one distribution, for `sweep`."""
        sizes = self.layout.num_states, self.layout.num_pairs
        return ConfidenceSets.of(self.pairs, self.successors, self.weights, self.rewards, sizes)

    def mdp(self, gamma: float = 1.0) -> SparseMDP:
        """The model without its start, for the stationary solvers."""
        size, num_pairs, played = self.layout.num_states, self.layout.num_pairs, self.pairs != START
        pairs, chances = self.pairs[played], self.probabilities[played]
        moves = _matrix(chances, pairs, self.successors[played] % (size + 1), (num_pairs, size + 1))
        rewards = np.bincount(pairs, chances * self.rewards[played], num_pairs)
        return SparseMDP(self.layout.arena().joint, moves, rewards, gamma)

    def graph(self) -> sparse.csr_array:
        """The graph with an edge from each state to each of its successors."""
        moves, size = (self.pairs != START) & (self.successors != END), self.layout.num_states
        edges = self._sources()[moves], self.successors[moves]
        return _matrix(np.ones(len(edges[0])), *edges, (size, size))


def empirical(counts: Counts) -> ConfidenceSets:
    """The empirical model for `sweep`, in which an untried pair may do anything."""
    return EmpiricalModel.of(counts).sets()


def earliest_steps(problem: Problem) -> np.ndarray:
    """The first step at which each state is known to be reachable, or infinity if there is none."""
    model = EmpiricalModel.of(problem.counts)
    starts = model.successors[model.pairs == START]
    if (given := problem.data.given_start) is not None:
        starts = np.flatnonzero(given)
    return fewest_steps(model.graph(), starts)


def imputation_factors(
    pairs: np.ndarray, successors: np.ndarray, counts: np.ndarray, hidden: np.ndarray
) -> np.ndarray:
    """Factors by which the steps that show where they led stand in for those that hide it.

    An end is never hidden, so it keeps the factor 1, as does a pair that shows no successor.
    """
    going = successors != END
    is_shown = going & ~np.isin(successors, hidden)
    went, shown = (np.bincount(pairs, counts * flags)[pairs] for flags in (going, is_shown))
    return np.where(going & (shown > 0), is_shown * went / np.maximum(shown, 1), 1.0)


def _matrix(
    values: np.ndarray, rows: Any, columns: Any, shape: tuple[int, int]
) -> sparse.csr_array:
    # Before SciPy 1.15, its graph searches take only 32-bit indices.
    return sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape)
