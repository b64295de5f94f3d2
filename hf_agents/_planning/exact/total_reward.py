"""The optimal expected total reward, with no horizon and no discount.

A policy must either terminate with probability 1, or *rest*: stay for ever in an end component whose
rewards are all 0. A state with no such policy has the value -inf. A state that can reach an end
component with a positive average reward has the value +inf.
"""

import numpy as np
from scipy import sparse

from hf_agents._core.layout import ActionSets
from hf_agents._planning.exact.chains import gain_and_bias, recurrent_classes
from hf_agents._planning.exact.policy_iteration import policy_iteration
from hf_agents._planning.graph import Graph
from hf_agents._planning.sparse_mdp import SparseMDP


class _Unbounded(Exception):
    """Carries the states of a recurrent class whose average reward is positive."""


def total_optimum(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """The optimal values and pairs. Where terminating is as good as resting, the policy terminates."""
    graph, size = Graph(mdp), mdp.legal.num_states
    resting, loops = graph.end_components(mdp.rewards == 0)
    can_rest = np.bincount(graph.owners, resting, size + 1) > 0
    looping = graph.end_components(np.ones_like(resting))[0]
    values, pairs = np.full(size, -np.inf), mdp.legal.first[:-1].copy()
    while True:
        bounded = values[graph.owners] < np.inf
        try:
            if (mdp.rewards[played := looping & bounded] > 0).any():
                _optimum_of(mdp, played, np.ones_like(can_rest))  # Only to raise `_Unbounded`.
            if (played := graph.almost_sure(can_rest, bounded)).any():
                states = np.unique(graph.owners[played])
                values[states], pairs[states] = _optimum_of(mdp, played, can_rest)
            break
        except _Unbounded as loop:
            unbounded = np.unique(graph.owners[played])[loop.args[0]]
            values[graph.reaching(unbounded, bounded)[:-1]] = np.inf
    # The states of a zero-reward end component share one value, so if one rests, all can.
    rests = np.isin(loops, loops[pairs < 0])
    return values, np.where(rests, mdp.legal.best(resting * 1.0), pairs)


def _optimum_of(
    mdp: SparseMDP, allowed: np.ndarray, can_rest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the MDP restricted to the `allowed` pairs and their states.

    A state flagged in `can_rest` gets an extra action that stops with no reward, returned as pair -1.
    """
    size, kept, stopping = len(can_rest) - 1, np.flatnonzero(allowed), np.flatnonzero(can_rest)
    owners = mdp.legal.owners()
    states = np.unique(owners[kept])
    stopping = np.intersect1d(stopping, states)
    owners = np.append(owners[kept], stopping)
    order = np.argsort(owners, kind="stable")
    origins = np.append(kept, np.full(len(stopping), -1))[order]
    stop = sparse.csr_array(([1.0], ([0], [size])), (1, size + 1))
    moves = sparse.vstack([mdp.moves, stop], format="csr")[origins][:, np.append(states, size)]
    legal = ActionSets(owners[order].searchsorted(np.append(states, size)), origins)
    inner = SparseMDP(legal, moves, np.append(mdp.rewards, 0)[origins], 1.0)

    # Start from a proper policy, which uses the extra action only where it cannot otherwise terminate
    # with probability 1.
    graph = Graph(inner)
    ending = graph.almost_sure(np.zeros(len(states) + 1, bool), origins >= 0)
    can_end = np.bincount(graph.owners, ending, len(states)) > 0
    pairs = inner.towards(np.array([len(states)]), ending | ~can_end[graph.owners])
    values, pairs = policy_iteration(inner, pairs, lambda *both: _still_ending(inner, *both))
    return values, origins[pairs]


def _still_ending(mdp: SparseMDP, proposed: np.ndarray, current: np.ndarray) -> np.ndarray:
    """`proposed`, without the changes that would keep it from terminating.

    An improvement creates a recurrent class only if its average reward is positive, which raises
    `_Unbounded`, or else through rounding, which is undone.
    """
    size = len(current)
    while True:
        chain = mdp.playing(proposed)
        square = sparse.vstack([chain.moves, sparse.csr_array((1, size + 1))], format="csr")
        if not (loops := [c for c in recurrent_classes(square) if c[0] < size]):
            return proposed
        for loop in loops:
            rewards = chain.rewards[loop]
            if gain_and_bias(square[loop][:, loop], rewards)[0] > 1e-12 * np.abs(rewards).max():
                raise _Unbounded(loop)
        proposed = np.where(np.isin(np.arange(size), np.concatenate(loops)), current, proposed)


def has_gaining_loop(mdp: SparseMDP) -> bool:
    """Whether some end component has a positive average reward."""
    looping = Graph(mdp).end_components(np.ones(len(mdp.rewards), bool))[0]
    try:
        if (mdp.rewards[looping] > 0).any():
            _optimum_of(mdp, looping, np.ones(mdp.legal.num_states + 1, bool))
    except _Unbounded:
        return True
    return False
