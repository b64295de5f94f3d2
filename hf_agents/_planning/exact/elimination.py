"""The expected total reward of a Markov chain that ends, one strongly connected component at a time.

A small component is solved by eliminating its states one by one, with no subtraction (Grassmann,
Taksar & Heyman, 1985). That keeps every digit however long the chain takes to end. A large one is
factorised, and its error is bounded from the residual.
"""

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import ActionSets
from hf_agents._planning.exact.answer import too_slow
from hf_agents._planning.exact.policy_iteration import chain_values
from hf_agents._planning.graph import Components
from hf_agents._planning.sparse_mdp import SparseMDP

ROUNDING = 1e-13  # The allowance for a value's error, relative to its magnitude.
# A smaller chance may be lost. It is charged as if it led to a value of 1e87, which matters only if all
# the other ways out are about as unlikely.
_UNDERFLOW, _LOST = 1e-290, 1e-190
_SMALL, _LARGEST_DENSE = 200, 4000


def evaluate_chain(
    mdp: SparseMDP, pairs: np.ndarray, components: Components, totals: np.ndarray
) -> None:
    """Fill in `totals` for the policy `pairs`, but for the states whose pair is negative.

    Each row of `totals` is a value, and then its *magnitude*: the total of the absolute rewards, raised
    until `ROUNDING` times it covers the value's error. The last row is the end's.
    """
    places = np.empty(len(pairs) + 1, np.int32)
    places[components.order] = np.arange(len(pairs))
    arrays = *mdp.rows(), mdp.rewards, pairs, *components, places, totals
    component, count, scratch = 0, len(components.bounds) - 1, np.zeros((_SMALL, _SMALL + 3))
    while (component := _eliminate(*arrays, component, count, scratch)) < count:
        first, last = components.bounds[component : component + 2]
        try:
            _factorise(mdp, pairs, components.order[first:last], places, totals)
        except ArithmeticError:
            if (size := last - first) > _LARGEST_DENSE:
                raise
            _eliminate(*arrays, component, component + 1, np.zeros((size, size + 3)))
        component += 1


def _factorise(
    mdp: SparseMDP, pairs: np.ndarray, states: np.ndarray, places: np.ndarray, totals: np.ndarray
) -> None:
    rows, size = mdp.moves[pairs[states]], len(states)
    totals[states] = 0
    later = totals[rows.indices]
    rewards = mdp.rewards[pairs[states]] + np.add.reduceat(
        rows.data * later[:, 0], rows.indptr[:-1]
    )
    columns = places[rows.indices] - places[states[0]]
    inside = (rows.indices < len(pairs)) & (columns >= 0)
    moves = sparse.csr_array(
        (rows.data, np.where(inside, columns, size), rows.indptr), (size, size + 1)
    )
    values = chain_values(SparseMDP(ActionSets.full(size, 1), moves, rewards, 1.0))
    if not values.error <= 1e-9 * np.abs(values.rough).max():
        raise too_slow()
    totals[states, 0] = values.rough + values.correction
    totals[states, 1] = np.abs(values.rough) + later[:, 1].max() + values.error / ROUNDING


@kernel
def _eliminate(
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    pairs: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    totals: np.ndarray,
    component: int,
    last: int,
    table: np.ndarray,
) -> int:
    """Solve the components up to `last`, or up to one that `table` cannot hold, and return that one.

    Row i of `table` has the chances of the component's other states, and then three numbers: the chance
    of leaving it, and the value and the magnitude that are collected on the way.
    """
    used = np.empty(len(table) + 3, np.int64)
    for c in range(component, last):
        first, size = bounds[c], bounds[c + 1] - bounds[c]
        if size > len(table):
            return c
        if pairs[order[first]] < 0:
            continue
        for i in range(size):
            pair = pairs[order[first + i]]
            for j in range(size + 1):
                table[i, j] = 0.0
            table[i, size + 1], table[i, size + 2] = rewards[pair], abs(rewards[pair])
            for at in range(offsets[pair], offsets[pair + 1]):
                t, p = successors[at], probabilities[at]
                if labels[t] == c:
                    table[i, places[t] - first] += p
                else:
                    table[i, size] += p
                    table[i, size + 1] += p * totals[t, 0]
                    table[i, size + 2] += p * totals[t, 1]
        for i in range(size):
            leaving, least, count = 0.0, 1.0, 0
            for j in range(i + 1, size + 1):
                leaving += table[i, j]
            for j in range(i + 1, size + 3):
                if table[i, j] != 0:
                    table[i, j] /= leaving
                    used[count], count = j, count + 1
                    least = min(least, table[i, j]) if j <= size else least
            for row in range(i + 1, size):
                if table[row, i] != 0:
                    for k in range(count):
                        table[row, used[k]] += table[row, i] * table[i, used[k]]
                    if table[row, i] * least < _UNDERFLOW:
                        table[row, size + 2] += _LOST
        for i in range(size - 1, -1, -1):
            value, magnitude = table[i, size + 1], table[i, size + 2]
            for j in range(i + 1, size):
                if table[i, j] != 0:
                    value += table[i, j] * totals[order[first + j], 0]
                    magnitude += table[i, j] * totals[order[first + j], 1]
            totals[order[first + i], 0], totals[order[first + i], 1] = value, magnitude
    return last
