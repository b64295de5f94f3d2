"""Plain backward induction on an MDP: V_h(s) = max_a r(s, a) + γ·Σ P(s' | s, a)·V_{h+1}(s').

It keeps a row of choices for every step, so it suits short horizons. Games and long horizons need
the sweep of _planning/robust, which takes far longer to compile.
"""

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.strategy import Strategy


def backward_induction(
    mdp: SparseMDP, horizon: int, layers: np.ndarray | None = None
) -> tuple[np.ndarray, Strategy]:
    """The optimal values at step 0, and strategy. With `layers`, state s occurs only at that step."""
    size = mdp.legal.num_states
    layers = np.zeros(0, np.int64) if layers is None else layers
    choices = np.zeros((1 if len(layers) else horizon, size), np.int32)
    values = np.zeros(size + 1)
    dynamics = mdp.legal.first, *mdp.rows(), float(mdp.gamma), mdp.rewards
    settled = _induce(*dynamics, layers, horizon, choices, values, np.zeros(size + 1))
    choices = choices[settled:]
    runs = np.flatnonzero(np.append(True, (choices[1:] != choices[:-1]).any(axis=1)))
    return values[:size], Strategy(np.append(0, runs[1:] + settled), choices[runs], np.zeros(0))


@kernel
def _induce(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    gamma: float,
    rewards: np.ndarray,
    layers: np.ndarray,
    horizon: int,
    choices: np.ndarray,
    values: np.ndarray,
    later: np.ndarray,
) -> int:
    """Fill `values` and `choices`. Return the step before which neither changes any more.

    A tie keeps the next step's choice, so that the policy does not dawdle.
    """
    for step in range(horizon - 1, -1, -1):
        changed = len(layers) > 0
        for s in range(len(first) - 1):
            if len(layers) and layers[s] != step:
                continue
            choice = choices[min(step + 1, len(choices) - 1), s]
            best, kept, best_choice = -np.inf, 0.0, 0
            for pair in range(first[s], first[s + 1]):
                mean, at = 0.0, np.uint64(offsets[pair])
                while at < offsets[pair + 1]:
                    mean += probabilities[at] * later[successors[at]]
                    at += np.uint64(1)
                q = rewards[pair] + gamma * mean
                if q > best:
                    best, best_choice = q, pair - first[s]
                if pair - first[s] == choice:
                    kept = q
            values[s], changed = best, changed or best != later[s]
            choices[min(step, len(choices) - 1), s] = (
                choice if kept >= best - 1e-14 * abs(best) else best_choice
            )
        if not changed:
            return step
        for s in range(len(first) - 1):
            later[s] = values[s]
    return 0
