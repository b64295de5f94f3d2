"""Policy evaluation: the values and the recurrent classes of a Markov chain.

There are three ways to find values, and each does what the others cannot.

- `chain_values` factorises the whole chain, and stays accurate even where 1/(1 - γ) is 1e8.
- `evaluate_chain` finds an undiscounted total, one strongly connected component at a time. It
  eliminates a small component's states one by one, with no subtraction (Grassmann, Taksar & Heyman,
  1985), and so keeps every digit even if the chain takes 1e100 steps to end.
- `approximate_values` proves nothing, but is quick on a large chain whose factors would be dense.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import bicgstab, splu, spsolve

from hf_agents._core.compiled import ULP, kernel
from hf_agents._core.layout import ActionSets
from hf_agents._planning.graph import Components
from hf_agents._planning.sparse_mdp import Rows, SparseMDP

_DENSE_SHARE = 0.02  # A matrix with more of its entries filled is factorised as a dense one.
_NEARLY_UNDISCOUNTED = 1 - 1e-9
_REFINEMENTS = 12  # The most steps of iterative refinement.

ROUNDING = 1e-13  # The allowance for a value's error, relative to its magnitude.
# A smaller chance may be lost. It is charged as if it led to a value of 1e87, which matters only if all
# the other ways out are about as unlikely.
_UNDERFLOW, _LOST = 1e-290, 1e-190
# Components of up to `_SMALL` states are eliminated, and those of up to `_LARGEST_ELIMINATED` are too
# if their factors prove inaccurate.
_SMALL, _LARGEST_ELIMINATED = 200, 4000

_FEW_STATES = 150  # Up to this many states, a dense solve is the quickest.
_ITERATIONS = 1000  # Of BiCGSTAB.


def hidden_by_rounding(error: float = math.inf) -> ArithmeticError:
    """The error for a value that floating point cannot resolve, or only to within `error`."""
    proved = f"The answer is proved only within {error:.3g}. Pass that tolerance, or give"
    return ArithmeticError(
        "Some policy takes so long to end that rounding hides its value. "
        f"{proved if error < 1e6 else 'Give'} the model a horizon or a smaller gamma."
    )


class ChainValues(NamedTuple):
    """Each value is a sum of two floats, since advantages need more digits than one holds."""

    rough: np.ndarray
    correction: np.ndarray
    error: float = 0.0  # Bounds every value's error. It is computed only with next to no discount.

    def advantages(self, mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
        advantages, sizes = mdp.advantages(self.rough)
        return advantages + mdp.without_rewards().advantages(self.correction)[0], sizes


def chain_values(chain: SparseMDP) -> ChainValues:
    """Policy evaluation, refined with residuals that avoid cancellation.

    The error is the expected total of the residuals. Solving for the expected number of moves, and
    checking the result, shows that the factors are accurate enough to compute such a total. A discount
    far enough below 1 shows that by itself.
    """
    leaving = 1 - chain.gamma + chain.gamma * chain.leaving()
    solve, may_be_slow = _factorised(chain, leaving), chain.gamma > _NEARLY_UNDISCOUNTED
    if may_be_slow:
        slack, sizes = chain._replace(rewards=leaving).advantages(moves := 2 * solve(leaving))
        if not (moves.min() > 0 and (slack + 4 * ULP * sizes <= 0).all()):
            raise hidden_by_rounding()
    values = ChainValues(solve(chain.rewards), np.zeros(len(chain.rewards)))
    for _ in range(_REFINEMENTS):
        step = solve(values.advantages(chain)[0])
        values = values._replace(correction=values.correction + step)
        if np.abs(step).max() <= ROUNDING * np.abs(values.rough).max():
            break
    if not may_be_slow:
        return values
    residuals, sizes = values.advantages(chain)
    return values._replace(error=2 * float(solve(np.abs(residuals) + 2 * ULP * sizes).max()))


def _factorised(chain: SparseMDP, diagonal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    size = len(chain.rewards)
    states = np.arange(size)
    if chain.moves.nnz > _DENSE_SHARE * size**2:
        square = -chain.gamma * chain.moves.toarray()[:, :-1]
        square[states, states] = diagonal
        factors = linalg.lu_factor(square.T, overwrite_a=True, check_finite=False)
        return partial(linalg.lu_solve, factors, trans=1, check_finite=False)
    moves = chain.moves.tocoo()
    away = (moves.col != moves.row) & (moves.col < size)
    places = np.append(moves.row[away], states), np.append(moves.col[away], states)
    entries = np.append(-chain.gamma * moves.data[away], diagonal)
    matrix = sparse.coo_array((entries, tuple(c.astype(np.int32) for c in places)), (size, size))
    try:  # The diagonal dominates, so it needs no pivoting.
        return splu(matrix.tocsc(), diag_pivot_thresh=0).solve
    except RuntimeError:
        raise hidden_by_rounding() from None


def evaluate_chain(
    mdp: SparseMDP, pairs: np.ndarray, components: Components, totals: np.ndarray
) -> None:
    """Fill in `totals` for the policy `pairs`, but for the states whose pair is negative.

    Each row of `totals` is a value, and then its *magnitude*: the total of the absolute rewards, raised
    until `ROUNDING` times it covers the value's error. The last row is the end's.
    """
    places = np.empty(len(pairs) + 1, np.int32)
    places[components.order] = np.arange(len(pairs))
    arrays = mdp.rows(), pairs, components, places, totals
    component, count, scratch = 0, len(components.bounds) - 1, np.zeros((_SMALL, _SMALL + 3))
    while (component := _eliminate(*arrays, component, count, scratch)) < count:
        first, last = components.bounds[component : component + 2]
        try:
            _evaluate_large_component(mdp, pairs, components.order[first:last], places, totals)
        except ArithmeticError:
            if (size := last - first) > _LARGEST_ELIMINATED:
                raise
            _eliminate(*arrays, component, component + 1, np.zeros((size, size + 3)))
        component += 1


def _evaluate_large_component(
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
        raise hidden_by_rounding()
    totals[states, 0] = values.rough + values.correction
    totals[states, 1] = np.abs(values.rough) + later[:, 1].max() + values.error / ROUNDING


@kernel
def _eliminate(
    rows: Rows,
    pairs: np.ndarray,
    components: Components,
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
    (_, offsets, successors, probabilities, rewards), (labels, order, bounds) = rows, components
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


def approximate_values(
    chain: sparse.sparray, rewards: np.ndarray, guess: np.ndarray | None = None
) -> np.ndarray:
    """Solve x = rewards + chain·x, where `chain` is discounted or loses probability.

    BiCGSTAB takes time in proportion to the chain's size, and a factorisation may take far more. So
    that is kept for chains that mix too slowly, whose factors tend to be sparse.
    """
    size = len(rewards)
    if size <= _FEW_STATES:
        return np.linalg.solve(np.eye(size) - chain.toarray(), rewards)
    system, scale = (sparse.eye_array(size) - chain).tocsr(), np.abs(rewards).max()
    if not scale:
        return np.zeros(size)
    # A sparse first residual would make the method break down.
    start = np.random.default_rng(0).random(size) * 1e-4 + (0 if guess is None else guess / scale)
    with np.errstate(all="ignore"):
        found, failed = bicgstab(system, rewards / scale, start, rtol=1e-8, maxiter=_ITERATIONS)
    if failed or not np.abs(system @ found - rewards / scale).max() < 1e-5:
        return np.atleast_1d(spsolve(system.tocsc(), rewards))
    return found * scale


def recurrent_classes(chain: sparse.csr_array) -> list[np.ndarray]:
    """The states of each strongly connected component that has no way out."""
    count, labels = csgraph.connected_components(chain > 0, connection="strong")
    sources, targets = chain.nonzero()
    transient = labels[sources][labels[sources] != labels[targets]]
    return [np.flatnonzero(labels == label) for label in np.setdiff1d(np.arange(count), transient)]


def gain_and_bias(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """Solve g + h = r + P·h for one recurrent class, with g in the place of h(0) = 0."""
    solution = np.atleast_1d(spsolve(_gain_system(chain), rewards))
    return float(solution[0]), np.append(0, solution[1:])


def likeliest_state(chain: sparse.csr_array) -> int:
    """The state of one recurrent class that is visited most, as far as a linear solve can tell."""
    first = np.eye(1, chain.shape[0])[0]
    return int(np.nan_to_num(spsolve(_gain_system(chain).T, first)).argmax())


def _gain_system(chain: sparse.csr_array) -> sparse.csc_array:
    """I - P with ones in its first column. Its inverse's first row is the stationary distribution."""
    system = (sparse.eye_array(size := chain.shape[0]) - chain).tocsc()
    return sparse.hstack([sparse.csc_array(np.ones((size, 1))), system[:, 1:]], "csc")
