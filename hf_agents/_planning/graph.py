"""What the possible transitions of an MDP decide alone: reachability and end components."""

import numpy as np
from scipy.sparse import csgraph

from hf_agents._planning.sparse_mdp import SparseMDP


class Graph:
    """The transition graph. A set of pairs is a boolean mask, and termination is the last state."""

    def __init__(self, mdp: SparseMDP) -> None:
        self._mdp, self.owners = mdp, mdp.legal.owners()
        self._end = mdp.legal.num_states
        self._pairs, self._successors = mdp.moves.tocoo().coords

    def _without(self, pairs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        return pairs & (np.bincount(self._pairs, outcomes, len(pairs)) == 0)

    def reaching(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The states from which `pairs` may lead to `targets`."""
        edges = self._mdp.graph(pairs).T
        return csgraph.dijkstra(edges, indices=targets, unweighted=True, min_only=True) < np.inf

    def reached_from(self, sources: np.ndarray) -> np.ndarray:
        edges = self._mdp.graph()
        return csgraph.dijkstra(edges, indices=sources, unweighted=True, min_only=True) < np.inf

    def end_components(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `pairs` that lie in an end component, and a label for each state's component."""
        while True:
            labels = csgraph.connected_components(self._mdp.graph(pairs), connection="strong")[1]
            kept = self._without(
                pairs, labels[self._successors] != labels[self.owners[self._pairs]]
            )
            if np.array_equal(kept, pairs):
                return pairs, labels[:-1]
            pairs = kept

    def almost_sure(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Those of `pairs` after which the end or `targets` can be reached with probability 1."""
        while True:
            can_reach = self.reaching(np.append(np.flatnonzero(targets), self._end), pairs)
            kept = self._without(pairs, ~can_reach[self._successors])
            if np.array_equal(kept, pairs):
                return pairs
            pairs = kept
