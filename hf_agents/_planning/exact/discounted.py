"""Solves a discounted MDP.

Modified policy iteration comes first, since it is quick wherever the MDP mixes or terminates soon,
and the span of its last Bellman residual bounds its error (MacQueen, 1966). Where it is slow, a
direct linear solve finishes the evaluation of its policy. Exact policy iteration is the last resort.
"""

from functools import partial

import numpy as np

from hf_agents._core.compiled import inlined_kernel, kernel
from hf_agents._planning.exact.policy_iteration import chain_values, policy_iteration
from hf_agents._planning.sparse_mdp import SparseMDP

# The most evaluation sweeps after an improvement: while many states switch action, and once few do.
_FEW_SWEEPS, _MANY_SWEEPS = 8, 30
_RESTARTS = 12

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def accuracy(num_states: int) -> float:
    """The error allowed in values, relative to the largest value or to 10, whichever is less."""
    return 1e-10 if num_states <= 1000 else 2e-8


def discounted_optimum(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values, and an optimal pair for each state."""
    size, gamma, moves = mdp.legal.num_states, mdp.gamma, mdp.moves
    # Updates are divided by the highest probability of leaving a state, so that a model made mostly of
    # self-loops converges as quickly as any other.
    sample = slice(moves.indptr[1])
    # If the first pair almost always leaves its state, that probability is taken to be 1.
    leaves_quickly = moves.data[sample] @ (moves.indices[sample] != 0) > 0.9
    rate = 1.0 if leaves_quickly else 1 - gamma + gamma * mdp.leaving().max()
    ordered = moves.has_canonical_format
    ends = (moves.indices[moves.indptr[1:] - 1] if ordered else moves.indices).max() == size
    dense = size if ordered and moves.nnz > size * len(mdp.rewards) / 2 else None
    # Allow as much work as a few direct solves, whose time depends little on the sparsity.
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
    (offsets, successors, probabilities), (gamma, rate, ends, precision) = rows, terms
    size, decay = len(first) - 1, 1 - gamma
    changes, pairs, span = np.empty(size), first[:-1].copy(), np.inf
    all_zero = not values.any()
    no_span = (0.0, 0.0) if ends else (np.inf, -np.inf)  # The end is a state that never changes.
    for done in range(rounds):
        (low, high), switches = no_span, 0
        for s in range(size):
            here, best, choice = values[s], -np.inf, 0
            for pair in range(first[s], first[s + 1]):
                q = rewards[pair]
                if done or not all_zero:
                    q += gamma * _drift(
                        offsets, successors, probabilities, dense, pair, values, here
                    )
                choice, best = (pair, q) if q > best else (choice, best)
            switches += choice != pairs[s]
            pairs[s], changes[s] = choice, best - decay * here
            low, high = min(low, changes[s]), max(high, changes[s])

        # The optimal values, and those of `pairs`, exceed `values` by between low / decay and
        # high / decay.
        shift, least, most = 0.0 if ends else (low + high) / 2 / decay, np.inf, 0.0
        for s in range(size):
            least, most = min(least, abs(values[s] + shift)), max(most, abs(values[s] + shift))
        wanted = decay * max(precision * min(most, 10.0), 1e-12 * least)
        wanted *= 1 if ends else 2  # The shift halves the error.
        if high - low <= wanted:
            return values[:size] + shift, pairs, True
        if not switches and high - low > 0.7 * span:  # The policy is stable, but mixes slowly.
            break

        span, evaluations = high - low, _FEW_SWEEPS if switches > size // 500 else _MANY_SWEEPS
        enough = max(wanted / 2, span * (1e-2 if switches else 1e-8))
        for evaluation in range(evaluations + 1):
            level = 0.0 if ends else changes[0]  # Small values have small rounding errors.
            for s in range(size):
                values[s] += (changes[s] - level) * (1 / rate)
            if evaluation == evaluations or high - low <= enough:
                break
            low, high = no_span
            for s in range(size):
                moved = _drift(
                    offsets, successors, probabilities, dense, pairs[s], values, values[s]
                )
                changes[s] = rewards[pairs[s]] + gamma * moved - decay * values[s]
                low, high = min(low, changes[s]), max(high, changes[s])
    return values[:size], pairs, False


@inlined_kernel
def _drift(
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    dense: int | None,
    pair: int,
    values: np.ndarray,
    here: float,
) -> float:
    """The expected V(s') - V(s). Summing differences keeps precision where a step changes little.

    If each row's successors are sorted, `dense` may be the number of states. A row that lists them
    all then takes a faster path.
    """
    at, stop, total = np.uint64(offsets[np.uint64(pair)]), offsets[np.uint64(pair + 1)], 0.0
    if dense is not None:  # noqa: SIM102  # Alone, so that sparse rows compile without it.
        if stop - at == dense and successors[stop - 1] == dense - 1:
            return _dense_drift(probabilities[at:stop], values, here)
    while at < stop:
        total += probabilities[at] * (values[successors[at]] - here)
        at += np.uint64(1)
    return total


@partial(kernel, fastmath={"reassoc", "contract"})
def _dense_drift(probabilities: np.ndarray, values: np.ndarray, here: float) -> float:
    total = 0.0
    for successor in range(len(probabilities)):
        total += probabilities[successor] * (values[successor] - here)
    return total
