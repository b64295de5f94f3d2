"""Policy iteration for a discounted MDP (Puterman, 1994, sections 6.4 to 6.6).

Modified policy iteration comes first. Wherever the MDP mixes or terminates soon, it is tens to a
thousand times as quick as exact policy iteration, and the span of its last Bellman residual bounds its
error (MacQueen, 1966). Where it is slow, a linear solve finishes the evaluation of its policy. Exact
policy iteration is the last resort, for a discount so near 1 that rounding hides the residual.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hf_agents._core.compiled import ULP, inlined_kernel, kernel
from hf_agents._planning.chains import ROUNDING, chain_values
from hf_agents._planning.sparse_mdp import Rows, SparseMDP

# The most evaluation sweeps after an improvement: while many states switch action, and once few do.
_FEW_SWEEPS, _MANY_SWEEPS = 8, 30
_RESTARTS = 12
_SLOW = 0.7  # Iteration gives way to a linear solve if a round leaves this much of the residual.
_DAMPING = 0.9  # Undiscounted updates are shortened by this factor, so that no chain is periodic.
STALLED_ROUNDS = 3  # Where actions tie, rounding could switch them for ever.


def accuracy(num_states: int) -> float:
    """The error allowed in values, relative to the largest value or to 10, whichever is less."""
    return 1e-10 if num_states <= 1000 else 2e-8


def discounted_optimum(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values, and an optimal pair for each state."""
    size = mdp.legal.num_states
    # Allow as much work as a few linear solves, whose time depends little on the sparsity.
    rounds = int(np.clip(size**2 * len(mdp.rewards) / mdp.moves.nnz / 250, 10, 100)) + size // 100
    iterate = modified_policy_iteration(mdp, accuracy(size), _SLOW)
    values, pairs, proven = iterate(np.zeros(size), rounds)
    for _ in range(_RESTARTS):
        if proven:
            break
        before = pairs
        values, pairs, proven = iterate(chain_values(mdp.playing(pairs)).rough, rounds // 3)
        if np.array_equal(pairs, before):
            break
    return (values, pairs) if proven else _exact_policy_iteration(mdp, pairs)


def _exact_policy_iteration(mdp: SparseMDP, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values and pairs, starting from the policy `pairs`."""
    values, stalled = chain_values(mdp.playing(pairs)), 0
    owners, leaving = mdp.legal.owners(), mdp.leaving()
    while stalled < STALLED_ROUNDS:
        advantages, sizes = values.advantages(mdp)
        noise = ROUNDING * sizes + ULP / 4 * leaving * np.abs(values.rough[owners])
        best = mdp.legal.best(advantages - noise)
        better = advantages[best] - noise[best] > advantages[pairs] + noise[pairs]
        proposed = np.where(better, best, pairs)
        if not (switched := proposed != pairs).any():
            break
        before, values, pairs = values, chain_values(mdp.playing(proposed)), proposed
        rises = (values.rough - before.rough) + (values.correction - before.correction)
        if rises[switched].sum() <= 0:
            stalled += 1
    return values.rough + values.correction, pairs


def modified_policy_iteration(
    mdp: SparseMDP, precision: float, slow: float
) -> Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray, bool]]:
    """A function that improves values for some rounds, and returns (values, greedy pairs, converged).

    Under a discount, `precision` is as in `accuracy`. With none, the MDP must never end, the values
    are a bias, and `precision` is the span allowed in the Bellman residual. The function gives up if a
    round changes no action and leaves more than the share `slow` of that span.
    """
    size, gamma, moves = mdp.legal.num_states, mdp.gamma, mdp.moves
    # Updates are divided by the highest probability of leaving a state, so that a model made mostly of
    # self-loops converges as quickly as any other. If the first pair nearly always leaves, 1 will do.
    sample = slice(moves.indptr[1])
    leaves_quickly = moves.data[sample] @ (moves.indices[sample] != 0) > 0.9
    rate = 1.0 if leaves_quickly else 1 - gamma + gamma * mdp.leaving().max()
    rate = rate if gamma < 1 else (rate or 1.0) / _DAMPING
    ordered = moves.has_canonical_format
    ends = bool((moves.indices[moves.indptr[1:] - 1] if ordered else moves.indices).max() == size)
    dense = size if ordered and moves.nnz > size * len(mdp.rewards) / 2 else None
    return partial(_iterate, mdp.rows(), dense, gamma, rate, ends, precision, slow)


@kernel
def _iterate(
    rows: Rows,
    dense: int | None,
    gamma: float,
    rate: float,
    ends: bool,
    precision: float,
    slow: float,
    start: np.ndarray,
    rounds: int,
) -> tuple[np.ndarray, np.ndarray, bool]:
    first, rewards = rows.first, rows.rewards
    size, decay = len(first) - 1, 1 - gamma
    changes, pairs, span = np.empty(size), first[:-1].copy(), np.inf
    values, all_zero = np.zeros(size + 1), not start.any()
    for s in range(size):
        values[s] = start[s] if ends else start[s] - start[0]
    no_span = (0.0, 0.0) if ends else (np.inf, -np.inf)  # The end is a state that never changes.
    for done in range(rounds):
        (low, high), switches = no_span, 0
        for s in range(size):
            here, best, choice = values[s], -np.inf, 0
            for pair in range(first[s], first[s + 1]):
                q = rewards[pair]
                if done or not all_zero:
                    q += gamma * _drift(rows, dense, pair, values, here)
                choice, best = (pair, q) if q > best else (choice, best)
            switches += 1 if choice != pairs[s] else 0
            pairs[s], changes[s] = choice, best - decay * here
            low, high = min(low, changes[s]), max(high, changes[s])

        # The optimal values, and those of `pairs`, exceed `values` by between low / decay and
        # high / decay. With no discount, every optimal gain lies between low and high.
        shift, wanted = 0.0, precision
        if decay > 0:
            shift, least, most = 0.0 if ends else (low + high) / 2 / decay, np.inf, 0.0
            for s in range(size):
                least, most = min(least, abs(values[s] + shift)), max(most, abs(values[s] + shift))
            wanted = decay * max(precision * min(most, 10.0), 1e-12 * least)
            wanted *= 1 if ends else 2  # The shift halves the error.
        if high - low <= wanted:
            return values[:size] + shift, pairs, True
        if not switches and high - low > slow * span:  # The policy is stable, but mixes slowly.
            break

        span, evaluations = high - low, _FEW_SWEEPS if switches > size // 500 else _MANY_SWEEPS
        enough = max(wanted / 2, span * (1e-2 if switches else 1e-8))
        for evaluation in range(evaluations + 1):
            baseline = 0.0 if ends else changes[0]  # Small values have small rounding errors.
            for s in range(size):
                values[s] += (changes[s] - baseline) * (1 / rate)
            if evaluation == evaluations or high - low <= enough:
                break
            low, high = no_span
            for s in range(size):
                moved = _drift(rows, dense, pairs[s], values, values[s])
                changes[s] = rewards[pairs[s]] + gamma * moved - decay * values[s]
                low, high = min(low, changes[s]), max(high, changes[s])
    return values[:size], pairs, False


@inlined_kernel
def _drift(rows: Rows, dense: int | None, pair: int, values: np.ndarray, here: float) -> float:
    """The expected V(s') - V(s). Summing differences keeps precision where a step changes little.

    If each row's successors are sorted, `dense` may be the number of states. A row that lists them
    all then takes a faster path.
    """
    _, offsets, successors, probabilities, _ = rows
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
