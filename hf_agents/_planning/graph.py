"""What the possible transitions of an MDP decide alone: components, reachability, end components."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._core.compiled import kernel
from hf_agents._planning.sparse_mdp import SparseMDP

UNREACHED = -2  # In place of a pair.


class Components(NamedTuple):
    """Strongly connected components. Each comes after all that it can reach."""

    labels: np.ndarray  # Of each state, and then -1 for the end.
    order: np.ndarray  # Component c has the states `order[bounds[c]:bounds[c + 1]]`.
    bounds: np.ndarray


class Graph:
    """The transition graph. A set of pairs is a boolean mask, and termination is the last state."""

    def __init__(self, mdp: SparseMDP) -> None:
        self._mdp, self.owners, self.size = mdp, mdp.legal.owners(), mdp.legal.num_states
        self._forward = mdp.legal.first, *mdp.rows()[:2]

    @cached_property
    def _backward(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pairs that can lead to each state."""
        moves = self._mdp.moves
        edges = sparse.csr_array(
            (np.ones(moves.nnz, bool), moves.indices, moves.indptr), moves.shape
        )
        edges = edges.tocsc()
        return (
            edges.indptr.astype(np.int32, copy=False),
            edges.indices.astype(np.int32, copy=False),
            self.owners,
        )

    def states_of(self, pairs: np.ndarray) -> np.ndarray:
        """Flags the states that have one of these pairs. The end has none."""
        flags = np.zeros(self.size + 1, bool)
        flags[self.owners[pairs]] = True
        return flags

    def components(self, pairs: np.ndarray) -> Components:
        labels, order = np.full(self.size + 1, -1, np.int32), np.empty(self.size, np.int32)
        bounds = np.zeros(self.size + 1, np.int32)
        count = _tarjan(
            *self._forward, pairs, labels, order, bounds, np.zeros((6, self.size), np.int32)
        )
        return Components(labels, order, bounds[: count + 1])

    def leaving(self, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Those of `pairs` that can lead to a state with another label than their own."""
        flags = pairs.copy()
        _keep_leaving(*self._forward, labels, flags)
        return flags

    def distances(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The fewest steps in which `pairs` may lead from each state to `targets`, or -1."""
        steps, queue = np.full(self.size + 1, -1, np.int32), np.empty(self.size + 1, np.int32)
        steps[targets] = 0
        sources = np.flatnonzero(steps == 0)
        queue[: len(sources)] = sources
        _search_back(*self._backward, pairs, steps, queue, len(sources))
        return steps

    def reaching(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The states from which `pairs` may lead to `targets`."""
        return self.distances(targets, pairs) >= 0

    def reached_from(self, sources: np.ndarray) -> np.ndarray:
        edges = self._mdp.graph()
        return csgraph.dijkstra(edges, indices=sources, unweighted=True, min_only=True) < np.inf

    def towards(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """For each state, that of `pairs` which is likeliest to near `targets`, or UNREACHED."""
        chosen, probabilities = np.full(self.size, UNREACHED), self._mdp.moves.data
        _choose_nearer(*self._forward, probabilities, pairs, self.distances(targets, pairs), chosen)
        return chosen

    def avoiding(self, states: np.ndarray, pairs: np.ndarray, spared: Any = False) -> np.ndarray:
        """Those of `pairs` after which the flagged `states` can surely be avoided by `pairs`.

        A state that is left without a pair is avoided too, unless it is `spared`.
        """
        pairs, queue = pairs.copy(), np.empty(self.size + 1, np.int32)
        left = np.bincount(self.owners[pairs], minlength=self.size + 1) + spared
        left[states] = 0
        sources = np.flatnonzero(states)
        queue[: len(sources)] = sources
        _prune(*self._backward, pairs, left, queue, len(sources))
        return pairs & ~states[self.owners]

    def end_components(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `pairs` that lie in an end component, and a label for each state's component."""
        while pairs.any():
            labels = self.components(pairs).labels
            if not (leaving := self.leaving(pairs, labels)).any():
                return pairs, labels[:-1]
            pairs = pairs & ~leaving
            pairs = self.avoiding(~self.states_of(pairs), pairs) if pairs.any() else pairs
        return pairs, np.arange(self.size)

    def almost_sure(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Those of `pairs` after which the end or `targets` can be reached with probability 1."""
        targets = np.append(targets[:-1], True)
        while True:
            kept = self.avoiding(~self.reaching(targets, pairs), pairs, targets)
            if np.array_equal(kept, pairs):
                return pairs
            pairs = kept


@kernel
def _tarjan(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    allowed: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """Tarjan's algorithm without recursion. A component lists its states as the search left them."""
    index, low, path, next_pair, next_entry, pending = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
        scratch[5],
    )
    size, found, waiting, count = len(order), 0, 0, 0
    for root in range(size):
        depth, path[0] = (-1 if index[root] else 0), root
        while depth >= 0:
            s = path[depth]
            if not index[s]:
                found += 1
                index[s] = low[s] = found
                next_pair[depth], next_entry[depth] = first[s], offsets[first[s]]
            pair, at, child = next_pair[depth], next_entry[depth], -1
            while pair < first[s + 1] and child < 0:
                if not allowed[pair] or at >= offsets[pair + 1]:
                    pair += 1
                    at = offsets[pair]
                    continue
                t, at = successors[at], at + 1
                if t < size and labels[t] < 0:
                    if index[t]:
                        low[s] = min(low[s], index[t])
                    else:
                        child = t
            if child >= 0:
                next_pair[depth], next_entry[depth], path[depth + 1] = pair, at, child
                depth += 1
                continue
            pending[waiting], waiting, depth = s, waiting + 1, depth - 1
            if low[s] < index[s]:
                low[path[depth]] = min(low[path[depth]], low[s])
                continue
            top = waiting
            while waiting and index[pending[waiting - 1]] >= index[s]:
                waiting -= 1
            for i in range(waiting, top):
                labels[pending[i]], order[bounds[count] + i - waiting] = count, pending[i]
            bounds[count + 1], count = bounds[count] + top - waiting, count + 1
    return count


@kernel
def _keep_leaving(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    labels: np.ndarray,
    flags: np.ndarray,
) -> None:
    for s in range(len(first) - 1):
        for pair in range(first[s], first[s + 1]):
            if flags[pair]:
                flags[pair] = False
                for at in range(offsets[pair], offsets[pair + 1]):
                    flags[pair] |= labels[successors[at]] != labels[s]


@kernel
def _search_back(
    offsets: np.ndarray,
    pairs: np.ndarray,
    owners: np.ndarray,
    allowed: np.ndarray,
    steps: np.ndarray,
    queue: np.ndarray,
    queued: int,
) -> None:
    done = 0
    while done < queued:
        t, done = queue[done], done + 1
        for at in range(offsets[t], offsets[t + 1]):
            if allowed[pairs[at]] and steps[owners[pairs[at]]] < 0:
                steps[owners[pairs[at]]], queue[queued] = steps[t] + 1, owners[pairs[at]]
                queued += 1


@kernel
def _prune(
    offsets: np.ndarray,
    pairs: np.ndarray,
    owners: np.ndarray,
    allowed: np.ndarray,
    left: np.ndarray,
    queue: np.ndarray,
    queued: int,
) -> None:
    done = 0
    while done < queued:
        t, done = queue[done], done + 1
        for at in range(offsets[t], offsets[t + 1]):
            if allowed[pairs[at]]:
                s, allowed[pairs[at]] = owners[pairs[at]], False
                left[s] -= 1
                if left[s] == 0:
                    queue[queued], queued = s, queued + 1


@kernel
def _choose_nearer(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    allowed: np.ndarray,
    steps: np.ndarray,
    chosen: np.ndarray,
) -> None:
    for s in range(len(chosen)):
        best = 0.0
        for pair in range(first[s], first[s + 1] if steps[s] > 0 else 0):
            nearer = 0.0
            for at in range(offsets[pair], offsets[pair + 1] if allowed[pair] else 0):
                nearer += probabilities[at] * (0 <= steps[successors[at]] < steps[s])
            if nearer > best:
                best, chosen[s] = nearer, pair
