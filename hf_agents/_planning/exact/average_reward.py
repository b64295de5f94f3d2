"""Average-reward solvers: the gains, biases and diameter of an MDP that never ends.

A large model is first tried by relative value iteration, in its modified-policy-iteration form, since
factorising its chains can take hundreds of times as long. That proves a gain only if all states share
it. Multichain policy iteration solves the rest: several gains, slow mixing, and small models. Where
one of its policies has a bias that overflows, iteration is tried again with more patience.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import ULP
from hf_agents._core.layout import ActionSets
from hf_agents._planning.chains import (
    evaluate_chain,
    gain_and_bias,
    hidden_by_rounding,
    likeliest_state,
    recurrent_classes,
)
from hf_agents._planning.exact.policy_iteration import modified_policy_iteration
from hf_agents._planning.exact.total_reward import STOP, RestrictedMDP, TotalOptimum, improve_policy
from hf_agents._planning.graph import Graph
from hf_agents._planning.sparse_mdp import SparseMDP

_MARGIN = 1e-11  # A smaller advantage, relative to the terms of its sum, changes no action.
_NOISE = 1e-14  # The rounding error of a gain or a bias, relative to its magnitude.
_PROVED = 1e-8  # The error allowed in a gain, relative to its magnitude.
_FEW_STATES = 500  # Up to here, linear solves are quick whatever the chain.
_AIM, _ACCEPTED = 1e-11, 1e-9  # Iteration aims at the first relative error, and accepts the second.
_FURTHER_ROUNDS = 10  # Iteration goes on for as long as this many rounds halve the error.
_SLOW = 0.99  # Iteration gives up if a round leaves this much of the residual.
_PATIENT_WORK, _PATIENT_ROUNDS = 2e7, (10, 10_000)  # Limits on transitions × rounds, and on rounds.


class Totals(NamedTuple):
    """A figure for each state, and the magnitude of the rewards that went into it.

    Rounding errors follow the magnitudes, so a huge penalty blurs only the states that lead to it.
    """

    values: np.ndarray
    magnitudes: np.ndarray


@np.errstate(over="ignore", invalid="ignore")  # What overflows fails a later check.
def optimal_gains(mdp: SparseMDP) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each state's optimal gain, its bias and an optimal pair."""
    mdp = mdp._replace(gamma=1.0)
    gain, bias, pairs = _by_iteration(mdp)
    if gain is None:
        try:
            return _by_policy_iteration(mdp, pairs)
        except ArithmeticError:
            gain, bias, pairs = _by_iteration(mdp, patient=True)
            if gain is None:
                raise ArithmeticError(
                    "Rounding hides this model's gain, since it mixes too slowly or has a huge penalty. "
                    "Forbid an action with a reward of -inf, or pass a gamma and use hf_agents.solve."
                ) from None
    return np.full(len(bias), gain), bias - bias.min(), pairs


