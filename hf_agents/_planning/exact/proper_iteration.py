"""Policy iteration for a total reward, over *proper* policies: those that end with probability 1.

    repeat:
        evaluate the policy exactly
        improve it by a few Gauss-Seidel sweeps of each strongly connected component, in order

A policy has a pair for each state, or STOP, which ends the episode with no reward.
"""

from typing import Any, NamedTuple

import numpy as np

from hf_agents._core.compiled import inlined_kernel, kernel
from hf_agents._planning.exact.chains import gain_and_bias
from hf_agents._planning.exact.elimination import ROUNDING, evaluate_chain
from hf_agents._planning.graph import Components, Graph
from hf_agents._planning.sparse_mdp import SparseMDP

STOP = -1
_SWEEPS, _STALLED_ROUNDS = 12, 3
_NOISE = ROUNDING / 10  # A smaller advantage, relative to the magnitudes, changes no choice.


class Unbounded(Exception):
    """Carries the states of the recurrent classes whose average reward is positive."""


class Restricted(NamedTuple):
    """An MDP with only the `allowed` pairs. A state with none of those keeps the value it is given."""

    mdp: SparseMDP
    graph: Graph
    components: Components  # Of these pairs, or of more.
    allowed: np.ndarray
    may_stop: np.ndarray


def improve_policy(
    task: Restricted, pairs: np.ndarray, totals: np.ndarray, slack: Any = None
) -> np.ndarray:
    """Improve the proper policy `pairs` until no pair has an advantage beyond its state's `slack`.

    Returns the policy, and fills in `totals` as `evaluate_chain` does.
    """
    mdp, graph, components, allowed, may_stop = task
    # Later states first: a search numbers them away from the start, and memory is read in order.
    order = len(pairs) - 1 - components.labels[-2::-1].argsort(kind="stable").astype(np.int32)
    arrays = mdp.legal.first, *mdp.rows(), mdp.rewards, allowed, may_stop, order, components.bounds
    slack, stalled = np.zeros(len(pairs)) if slack is None else slack, 0
    evaluate_chain(mdp, pairs, graph.components(flags_of(pairs, allowed)), totals)
    while stalled < _STALLED_ROUNDS:  # Where actions tie, rounding could switch them for ever.
        proposed, raised = pairs.copy(), totals.copy()
        if not _improve(*arrays, slack, proposed, raised):
            break
        proposed, chain = _still_proper(task, proposed, pairs)
        before = totals[:, 0] + ROUNDING * totals[:, 1]
        totals[:-1][(proposed == STOP) & (pairs != STOP)] = 0
        evaluate_chain(mdp, pairs := proposed, chain, totals)
        stalled += not (totals[:, 0] > before).any()
    return pairs


def flags_of(pairs: np.ndarray, like: np.ndarray) -> np.ndarray:
    flags = np.zeros_like(like)
    flags[pairs[pairs >= 0]] = True
    return flags


def _still_proper(
    task: Restricted, proposed: np.ndarray, current: np.ndarray
) -> tuple[np.ndarray, Components]:
    """`proposed` without the changes that would keep it from ending, and its components.

    An improvement creates a recurrent class only if its average reward is positive, which raises
    `Unbounded`, or else through rounding, which is undone.
    """
    mdp, graph = task[:2]
    while True:
        chain = graph.components(played := flags_of(proposed, task.allowed))
        ends = np.zeros(len(chain.bounds) - 1, bool)
        ends[chain.labels[graph.owners[graph.leaving(played, chain.labels)]]] = True
        ends[chain.labels[:-1][proposed < 0]] = True
        if ends.all():
            return proposed, chain
        looping = ~ends[chain.labels[:-1]]
        paying = np.unique(chain.labels[:-1][looping & (mdp.rewards[proposed] > 0)])
        loops = [chain.order[chain.bounds[c] : chain.bounds[c + 1]] for c in paying]
        if gaining := [loop for loop in loops if _gains(mdp, loop, proposed[loop])]:
            raise Unbounded(np.concatenate(gaining))
        proposed = np.where(looping, current, proposed)


def _gains(mdp: SparseMDP, states: np.ndarray, pairs: np.ndarray) -> bool:
    if (rewards := mdp.rewards[pairs]).min() >= 0:
        return True
    return gain_and_bias(mdp.moves[pairs][:, states], rewards)[0] > 1e-12 * np.abs(rewards).max()


def advantage_bounds(mdp: SparseMDP, totals: np.ndarray) -> np.ndarray:
    """Three rows: each pair's advantage for each move, a bound on its error, and its chance to move."""
    found = np.zeros((3, len(mdp.rewards)))
    _advantages(mdp.legal.first, *mdp.rows(), mdp.rewards, totals, found)
    return found


@inlined_kernel
def _per_move(
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    reward: float,
    totals: np.ndarray,
    state: int,
    pair: int,
) -> tuple[float, float, float]:
    """The pair's Q-value and magnitude if it is repeated until it moves, and its chance to move."""
    value, magnitude, leaving = reward, abs(reward), 0.0
    at, stop = np.uint64(offsets[pair]), offsets[pair + 1]
    while at < stop:
        t, p, at = successors[at], probabilities[at], at + np.uint64(1)
        if t != state:
            value, magnitude, leaving = (
                value + p * totals[t, 0],
                magnitude + p * totals[t, 1],
                leaving + p,
            )
    if leaving == 1:
        return value, magnitude, leaving
    if leaving == 0:
        return (np.inf if reward > 0 else -np.inf), 0.0, 0.0
    return value / leaving, magnitude / leaving, leaving


@kernel
def _advantages(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    totals: np.ndarray,
    found: np.ndarray,
) -> None:
    for s in range(len(first) - 1):
        for pair in range(first[s], first[s + 1]):
            q, magnitude, leaving = _per_move(
                offsets, successors, probabilities, rewards[pair], totals, s, pair
            )
            found[0, pair], found[2, pair] = q - totals[s, 0], leaving
            found[1, pair] = ROUNDING * (magnitude + totals[s, 1])


@kernel
def _improve(
    first: np.ndarray,
    offsets: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    allowed: np.ndarray,
    may_stop: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    slack: np.ndarray,
    pairs: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Raise `totals` and change `pairs` in place. Returns the number of changes."""
    switches = 0
    for c in range(len(bounds) - 1):
        for _ in range(_SWEEPS if bounds[c + 1] - bounds[c] > 1 else 1):
            rose = False
            for i in range(bounds[c], bounds[c + 1]):
                s = order[i]
                best, size, choice, own, own_size = -np.inf, 0.0, STOP, totals[s, 0], totals[s, 1]
                if may_stop[s]:
                    best = 0.0
                for pair in range(first[s], first[s + 1]):
                    if allowed[pair]:
                        q, magnitude, _ = _per_move(
                            offsets, successors, probabilities, rewards[pair], totals, s, pair
                        )
                        if pair == pairs[s]:
                            own, own_size = q, magnitude
                        elif q > best:
                            best, size, choice = q, magnitude, pair
                if choice != pairs[s] and best > max(own, totals[s, 0]) + slack[s] + _NOISE * (
                    size + own_size
                ):
                    pairs[s], own, own_size, switches = choice, best, size, switches + 1
                if totals[s, 0] + _NOISE * own_size < own < np.inf:
                    totals[s, 0], totals[s, 1], rose = own, own_size, True
            if not rose:
                break
    return switches
