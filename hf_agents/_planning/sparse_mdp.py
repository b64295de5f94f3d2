"""The sparse form of an MDP, known or estimated, that the stationary solvers read."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import ActionSets, Arena


class Rows(NamedTuple):
    """A `SparseMDP` as the plain arrays that kernels read."""

    first: np.ndarray  # State s has the pairs `first[s]:first[s + 1]`.
    offsets: np.ndarray  # Pair p has the successors and probabilities `offsets[p]:offsets[p + 1]`.
    successors: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray


class SparseMDP(NamedTuple):
    """An MDP as a sparse transition matrix, `moves`, with one row for each state-action pair."""

    legal: ActionSets
    moves: sparse.csr_array  # A row for each pair; a column for each state, and then the end.
    rewards: np.ndarray  # The expected reward of each pair.
    gamma: float

    def rows(self) -> Rows:
        indices = self.moves.indptr, self.moves.indices
        offsets, successors = (c.astype(np.int32, copy=False).view(np.uint32) for c in indices)
        return Rows(self.legal.first, offsets, successors, self.moves.data, self.rewards)

    def leaving(self) -> np.ndarray:
        """Each pair's probability of leaving its state, as a sum: 1 - P(stay) would lose precision."""
        return _leaving(self.rows())

    def advantages(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's Q-value minus its state's value, and the total magnitude of the terms summed."""
        return _advantages(self.rows(), self.gamma, np.append(values, 0.0))

    def without_rewards(self) -> "SparseMDP":
        return self._replace(rewards=np.zeros(len(self.rewards)))

    def playing(self, pairs: np.ndarray) -> "SparseMDP":
        """The Markov chain of the deterministic policy that plays `pairs`."""
        forced = ActionSets.full(len(pairs), 1)
        return SparseMDP(forced, self.moves[pairs], self.rewards[pairs], self.gamma)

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
def _leaving(rows: Rows) -> np.ndarray:
    first, offsets, successors, probabilities, _ = rows
    totals = np.empty(len(offsets) - 1)
    for state in range(len(first) - 1):
        for pair in range(first[state], first[state + 1]):
            total = 0.0
            for at in range(offsets[pair], offsets[pair + 1]):
                total += probabilities[at] if successors[at] != state else 0.0
            totals[pair] = total
    return totals


@kernel
def _advantages(rows: Rows, gamma: float, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first, offsets, successors, probabilities, rewards = rows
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
