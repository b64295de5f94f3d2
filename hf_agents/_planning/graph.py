"""Questions that depend only on which transitions are possible: reachability and components."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hf_agents._core.compiled import kernel
from hf_agents._planning.sparse_mdp import Rows, SparseMDP

UNREACHED = -2  # In place of a pair.


def fewest_steps(graph: sparse.csr_array, sources: np.ndarray) -> np.ndarray:
    """The fewest edges from one of the `sources` to each state, or infinity if there is no path."""
    return csgraph.dijkstra(graph, indices=sources, unweighted=True, min_only=True)


def states_after(graph: sparse.csr_array, here: np.ndarray, steps: int) -> np.ndarray:
    """The states that can be reached from `here` in exactly `steps` steps.

    The sequence of such sets soon becomes periodic, so whole periods are skipped.
    """
    history: dict[bytes, int] = {}
    while steps > 0:
        if (earlier := history.setdefault(here.tobytes(), steps)) > steps:
            steps, history = steps % (earlier - steps), {}
        else:
            here, steps = here @ graph > 0, steps - 1
    return here


class Components(NamedTuple):
    """Strongly connected components. Each comes after all that it can reach."""

    labels: np.ndarray  # Of each state, and then -1 for the end.
    order: np.ndarray  # Component c has the states `order[bounds[c]:bounds[c + 1]]`.
    bounds: np.ndarray


class Graph:
    """The transition graph. A set of pairs is a boolean mask, and termination is the last state."""

    def __init__(self, mdp: SparseMDP) -> None:
        self._mdp, self.owners, self.size = mdp, mdp.legal.owners(), mdp.legal.num_states
        self._rows = mdp.rows()

    @cached_property
    def _predecessors(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of each state's list of the pairs that can lead to it, and those lists."""
        moves = self._mdp.moves
        entries = np.ones(moves.nnz, bool), moves.indices, moves.indptr
        edges = sparse.csr_array(entries, moves.shape).tocsc()
        return edges.indptr.astype(np.int32, copy=False), edges.indices.astype(np.int32, copy=False)

    def states_of(self, pairs: np.ndarray) -> np.ndarray:
        """Flags the states that have one of these pairs. The end has none."""
        flags = np.zeros(self.size + 1, bool)
        flags[self.owners[pairs]] = True
        return flags

    def edges(self, pairs: np.ndarray | None = None) -> sparse.csr_array:
        """The adjacency matrix of the states, by way of `pairs` or of all. The end is left out."""
        pairs = np.ones(len(self.owners), bool) if pairs is None else pairs
        starts, targets = np.zeros(self.size + 1, np.int32), np.empty(self._mdp.moves.nnz, np.int32)
        _list_edges(self._rows, pairs, starts, targets, np.full(self.size + 1, -1, np.int32))
        entries = np.ones(starts[-1]), targets[: starts[-1]], starts
        return sparse.csr_array(entries, (self.size, self.size))

    def components(self, pairs: np.ndarray) -> Components:
        """Later states come first in a component, since they tend to lie further from the start."""
        edges = self.edges(pairs)
        count, labels = csgraph.connected_components(edges, connection="strong")
        labels, order = np.append(labels, np.int32(-1)), np.empty(self.size, np.int32)
        bounds = np.bincount(labels[:-1], minlength=count + 1).cumsum()
        in_order = _group(edges.indptr, edges.indices, labels, order, bounds)
        assert in_order  # SciPy numbers components as the solvers need, but does not promise to.
        return Components(labels, order, bounds)

    def leaving(self, pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Those of `pairs` that can lead to a state with another label than their own."""
        flags = pairs.copy()
        _keep_leaving(self._rows, labels, flags)
        return flags

    def _attracted(self, targets: np.ndarray, pairs: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """Search backwards from `targets`. Return the round in which each state joins them, or -1.

        State s joins once `needed[s]` of its `pairs` may lead to states that have joined. Those pairs
        are removed from `pairs`.
        """
        rounds, queue = np.full(self.size + 1, -1, np.int32), np.empty(self.size + 1, np.int32)
        rounds[targets] = 0
        sources = np.flatnonzero(rounds == 0)
        queue[: len(sources)], needed[sources] = sources, 0
        _search_back(*self._predecessors, self.owners, pairs, needed, rounds, queue, len(sources))
        return rounds

    def distances(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The fewest steps in which `pairs` may lead from each state to `targets`, or -1."""
        return self._attracted(targets, pairs.copy(), np.ones(self.size + 1, np.int32))

    def reaching(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """The states from which `pairs` may lead to `targets`."""
        return self.distances(targets, pairs) >= 0

    def towards(self, targets: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """For each state, that of `pairs` which is likeliest to near `targets`, or UNREACHED."""
        chosen = np.full(self.size, UNREACHED)
        _choose_nearer(self._rows, pairs, self.distances(targets, pairs), chosen)
        return chosen

    def avoiding(self, states: np.ndarray, pairs: np.ndarray, spared: Any = False) -> np.ndarray:
        """Those of `pairs` after which the flagged `states` can surely be avoided by `pairs`.

        A state that is left without a pair is avoided too, unless it is `spared`.
        """
        pairs, counts = pairs.copy(), np.bincount(self.owners[pairs], minlength=self.size + 1)
        self._attracted(states, pairs, np.where(spared, counts + 1, counts).astype(np.int32))
        return pairs & ~states[self.owners]

    def end_components(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `pairs` that lie in an end component, and a label for each state's component."""
        while pairs.any() and (pairs := self.avoiding(~self.states_of(pairs), pairs)).any():
            labels = self.components(pairs).labels
            if not (leaving := self.leaving(pairs, labels)).any():
                return pairs, labels[:-1]
            pairs = pairs & ~leaving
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
def _list_edges(
    rows: Rows, allowed: np.ndarray, starts: np.ndarray, targets: np.ndarray, listed_by: np.ndarray
) -> None:
    """List each state's successors once each, since SciPy's search can hang on a repeated edge."""
    first, offsets, successors, _, _ = rows
    used = 0
    for s in range(len(first) - 1):
        listed_by[-1] = s  # This skips the end.
        for pair in range(first[s], first[s + 1]):
            for at in range(offsets[pair], offsets[pair + 1] if allowed[pair] else 0):
                if listed_by[successors[at]] != s:
                    listed_by[successors[at]], targets[used], used = s, successors[at], used + 1
        starts[s + 1] = used


@kernel
def _group(
    starts: np.ndarray, targets: np.ndarray, labels: np.ndarray, order: np.ndarray, ends: np.ndarray
) -> bool:
    """Sort the states by label into `order`, which turns the `ends` of the groups into their starts.

    Return whether no edge leads to a higher label.
    """
    in_order = True
    for s in range(len(order)):
        ends[labels[s]] -= 1
        order[ends[labels[s]]] = s
        for at in range(starts[s], starts[s + 1]):
            in_order &= labels[targets[at]] <= labels[s]
    return in_order


@kernel
def _keep_leaving(rows: Rows, labels: np.ndarray, flags: np.ndarray) -> None:
    first, offsets, successors, _, _ = rows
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
    needed: np.ndarray,
    rounds: np.ndarray,
    queue: np.ndarray,
    queued: int,
) -> None:
    done = 0
    while done < queued:
        t, done = queue[done], done + 1
        for at in range(offsets[t], offsets[t + 1]):
            if allowed[pairs[at]]:
                s, allowed[pairs[at]] = owners[pairs[at]], False
                needed[s] -= 1
                if needed[s] == 0:
                    rounds[s], queue[queued], queued = rounds[t] + 1, s, queued + 1


@kernel
def _choose_nearer(rows: Rows, allowed: np.ndarray, steps: np.ndarray, chosen: np.ndarray) -> None:
    first, offsets, successors, probabilities, _ = rows
    for s in range(len(chosen)):
        best = 0.0
        for pair in range(first[s], first[s + 1] if steps[s] > 0 else 0):
            nearer = 0.0
            for at in range(offsets[pair], offsets[pair + 1] if allowed[pair] else 0):
                nearer += probabilities[at] if 0 <= steps[successors[at]] < steps[s] else 0.0
            if nearer > best:
                best, chosen[s] = nearer, pair
