"""The optimum of a discounted sum.

Modified policy iteration comes first, since it is quick wherever the MDP mixes or ends soon,
and the span of its last change proves how near it is (MacQueen, 1966). Where it is slow, elimination
finishes the evaluation of its policy, and exact policy iteration has the last word.
"""

from functools import partial

import numpy as np

from hf_agents._core.compiled import inlined_kernel, kernel
from hf_agents._planning.exact.policy_iteration import chain_values, policy_iteration
from hf_agents._planning.sparse_mdp import SparseMDP

# The most evaluations after an improvement: while many states switch, and once few do.
_HASTY, _THOROUGH = 8, 30
_RESTARTS = 12

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def accuracy(num_states: int) -> float:
    """Of values, relative to the largest or to 10, whichever is less."""
    return 1e-10 if num_states <= 1000 else 2e-8


def discounted_optimum(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values and pairs."""
    size, gamma, moves = mdp.legal.num_states, mdp.gamma, mdp.moves
    # Dividing each change by the fastest rate of leaving makes a stretched model as quick as any.
    sample = slice(moves.indptr[1])
    brisk = moves.data[sample] @ (moves.indices[sample] != 0) > 0.9  # The first pair settles it.
    rate = 1.0 if brisk else 1 - gamma + gamma * mdp.leaving().max()
    ordered = moves.has_canonical_format
    ends = (moves.indices[moves.indptr[1:] - 1] if ordered else moves.indices).max() == size
    dense = size if ordered and moves.nnz > size * len(mdp.rewards) / 2 else None
    # As much work as a few eliminations, whose cost depends little on the sparsity.
    rounds = int(np.clip(size**2 * len(mdp.rewards) / moves.nnz / 250, 10, 100)) + size // 100
    terms = gamma, rate, bool(ends), accuracy(size)
    iterate = partial(_iterate, mdp.legal.first, mdp.rows(), dense, mdp.rewards, terms)
    values, pairs, proven = iterate(np.zeros(size + 1), rounds)
    for _ in range(_RESTARTS):
        if proven:
            break
        values, before = chain_values(mdp.playing(pairs)).rough, pairs
        values, pairs, proven = iterate(np.append(values - values[0] * (not ends), 0), rounds // 3)
        if np.array_equal(pairs, before):
            break
    return (values, pairs) if proven else policy_iteration(mdp, pairs)


@kernel
def _iterate(
    first: np.ndarray,
    rows: Rows,
    dense: int | None,
    rewards: np.ndarray,
    terms: tuple[float, float, bool, float],
    values: np.ndarray,
    rounds: int,
) -> tuple[np.ndarray, np.ndarray, bool]:
    (offsets, successors, chances), (gamma, rate, ends, precision) = rows, terms
    size, leak = len(first) - 1, 1 - gamma
    changes, pairs, span = np.empty(size), first[:-1].copy(), np.inf
    blank = not values.any()
    no_span = (0.0, 0.0) if ends else (np.inf, -np.inf)  # The end is a state that never changes.
    for done in range(rounds):
        (low, high), switches = no_span, 0
        for s in range(size):
            here, best, choice = values[s], -np.inf, 0
            for pair in range(first[s], first[s + 1]):
                worth = rewards[pair]
                if done or not blank:
                    worth += gamma * _drift(offsets, successors, chances, dense, pair, values, here)
                choice, best = (pair, worth) if worth > best else (choice, best)
            switches += choice != pairs[s]
            pairs[s], changes[s] = choice, best - leak * here
            low, high = min(low, changes[s]), max(high, changes[s])

        # Both the optimum and the value of `pairs` exceed `values` by between low and high / leak.
        shift, least, most = 0.0 if ends else (low + high) / 2 / leak, np.inf, 0.0
        for s in range(size):
            least, most = min(least, abs(values[s] + shift)), max(most, abs(values[s] + shift))
        wanted = leak * max(precision * min(most, 10.0), 1e-12 * least)
        wanted *= 1 if ends else 2  # The shift halves the error.
        if high - low <= wanted:
            return values[:size] + shift, pairs, True
        if not switches and high - low > 0.7 * span:  # The policy stands, but mixes slowly.
            break

        span, evaluations = high - low, _HASTY if switches > size // 500 else _THOROUGH
        enough = max(wanted / 2, span * (1e-2 if switches else 1e-8))
        for evaluation in range(evaluations + 1):
            level = 0.0 if ends else changes[0]  # Small values have small rounding errors.
            for s in range(size):
                values[s] += (changes[s] - level) * (1 / rate)
            if evaluation == evaluations or high - low <= enough:
                break
            low, high = no_span
            for s in range(size):
                moved = _drift(offsets, successors, chances, dense, pairs[s], values, values[s])
                changes[s] = rewards[pairs[s]] + gamma * moved - leak * values[s]
                low, high = min(low, changes[s]), max(high, changes[s])
    return values[:size], pairs, False


@inlined_kernel
def _drift(
    offsets: np.ndarray,
    successors: np.ndarray,
    chances: np.ndarray,
    dense: int | None,
    pair: int,
    values: np.ndarray,
    here: float,
) -> float:
    """The mean change of value. Differences keep their digits where a step changes little.

    If rows are in order, `dense` may be the number of states: a row that lists them all is quicker.
    """
    at, stop, total = np.uint64(offsets[np.uint64(pair)]), offsets[np.uint64(pair + 1)], 0.0
    if dense is not None:  # noqa: SIM102  # Alone, so that sparse rows compile without it.
        if stop - at == dense and successors[stop - 1] == dense - 1:
            return _dense_drift(chances[at:stop], values, here)
    while at < stop:
        total += chances[at] * (values[successors[at]] - here)
        at += np.uint64(1)
    return total


@partial(kernel, fastmath={"reassoc", "contract"})
def _dense_drift(chances: np.ndarray, values: np.ndarray, here: float) -> float:
    total = 0.0
    for successor in range(len(chances)):
        total += chances[successor] * (values[successor] - here)
    return total
