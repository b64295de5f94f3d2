"""The optimum of a discounted sum.

Modified policy iteration comes first, since it is quick wherever the process mixes or ends soon,
and the span of its last change proves how near it is (MacQueen, 1966). Otherwise its policy starts
the exact iteration, which then needs few eliminations.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._planning.policy_iteration import policy_iteration
from hf_agents._planning.process import Process, drift

_EVALUATIONS = 30  # At most, after each improvement.


def discounted_optimum(process: Process) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values and pairs."""
    size, gamma = process.legal.num_states, process.gamma
    # Dividing each change by the fastest rate of leaving makes a stretched model as quick as any.
    rate = 1 - gamma + gamma * process.leaving().max()
    ends = bool(process.moves.indices.max() == size)
    # As much work as a few eliminations, whose cost depends little on the sparsity.
    rounds = int(np.clip(size**2 * len(process.rewards) / process.moves.nnz / 250, 10, 100))
    values, pairs, proven = _iterate(
        process.legal.first,
        *process.rows(),
        process.rewards,
        gamma,
        rate,
        ends,
        rounds + size // 100,
    )
    return (values, pairs) if proven else policy_iteration(process, pairs)


@kernel
def _iterate(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    gamma: float,
    rate: float,
    ends: bool,
    rounds: int,
) -> tuple[np.ndarray, np.ndarray, bool]:
    size, leak = len(first) - 1, 1 - gamma
    values, changes, pairs = np.zeros(size + 1), np.empty(size), first[:-1].copy()
    no_span = (0.0, 0.0) if ends else (np.inf, -np.inf)  # The end is a state that never changes.
    for done in range(rounds):
        (low, high), switches = no_span, 0
        for s in range(size):
            here, best, choice = values[s], -np.inf, 0
            for pair in range(first[s], first[s + 1]):
                worth = rewards[pair]
                if done:
                    worth += gamma * drift(offsets, successors, chances, pair, values, here)
                choice, best = (pair, worth) if worth > best else (choice, best)
            switches += choice != pairs[s]
            pairs[s], changes[s] = choice, best - leak * here
            low, high = min(low, changes[s]), max(high, changes[s])

        # Both the optimum and the value of `pairs` exceed `values` by between low and high / leak.
        shift, least, most = 0.0 if ends else (low + high) / 2 / leak, np.inf, 0.0
        for s in range(size):
            least, most = min(least, abs(values[s] + shift)), max(most, abs(values[s] + shift))
        wanted = leak * max(min(1e-9 * most, 1e-8), 1e-12 * least)
        if high - low <= wanted:
            return values[:size] + shift, pairs, True

        enough = max(wanted / 2, (high - low) * (1e-2 if switches else 1e-8))
        for evaluation in range(_EVALUATIONS + 1):
            level = 0.0 if ends else changes[0]  # Small values have small rounding errors.
            for s in range(size):
                values[s] += (changes[s] - level) / rate
            if evaluation == _EVALUATIONS or high - low <= enough:
                break
            low, high = no_span
            for s in range(size):
                moved = drift(offsets, successors, chances, pairs[s], values, values[s])
                changes[s] = rewards[pairs[s]] + gamma * moved - leak * values[s]
                low, high = min(low, changes[s]), max(high, changes[s])
    return values[:size], pairs, False
