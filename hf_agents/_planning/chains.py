"""Exact gains, biases and hitting times, for known and for empirical models."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from hf_agents._core.layout import ActionSets


class Dynamics(NamedTuple):
    legal: ActionSets
    moves: sparse.csr_array  # Of shape (pairs, states).

    def _graph(self) -> sparse.csr_array:
        pairs, successors = self.moves.nonzero()
        edges = self.legal.owners()[pairs].astype(np.int32), successors.astype(np.int32)
        return sparse.csr_array((np.ones(len(pairs)), edges), (self.legal.num_states,) * 2)

    def is_communicating(self) -> bool:
        return bool(csgraph.connected_components(self._graph(), connection="strong")[0] == 1)

    def towards(self, targets: np.ndarray) -> np.ndarray:
        """For each state, the pair that is likeliest to come nearer to `targets`."""
        distances = csgraph.dijkstra(
            self._graph().T, indices=targets, unweighted=True, min_only=True
        )
        table = self.moves.tocoo()
        nearer = distances[table.col] < distances[self.legal.owners()[table.row]]
        return self.legal.best(np.bincount(table.row, table.data * nearer, table.shape[0]))

    def _improved(self, pairs: np.ndarray, worths: np.ndarray) -> np.ndarray:
        best = self.legal.best(worths)
        margin = 1e-11 * max(1.0, np.abs(worths).max())
        return np.where(worths[best] > worths[pairs] + margin, best, pairs)

    def hitting_times(self, target: int) -> np.ndarray:
        """The least expected steps from each state to `target`, by policy iteration."""
        pairs, away = self.towards(np.array([target])), np.arange(self.legal.num_states) != target
        while True:
            times = _totals(sparse.diags_array(away * 1.0) @ self.moves[pairs], away * 1.0)
            pairs, before = self._improved(pairs, -(self.moves @ times)), pairs
            if np.array_equal(pairs[away], before[away]):
                return times

    def diameter(self) -> float:
        if not self.is_communicating():
            return np.inf
        return max(float(self.hitting_times(s).max()) for s in range(self.legal.num_states))

    def optimum(self, rewards: np.ndarray) -> tuple[float, np.ndarray, np.ndarray] | None:
        """The gain, the bias and the optimal pairs; None unless every start can be led to the best.

        That holds in a weakly communicating model. Its one closed class is solved first, so a loop
        that turns up outside it gains more, and is out of its reach.
        """
        closed, *others = recurrent_classes(self._graph())
        if others:
            return None
        inside = np.isin(np.arange(self.legal.num_states), closed)
        pairs = np.where(inside, self.legal.best(rewards), self.towards(closed))
        found = self._iterate(rewards, pairs, inside, inside)
        everywhere = np.ones_like(inside)
        return found and self._iterate(rewards, found[2], inside, everywhere)

    def _iterate(
        self, rewards: np.ndarray, pairs: np.ndarray, closed: np.ndarray, free: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray] | None:
        """Policy iteration on the `free` states, so periods do not matter. When a policy has several
        recurrent classes, every state outside the best is sent to it (Haviv & Puterman, 1991).
        """
        while True:
            classes = recurrent_classes(self.moves[pairs])
            if not all(closed[c].all() for c in classes):
                return None
            gains = [
                gain_and_bias(self.moves[pairs[c]][:, c], rewards[pairs[c]])[0] for c in classes
            ]
            if len(classes) > 1:
                best = classes[int(np.argmax(gains))]
                pairs = np.where(np.isin(np.arange(len(pairs)), best), pairs, self.towards(best))
            gain, bias = gain_and_bias(self.moves[pairs], rewards[pairs])
            pairs, before = self._improved(pairs, rewards + self.moves @ bias), pairs
            pairs = np.where(free, pairs, before)
            if np.array_equal(pairs, before):
                return gain, bias - bias.min(), pairs


def chain_gains(chain: sparse.csr_array, rewards: np.ndarray) -> np.ndarray:
    """The long-run reward per step from each state of a Markov chain."""
    gains, transient = np.zeros(len(rewards)), np.ones(len(rewards))
    for states in recurrent_classes(chain):
        gains[states], transient[states] = (
            gain_and_bias(chain[states][:, states], rewards[states])[0],
            0,
        )
    return _totals(sparse.diags_array(transient) @ chain, gains)


def _totals(chain: sparse.csr_array, rewards: np.ndarray) -> np.ndarray:
    """The expected sum of rewards of a chain that leaks away."""
    return np.atleast_1d(spsolve((sparse.eye_array(len(rewards)) - chain).tocsc(), rewards))


def recurrent_classes(chain: sparse.csr_array) -> list[np.ndarray]:
    count, labels = csgraph.connected_components(chain > 0, connection="strong")
    sources, targets = chain.nonzero()
    leaky = labels[sources][labels[sources] != labels[targets]]
    return [np.flatnonzero(labels == label) for label in np.setdiff1d(np.arange(count), leaky)]


def gain_and_bias(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """Solve g + h = r + P·h for one recurrent class, with g in the place of h(0) = 0."""
    matrix = (sparse.eye_array(len(rewards)) - chain).tolil()
    matrix[:, 0] = 1
    solution = np.atleast_1d(spsolve(matrix.tocsc(), rewards))
    return float(solution[0]), np.append(0, solution[1:])
