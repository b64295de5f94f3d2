"""Average-reward solvers: the gains, biases and diameter of an MDP that never ends."""

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import ULP
from hf_agents._core.layout import ActionSets
from hf_agents._planning.exact.answer import too_slow
from hf_agents._planning.exact.chains import gain_and_bias, recurrent_classes
from hf_agents._planning.exact.elimination import evaluate_chain
from hf_agents._planning.exact.proper_iteration import STOP, Restricted, improve_policy
from hf_agents._planning.exact.total_reward import TotalOptimum
from hf_agents._planning.graph import Graph
from hf_agents._planning.sparse_mdp import SparseMDP

_MARGIN = 1e-11
_PROVED = 1e-8  # The error allowed in a gain, relative to the largest reward.


def optimal_gains(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's optimal gain, its bias and an optimal pair, by multichain policy iteration.

    A state first changes to a pair that leads to a higher gain. Where none does, it changes to the best
    for r + P·bias among the pairs that keep the gain (Howard, 1960; Puterman, 1994, section 9.2).
    """
    pairs, tried = mdp.legal.best(mdp.rewards), set[bytes]()
    drifts, leaving = (
        mdp._replace(rewards=0 * mdp.rewards, gamma=1.0),
        np.maximum(mdp.leaving(), 1e-300),
    )
    while True:
        tried.add(pairs.tobytes())
        gains, bias = gains_and_bias(mdp.playing(pairs))
        rises, sizes = drifts.advantages(gains)
        noise = _MARGIN * sizes + 1e-14 * leaving * np.abs(mdp.rewards).max()
        proposed = _improved(mdp, pairs, rises, noise)
        if np.array_equal(proposed, pairs):
            advantages, sizes = mdp._replace(gamma=1.0).advantages(bias)
            noise, keeping = _MARGIN * sizes + 1e-14 * leaving * np.abs(bias).max(), rises >= -noise
            proposed = _improved(mdp, pairs, np.where(keeping, advantages, -np.inf), noise)
        if proposed.tobytes() in tried:  # Only rounding leads back to an earlier policy.
            proposed = _towards_higher_gains(mdp, pairs, gains)
        if proposed.tobytes() in tried:
            _require_no_better_loop(mdp, pairs, gains, bias)
            return gains, bias - bias.min(), pairs
        pairs = proposed


def _improved(
    mdp: SparseMDP, pairs: np.ndarray, scores: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    best = mdp.legal.best(scores - noise)
    return np.where(scores[best] - noise[best] > scores[pairs] + noise[pairs], best, pairs)


def _towards_higher_gains(mdp: SparseMDP, pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """`pairs`, improved wherever a higher gain can be reached, however little one step shows of it.

    That is an optimal-stopping problem, in which stopping pays the state's present gain.
    """
    if (spread := np.ptp(gains)) <= _MARGIN * np.abs(mdp.rewards).max():
        return pairs
    size, count = len(gains), len(mdp.rewards)
    stops = sparse.csr_array(
        (np.ones(size), (np.arange(size), np.full(size, size))), (size, size + 1)
    )
    order = np.argsort(np.append(mdp.legal.owners(), np.arange(size)), kind="stable")
    prizes = 1 + (gains - gains.min()) / spread  # Above 0, so that resting is never better.
    moves = sparse.vstack([mdp.moves, stops], format="csr")[order]
    legal = ActionSets(mdp.legal.first + np.arange(size + 1), np.zeros(count + size, np.int64))
    stopping = SparseMDP(legal, moves, np.append(np.zeros(count), prizes)[order], 1.0)
    best = TotalOptimum(stopping).proved(_PROVED)
    return np.where(best.values > prizes + _PROVED, order[best.pairs], pairs)


def _require_no_better_loop(
    mdp: SparseMDP, pairs: np.ndarray, gains: np.ndarray, bias: np.ndarray
) -> None:
    """No gain within an end component exceeds its highest reward, or its highest r + P·bias - bias."""
    looping, components = Graph(mdp).end_components(np.ones(len(mdp.rewards), bool))
    owners, allowed = mdp.legal.owners(), 100 * _PROVED * np.abs(mdp.rewards).max()
    advantages, sizes = mdp._replace(gamma=1.0).advantages(bias)
    doubtful = looping & (advantages + 4 * ULP * sizes > gains[owners] + allowed)
    doubtful[pairs] = False
    paying = looping & (mdp.rewards > gains[owners] + allowed)
    if np.isin(components[owners[doubtful]], components[owners[paying]]).any():
        raise too_slow()


def gains_and_bias(chain: SparseMDP) -> tuple[np.ndarray, np.ndarray]:
    """From each state of a Markov chain. The bias is 0 in the first state of each recurrent class."""
    square, size = chain.moves[:, :-1], len(chain.rewards)
    gains, bias, recurrent = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    for states in recurrent_classes(square):
        recurrent[states], gains[states] = True, chain.rewards[states]
        if len(states) > 1:
            gains[states], bias[states] = _of_class(
                square[states][:, states], chain.rewards[states]
            )
    gains = _totals(chain, np.zeros(size), recurrent, gains)
    return gains, _totals(chain, chain.rewards - gains, recurrent, bias)


def _of_class(square: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """The gain is an average of r + P·bias - bias, which proves it if that hardly varies.

    Otherwise it is the reward of a round trip from the first state, over that trip's length.
    """
    size, (gain, bias) = len(rewards), gain_and_bias(square, rewards)
    moves = sparse.csr_array((square.data, square.indices, square.indptr), (size, size + 1))
    chain = SparseMDP(ActionSets.full(size, 1), moves, rewards, 1.0)
    steps, sizes = chain.advantages(bias)
    if (np.abs(steps - gain) + 4 * ULP * sizes).max() <= _PROVED * np.abs(rewards).max():
        return gain, bias
    first, nothing = np.arange(size) == 0, np.zeros(size)
    paid, length = (
        each[0] + (square @ _totals(chain, each, first, nothing))[0]
        for each in (rewards, np.ones(size))
    )
    return paid / length, _totals(chain, rewards - paid / length, first, nothing)


def _totals(
    chain: SparseMDP, rewards: np.ndarray, ends: np.ndarray, final: np.ndarray
) -> np.ndarray:
    """The expected total of the rewards until one of the `ends`, plus the `final` value there."""
    totals = np.append(np.c_[final, np.abs(final)], [[0, 0]], axis=0)
    pairs = np.where(ends, -1, np.arange(len(ends)))
    evaluate_chain(chain._replace(rewards=rewards), pairs, Graph(chain).components(~ends), totals)
    if not np.isfinite(totals).all():
        raise too_slow()
    return totals[:-1, 0]


def diameter(mdp: SparseMDP) -> float:
    """The longest of the least expected times from one state to another."""
    graph, everything = Graph(mdp), np.ones(len(mdp.rewards), bool)
    if len((components := graph.components(everything)).bounds) > 2:
        return np.inf
    steps, longest = mdp._replace(rewards=-1.0 * everything), 0.0
    for target in np.eye(graph.size, graph.size + 1, dtype=bool):
        away, totals = ~target[graph.owners], np.zeros((graph.size + 1, 2))
        task = Restricted(steps, graph, components, away, target & False)
        improve_policy(task, graph.towards(target, away).clip(STOP), totals)
        longest = max(longest, -totals[:, 0].min())
    return float(longest)
