"""Average-reward solvers: the gains, biases and hitting times of MDPs and Markov chains."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from hf_agents._planning.sparse_mdp import SparseMDP


def hitting_times(mdp: SparseMDP, target: int) -> np.ndarray:
    """The least expected number of steps from each state to `target`, by policy iteration."""
    moves, away = mdp.moves[:, :-1], np.arange(mdp.legal.num_states) != target
    pairs = mdp.towards(np.array([target]))
    while True:
        times = _totals(sparse.diags_array(away * 1.0) @ moves[pairs], away * 1.0)
        pairs, before = _improved(mdp, pairs, -(moves @ times)), pairs
        if np.array_equal(pairs[away], before[away]):
            return times


def diameter(mdp: SparseMDP) -> float:
    if csgraph.connected_components(mdp.graph()[:-1, :-1], connection="strong")[0] > 1:
        return np.inf
    return max(float(hitting_times(mdp, s).max()) for s in range(mdp.legal.num_states))


def optimal_gain(mdp: SparseMDP) -> tuple[float, np.ndarray, np.ndarray] | None:
    """The optimal gain, the bias and the optimal pairs; None if the gain may depend on the start.

    It does not in a weakly communicating model. The model's one closed class is solved first. A
    recurrent class that then appears outside it has a higher gain, and cannot be reached from it.
    """
    closed, *others = recurrent_classes(mdp.graph()[:-1, :-1])
    if others:
        return None
    inside = np.isin(np.arange(mdp.legal.num_states), closed)
    pairs = np.where(inside, mdp.legal.best(mdp.rewards), mdp.towards(closed))
    found = _iterate(mdp, pairs, inside, inside)
    return found and _iterate(mdp, found[2], inside, np.ones_like(inside))


def _iterate(
    mdp: SparseMDP, pairs: np.ndarray, closed: np.ndarray, updated: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray] | None:
    """Policy iteration that changes only the `updated` states. It works on periodic models too.

    When a policy has several recurrent classes, every state outside the best one is directed to it
    (Haviv & Puterman, 1991).
    """
    moves, rewards = mdp.moves[:, :-1], mdp.rewards
    while True:
        classes = recurrent_classes(moves[pairs])
        if not all(closed[c].all() for c in classes):
            return None
        if len(classes) > 1:
            gains = [gain_and_bias(moves[pairs[c]][:, c], rewards[pairs[c]])[0] for c in classes]
            best = classes[int(np.argmax(gains))]
            pairs = np.where(np.isin(np.arange(len(pairs)), best), pairs, mdp.towards(best))
        gain, bias = gain_and_bias(moves[pairs], rewards[pairs])
        pairs, before = _improved(mdp, pairs, rewards + moves @ bias), pairs
        pairs = np.where(updated, pairs, before)
        if np.array_equal(pairs, before):
            return gain, bias - bias.min(), pairs


def _improved(mdp: SparseMDP, pairs: np.ndarray, q: np.ndarray) -> np.ndarray:
    best, margin = mdp.legal.best(q), 1e-11 * max(1.0, np.abs(q).max())
    return np.where(q[best] > q[pairs] + margin, best, pairs)


def chain_gains(chain: sparse.csr_array, rewards: np.ndarray) -> np.ndarray:
    """The long-run reward per step from each state of a Markov chain."""
    gains, transient = np.zeros(len(rewards)), np.ones(len(rewards))
    for states in recurrent_classes(chain):
        gains[states], transient[states] = (
            gain_and_bias(chain[states][:, states], rewards[states])[0],
            0,
        )
    return _totals(sparse.diags_array(transient) @ chain, gains)


def _totals(chain: sparse.csr_array, rewards: np.ndarray) -> np.ndarray:
    """The expected total reward from each state of a transient (substochastic) chain."""
    return np.atleast_1d(spsolve((sparse.eye_array(len(rewards)) - chain).tocsc(), rewards))


def recurrent_classes(chain: sparse.csr_array) -> list[np.ndarray]:
    count, labels = csgraph.connected_components(chain > 0, connection="strong")
    sources, targets = chain.nonzero()
    transient = labels[sources][labels[sources] != labels[targets]]
    return [np.flatnonzero(labels == label) for label in np.setdiff1d(np.arange(count), transient)]


def gain_and_bias(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """Solve g + h = r + P·h for one recurrent class, with g in the place of h(0) = 0."""
    matrix = (sparse.eye_array(len(rewards)) - chain).tolil()
    matrix[:, 0] = 1
    solution = np.atleast_1d(spsolve(matrix.tocsc(), rewards))
    return float(solution[0]), np.append(0, solution[1:])