def _by_policy_iteration(
    mdp: SparseMDP, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Multichain policy iteration from `pairs` (Howard, 1960; Puterman, 1994, section 9.2).

    A state first changes to a pair that leads to a higher gain. Where none does, it changes to the best
    for r + P·bias among the pairs that keep the gain.
    """
    tried = set[bytes]()
    while True:
        tried.add(pairs.tobytes())
        gains, bias = _gains_and_bias(mdp.playing(pairs))
        rises, noise = _advantages_and_noise(mdp.without_rewards(), gains)
        proposed, keeping = _improved(mdp, pairs, rises, noise), rises >= -noise
        if np.array_equal(proposed, pairs):
            advantages, noise = _advantages_and_noise(mdp, bias)
            proposed = _improved(mdp, pairs, np.where(keeping, advantages, -np.inf), noise)
        if proposed.tobytes() in tried:  # Only rounding leads back to an earlier policy.
            scale = gains.magnitudes.max()
            rivals = np.delete((rises >= -_PROVED * scale) & (mdp.leaving() > 0), pairs)
            may_rise = rivals.any() and np.ptp(gains.values) > _MARGIN * scale
            proposed = _towards_higher_gains(mdp, pairs, gains.values) if may_rise else pairs
        if proposed.tobytes() in tried:
            _require_no_better_loop(mdp, pairs, gains, bias.values)
            return gains.values, bias.values - bias.values.min(), pairs
        pairs = proposed


def _advantages_and_noise(mdp: SparseMDP, totals: Totals) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's advantage, and how much of it may be rounding. A self-loop adds none."""
    advantages, sizes = mdp.advantages(totals.values)
    errors = _NOISE * totals.magnitudes
    growth = mdp.without_rewards().advantages(errors)[0]
    at_both_ends = 2 * mdp.leaving() * errors[mdp.legal.owners()] + growth
    return advantages, _MARGIN * sizes + at_both_ends


def _by_iteration(
    mdp: SparseMDP, patient: bool = False
) -> tuple[float | None, np.ndarray, np.ndarray]:
    """The gain that all states share, or None if none was proved; then a bias, and its greedy pairs.

    For any h, every state's optimal gain and that of the greedy policy lie between the least and the
    greatest of T·h - h, however many classes there are (Puterman, 1994, section 8.5). Those must agree
    to a small share of the gain itself, since any one reward may be huge and never paid. A pair may
    stray by its own rounding, which counts in a gain only as often as the pair is played.
    """
    size = mdp.legal.num_states
    bias, pairs = np.zeros(size), mdp.legal.best(mdp.rewards)
    if size <= _FEW_STATES and not patient:
        return None, bias, pairs
    aim, error = _AIM * np.abs(mdp.rewards[pairs]).mean(), np.inf
    rounds = _patient_rounds(mdp) if patient else 100 + size // 100
    bias, pairs, _ = modified_policy_iteration(mdp, aim, np.inf if patient else _SLOW)(bias, rounds)
    while True:
        residuals, sizes = mdp.advantages(bias)
        low, high = (residuals + 4 * ULP * sizes)[pairs].min(), (residuals - 4 * ULP * sizes).max()
        scale = max(abs(low), abs(high))
        if high - low > _ACCEPTED * scale:
            scale = max(scale, _scale_near_zero(mdp, pairs, patient))
        if high - low <= _ACCEPTED * scale < np.inf:
            return 0.0 if np.sign(low) != np.sign(high) else (low + high) / 2, bias, pairs
        if not 0 < high - low < error / 2:
            return None, bias, pairs
        error, iterate = high - low, modified_policy_iteration(mdp, _AIM * scale, np.inf)
        bias, pairs, _ = iterate(bias, _FURTHER_ROUNDS)


def _scale_near_zero(mdp: SparseMDP, pairs: np.ndarray, patient: bool) -> float:
    """What to measure a gain's error against, if the policy ends up earning nothing or both signs."""
    chain = mdp.playing(pairs)
    recurring = chain.rewards[np.concatenate(recurrent_classes(chain.moves[:, :-1]))]
    if recurring.min() < 0 < recurring.max():
        return _by_iteration(chain._replace(rewards=np.abs(chain.rewards)), patient)[0] or 0.0
    if recurring.any():
        return 0.0
    # Only a positive reward could do better than nothing.
    return float(mdp.rewards[mdp.rewards > 0].min(initial=np.abs(chain.rewards).mean()))


def rough_policy(mdp: SparseMDP, tolerance: float) -> np.ndarray:
    """Each state's greedy position after a limited effort. Nothing is proved, and nothing refused."""
    if not mdp.legal.num_states:
        return np.zeros(0, np.int64)
    iterate = modified_policy_iteration(mdp._replace(gamma=1.0), tolerance, slow=np.inf)
    return iterate(np.zeros(mdp.legal.num_states), _patient_rounds(mdp))[1] - mdp.legal.first[:-1]


def _patient_rounds(mdp: SparseMDP) -> int:
    return int(np.clip(_PATIENT_WORK / mdp.moves.nnz, *_PATIENT_ROUNDS))


def _improved(
    mdp: SparseMDP, pairs: np.ndarray, scores: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """`pairs`, changed to the best-scoring pair wherever that is better by more than the noise."""
    best = mdp.legal.best(scores - noise)
    return np.where(scores[best] - noise[best] > scores[pairs] + noise[pairs], best, pairs)


def _towards_higher_gains(mdp: SparseMDP, pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """`pairs`, improved wherever a higher gain can be reached, however little one step shows of it.

    That is an optimal-stopping problem, in which stopping pays the state's present gain.
    """
    size, count, spread = len(gains), len(mdp.rewards), np.ptp(gains)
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
    mdp: SparseMDP, pairs: np.ndarray, gains: Totals, bias: np.ndarray
) -> None:
    """Raise if rounding may hide an end component with a higher gain.

    No gain within one exceeds its highest reward, or its highest r + P·h - h, whatever h is. Where the
    bias is too blurred to serve as h, value iteration on the excess adds what no loop can keep earning.
    """
    looping, components = Graph(mdp).end_components(np.ones(len(mdp.rewards), bool))
    owners = mdp.legal.owners()
    least_paid = np.abs(mdp.rewards[mdp.rewards != 0]).min(initial=np.inf)
    allowed = 50 * _PROVED * np.maximum(gains.magnitudes, least_paid)[owners]
    mark = gains.values[owners] + allowed
    paying = looping & (mdp.rewards > mark)
    suspect = looping & np.isin(components[owners], components[owners[paying]])
    advantages, sizes = mdp.advantages(bias)
    sizes += mdp.leaving() * np.abs(bias[owners])
    excess = advantages + 4 * ULP * sizes - mark
    excess[pairs] = -allowed[pairs]
    added = np.zeros(len(bias))
    for _ in range(_patient_rounds(mdp)):
        rises, sizes = mdp._replace(rewards=excess).advantages(added)
        if (rises + 4 * ULP * sizes <= allowed)[suspect].all():
            return
        ample = np.where(suspect, rises + 16 * ULP * sizes, 0)  # To outgrow its own rounding.
        added += np.maximum.reduceat(ample, mdp.legal.first[:-1]).clip(0)
    raise hidden_by_rounding()


def _gains_and_bias(chain: SparseMDP) -> tuple[Totals, Totals]:
    """Each state's gain and bias in a Markov chain. The bias is 0 in one state of each class."""
    square, size = chain.moves[:, :-1], len(chain.rewards)
    gains, bias, recurrent = np.zeros(size), np.zeros(size), np.zeros(size, bool)
    for states in recurrent_classes(square):
        recurrent[states], gains[states] = True, chain.rewards[states]
        if len(states) > 1:
            inside = square[states][:, states]
            gains[states], bias[states] = _of_recurrent_class(inside, chain.rewards[states])
    all_gains = _totals_until(chain, np.zeros(size), recurrent, gains)
    return all_gains, _totals_until(chain, chain.rewards - all_gains.values, recurrent, bias)


def _of_recurrent_class(square: sparse.csr_array, rewards: np.ndarray) -> tuple[float, np.ndarray]:
    """The gain and the bias of an irreducible chain.

    The gain is an average of r + P·bias - bias, which proves it if that hardly varies. Otherwise it is
    the reward of a round trip from the likeliest state, over that trip's length.
    """
    size = len(rewards)
    moves = sparse.csr_array((square.data, square.indices, square.indptr), (size, size + 1))
    chain = SparseMDP(ActionSets.full(size, 1), moves, rewards, 1.0)
    gain, bias, _ = _by_iteration(chain)
    if gain is not None:
        return gain, bias
    with warnings.catch_warnings(action="ignore"):  # A singular system fails the next check.
        gain, bias = gain_and_bias(square, rewards)
        steps, sizes = chain.advantages(bias)
        if (np.abs(steps - gain) + 4 * ULP * sizes).max() <= _PROVED * abs(gain):
            return gain, bias
        home = np.arange(size) == likeliest_state(square)

    def until_home(paid: np.ndarray) -> np.ndarray:
        return _totals_until(chain, paid, home, np.zeros(size)).values

    paid, length = (
        (each + square @ until_home(each))[home][0] for each in (rewards, np.ones(size))
    )
    return paid / length, until_home(rewards - paid / length)


def _totals_until(
    chain: SparseMDP, rewards: np.ndarray, ends: np.ndarray, final: np.ndarray
) -> Totals:
    """The expected total of the rewards until one of the `ends`, plus the `final` value there."""
    totals = np.append(np.c_[final, np.abs(final)], [[0, 0]], axis=0)
    pairs = np.where(ends, -1, np.arange(len(ends)))
    evaluate_chain(chain._replace(rewards=rewards), pairs, Graph(chain).components(~ends), totals)
    if not np.isfinite(totals).all():
        raise hidden_by_rounding()
    return Totals(*totals[:-1].T.copy())


def diameter(mdp: SparseMDP) -> float:
    """The longest of the least expected times from one state to another."""
    graph, everything = Graph(mdp), np.ones(len(mdp.rewards), bool)
    if len((components := graph.components(everything)).bounds) > 2:
        return np.inf
    steps, longest = mdp._replace(rewards=np.full(len(everything), -1.0)), 0.0
    for target in np.eye(graph.size, graph.size + 1, dtype=bool):
        away, totals = ~target[graph.owners], np.zeros((graph.size + 1, 2))
        task = RestrictedMDP(steps, graph, components, away, np.zeros_like(target))
        improve_policy(task, graph.towards(target, away).clip(STOP), totals)
        longest = max(longest, -totals[:, 0].min())
    return float(longest)
