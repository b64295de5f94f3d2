"""The sparse form of an MDP, known or estimated, that the stationary solvers read."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import ActionSets, Arena


class SparseMDP(NamedTuple):
    """An MDP as a sparse transition matrix, `moves`, with one row for each state-action pair."""

    legal: ActionSets
    moves: sparse.csr_array  # A row for each pair; a column for each state, and then the end.
    rewards: np.ndarray  # The expected reward of each pair.
    gamma: float

    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`moves` as CSR arrays for compiled code: row offsets, successors and probabilities."""
        indices = self.moves.indptr, self.moves.indices
        offsets, successors = (c.astype(np.int32, copy=False).view(np.uint32) for c in indices)
        return offsets, successors, self.moves.data

    def leaving(self) -> np.ndarray:
        """Each pair's probability of leaving its state, as a sum: 1 - P(stay) would lose precision."""
        return _leaving(self.legal.first, *self.rows())

    def advantages(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's Q-value minus its state's value, and the total magnitude of the terms summed."""
        padded = np.append(values, 0.0)
        return _advantages(self.legal.first, *self.rows(), self.rewards, self.gamma, padded)

    def playing(self, pairs: np.ndarray) -> "SparseMDP":
        """The Markov chain of the deterministic policy that plays `pairs`."""
        forced = ActionSets.full(len(pairs), 1)
        return SparseMDP(forced, self.moves[pairs], self.rewards[pairs], self.gamma)

    def graph(self, pairs: np.ndarray | None = None) -> sparse.csr_array:
        """Where the flagged pairs, or all, can lead from each state. The end is one more state."""
        rows, successors = self.moves.nonzero()
        kept = slice(None) if pairs is None else pairs[rows]
        edges = self.legal.owners()[rows[kept]].astype(np.int32), successors[kept].astype(np.int32)
        return sparse.csr_array((np.ones(len(edges[0])), edges), (self.moves.shape[1],) * 2)

    def mixed(self, legal: ActionSets, places: np.ndarray, weights: np.ndarray) -> "SparseMDP":
        """An MDP of mixed actions: pair p has weight `weights[p]` in `legal.actions[places[p]]`."""
        played = np.flatnonzero(weights)
        shape = len(legal.actions), len(weights)
        picks = sparse.csr_array((weights[played], (places[played], played)), shape)
        return SparseMDP(legal, picks @ self.moves, picks @ self.rewards, self.gamma)

    def against(self, arena: Arena, side: int, weights: np.ndarray) -> "SparseMDP":
        """The MDP that `side` faces, with its own rewards, given the other side's probabilities."""
        places = arena.places()
        faced = self.mixed(arena[side], places[side], weights[places[1 - side]])
        return faced._replace(rewards=(1 - 2 * side) * faced.rewards)

    def under(self, arena: Arena, first: np.ndarray, second: np.ndarray) -> "SparseMDP":
        """The Markov chain that results when the two sides play with these probabilities."""
        rows, columns = arena.places()
        forced = ActionSets.full(self.legal.num_states, 1)
        return self.mixed(forced, self.legal.owners(), first[rows] * second[columns])


@kernel
def _leaving(
    first: np.ndarray, offsets: np.ndarray, successors: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    totals = np.empty(len(offsets) - 1)
    for state in range(len(first) - 1):
        for pair in range(first[state], first[state + 1]):
            total = 0.0
            for at in range(offsets[pair], offsets[pair + 1]):
                total += probabilities[at] * (successors[at] != state)
            totals[pair] = total
    return totals


@kernel
def _advantages(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    gamma: float,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    advantages, sizes = np.empty(len(rewards)), np.empty(len(rewards))
    for state in range(len(first) - 1):
        here = values[state]
        for pair in range(first[state], first[state + 1]):
            total = size = 0.0
            for at in range(offsets[pair], offsets[pair + 1]):
                change = probabilities[at] * (values[successors[at]] - here)
                total, size = total + change, size + abs(change)
            advantages[pair] = rewards[pair] + gamma * total - (1 - gamma) * here
            sizes[pair] = abs(rewards[pair]) + size + (1 - gamma) * abs(here)
    return advantages, sizes
