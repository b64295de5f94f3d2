"""Plans on a fitted network, for the discovered states and for any other.

If few enough states are reachable in the network, they make a finite MDP. Each pair's distribution
there is a mixture of the network's draws and its own samples. Otherwise the value of a state is taken
to be a sum over its components, and over the pairs of which one depends on the other (Guestrin, Koller,
Parr & Venkataraman, 2003). That sum is found by fitted value iteration on a sample of the states.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import START, ActionSets, Arena
from hf_agents._data.counts import reward_moments
from hf_agents._data.problem import Problem
from hf_agents._learners.fitted.regression import ridge
from hf_agents._learners.fitted.trees import fit_tree
from hf_agents._learners.fitted.trust import Fitted
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._planning.robust.limits import Limits, Timing
from hf_agents._planning.robust.sets import ConfidenceSets
from hf_agents._planning.robust.sweep import STEPWISE, sweep
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_agents._policies.components import Basis, Components, FactoredQ, Finder, hashes_of
from hf_agents._policies.strategy import Strategy

_MOST_PAIRS, _FEWEST_DRAWS, _MOST_DRAWS = 120_000, 8, 128  # Of the finite MDP.
_SAMPLED_STATES, _PENALTY = 2000, 0.1  # For fitted value iteration.
_PAIRS_AT_ONCE = 2048
_MOST_IN_PAIRS = 400  # Indicators, beside those of single components.
_SUMMED_STEPS, _STATES_FOR_NOISE = 100, 200  # For fitted value iteration.
_HASTE = 1e-3  # A whole plan's delay loses this share, so that none puts off what it could do.


class Effort(NamedTuple):
    draws: int  # About how many successors to draw in all.
    cells: int  # The most numbers in the table of fitted value iteration.
    lookahead: int  # The most steps to plan for.


class Planned(NamedTuple):
    """A strategy on the discovered states, and Q-values for the others.

    Attributes:
        weight: If given, the counts had no part in the strategy, which is worth this many samples.
    """

    strategy: Strategy
    elsewhere: FactoredQ
    weight: float | None = None


def plan_on(
    fitted: Fitted,
    problem: Problem,
    components: Components,
    effort: Effort,
    rng: np.random.Generator,
) -> Planned:
    most = min(np.prod(components.radices, dtype=float) * problem.num_actions, _MOST_PAIRS)
    draws = int(np.clip(effort.draws / most, _FEWEST_DRAWS, _MOST_DRAWS))
    if (reached := _reachable(fitted, draws, rng)) is None:
        return _by_sums(fitted, problem, components, effort, rng)
    steps = min(problem.objective.steps_to_see_return or effort.lookahead, effort.lookahead)
    mdp, allowed = _mixed_mdp(fitted, problem, components, reached, steps)
    strategy, q_values = _solved(mdp, steps)
    if steps != problem.horizon:
        strategy = strategy.holding(strategy.choices[0])
    q_values, known = _dense(q_values, allowed), problem.num_states
    basis = _basis_of(fitted, components)
    weights = _summands(basis, reached.states, q_values)
    return Planned(
        strategy._replace(choices=np.ascontiguousarray(strategy.choices[:, :known])),
        FactoredQ(components, basis, weights, reached.states, q_values),
    )


class Reached(NamedTuple):
    """The discovered states and then the imagined ones, with the draws of every state and action."""

    states: np.ndarray
    successors: np.ndarray  # The number after the last state's stands for the end.
    rewards: np.ndarray


def _reachable(fitted: Fitted, draws: int, rng: np.random.Generator) -> Reached | None:
    """A breadth-first search from the discovered states, or None if it finds too many."""
    states, width, layers = fitted.states, len(fitted.actions), []
    done = 0
    while done < len(states):
        if len(states) * width > _MOST_PAIRS:
            return None
        own = states[done : done + _PAIRS_AT_ONCE // width]
        successors, ended, rewards = fitted.network.draw(own, fitted.actions, draws, rng)
        hashes = hashes_of(successors)
        rows = Finder(states).rows(hashes)
        is_new = (rows < 0) & ~ended
        _, firsts, numbers = np.unique(hashes[is_new], return_index=True, return_inverse=True)
        rows[is_new], rows[ended], new = len(states) + numbers, -1, successors[is_new][firsts]
        states, done = np.r_[states, new], done + len(own)
        layers.append((rows, rewards))
    rows, rewards = map(np.concatenate, zip(*layers, strict=True))
    return Reached(states, rows % (len(states) + 1), rewards)


def _mixed_mdp(
    fitted: Fitted, problem: Problem, components: Components, reached: Reached, steps: int
) -> tuple[SparseMDP, np.ndarray]:
    """The finite MDP, and the mask of its legal actions.

    Where steps are nearly deterministic, a wrong guess would be repeated for ever. So under a small
    weight, a guess that the network is unsure of may end the episode with the worst return.
    """
    size, known = len(reached.states), problem.num_pairs
    allowed = _legality(problem, components, reached.states)
    successors, rewards = reached.successors[allowed.ravel()], reached.rewards[allowed.ravel()]
    pairs, draws = successors.shape
    offsets = np.arange(pairs + 1, dtype=np.int32) * draws
    entries = np.full(successors.size, 1 / draws), successors.ravel().astype(np.int32), offsets
    drawn = sparse.csr_array(entries, (pairs, size + 1))
    drawn.sum_duplicates()

    shares = np.r_[fitted.shares(problem), np.ones(pairs - known)]
    doubts = (1 - np.add.reduceat(drawn.data**2, drawn.indptr[:-1])) / (1 + fitted.weight) ** 2
    own = EmpiricalModel.of(problem.counts).mdp().moves.tocoo()
    rows = np.r_[own.row, np.arange(pairs)].astype(np.int32)
    columns = np.r_[np.where(own.col == problem.num_states, size, own.col), np.full(pairs, size)]
    chances = np.r_[own.data * (1 - shares[own.row]), shares * doubts]
    drawn.data *= np.repeat(shares * (1 - doubts), np.diff(drawn.indptr))
    moves = drawn + sparse.csr_array((chances, (rows, columns.astype(np.int32))), drawn.shape)

    rewards[:known] = _mixed_rewards(problem, rewards[:known], draws)
    rewards += shares * doubts * min(rewards.min(), 0) * min(problem.steps, steps)
    gamma = min(problem.objective.gamma, 1 - _HASTE / steps)
    return SparseMDP(ActionSets.of(allowed), moves, rewards, gamma), allowed


def _mixed_rewards(problem: Problem, predicted: np.ndarray, draws: int) -> np.ndarray:
    """Move each prediction towards its pair's own mean, as far as pairs differ from it beyond noise."""
    visits, (means, variances) = problem.counts.visits, reward_moments(problem.counts)
    tried, gaps = np.maximum(visits, 1), (means - predicted) * (visits > 0)
    repeats = np.maximum(visits - 1, 0)
    noise = visits @ variances / repeats.sum() if repeats.any() else np.mean(gaps[visits > 0] ** 2)
    # A large gap is the pair's own doing, however well the rest are predicted.
    between = max(np.mean((gaps**2 - noise / tried)[visits > 0]), noise / (4 * draws))
    between = np.maximum(between, gaps**2 - 16 * noise / tried)
    return predicted + gaps * between / (between + noise / tried + 1e-300)


def _legality(problem: Problem, components: Components, states: np.ndarray) -> np.ndarray:
    """The mask of each state. Those of imagined states are predicted, by a tree for each action."""
    legal, known = problem.arena.joint, problem.num_states
    allowed = np.ones((len(states), problem.num_actions), bool)
    allowed[:known] = False
    allowed[legal.owners(), legal.actions] = True
    for flags in allowed.T:
        if not flags.all():
            classes = flags[:known].astype(np.int64)
            tree = fit_tree(states[:known], components.radices, classes, 2, np.ones(known))
            flags[known:] = tree.predict(states[known:])[:, 1] > 0.5
    return allowed | ~allowed.any(axis=1, keepdims=True)


def _solved(mdp: SparseMDP, steps: int) -> tuple[Strategy, np.ndarray]:
    """The best strategy, and each pair's Q-value at the first step."""
    (pairs, _), size, gamma = mdp.moves.shape, mdp.legal.num_states, mdp.gamma
    owners = np.repeat(np.arange(pairs), np.diff(mdp.moves.indptr))
    sets = ConfidenceSets.of(  # The last outcome is a start, which a sweep needs.
        np.append(owners, START),
        np.append(mdp.moves.indices, 0),
        np.append(mdp.moves.data, 1),
        np.append(mdp.rewards[owners], 0),
        (size, pairs),
    )
    arena = Arena(mdp.legal, ActionSets.full(size, 1), mdp.legal)
    limits = Limits(float(mdp.rewards.max()))
    swept = sweep(sets, arena, Timing(steps, gamma), limits, 0, coarseness=STEPWISE)
    return swept.free, mdp.rewards + gamma * (mdp.moves @ np.append(swept.values, 0))


def _dense(q_values: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """A row for each state. An illegal action gets the least of the legal ones' values."""
    table = np.full(allowed.shape, np.inf)
    table[allowed] = q_values
    return np.where(allowed, table, table.min(axis=1, keepdims=True) - 1e-9)


def _basis_of(fitted: Fitted, components: Components) -> Basis:
    """The pairs with the fewest values come first, for as long as there is room."""
    radices, parents = components.radices, fitted.network.parents()[:-2]
    linked = {
        (min(i, j), max(i, j)) for j, own in enumerate(parents) for i in own.components if i != j
    }
    pairs = sorted(sorted(linked), key=lambda pair: radices[list(pair)].prod())
    sizes = np.cumsum([radices[list(pair)].prod() for pair in pairs])
    return Basis.of(radices, pairs[: sizes.searchsorted(_MOST_IN_PAIRS, "right")])


@kernel
def _mean_features(basis: Basis, digits: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """The mean of each indicator over draws, for digits of shape (rows, draws, components)."""
    (scopes, strides, firsts), (rows, draws) = basis, ended.shape
    means = np.zeros((rows, firsts[-1]), np.float32)
    for row in range(rows):
        for draw in range(draws):
            for k in range(0 if ended[row, draw] else len(scopes)):
                i, j = digits[row, draw, scopes[k, 0]], digits[row, draw, scopes[k, 1]]
                means[row, firsts[k] + strides[k] * i + j] += 1 / draws
    return means


def _features(basis: Basis, states: np.ndarray) -> np.ndarray:
    features = np.zeros((len(states), basis.size))
    np.put_along_axis(features, basis.indicators(states), 1, axis=1)
    return features


def _summands(basis: Basis, states: np.ndarray, q_values: np.ndarray) -> np.ndarray:
    """The `FactoredQ.weights` that best fit each action's advantage."""
    kept = slice(None, None, len(states) // _SAMPLED_STATES + 1)
    advantages = q_values - q_values.mean(axis=1, keepdims=True)
    return ridge(_features(basis, states[kept]), advantages[kept], 1e-4)


def _by_sums(
    fitted: Fitted,
    problem: Problem,
    components: Components,
    effort: Effort,
    rng: np.random.Generator,
) -> Planned:
    """Fitted value iteration. The result is worth as many samples as would be as accurate."""
    width, legal, basis = problem.num_actions, problem.arena.joint, _basis_of(fitted, components)
    count = min(_SAMPLED_STATES, effort.cells // (basis.size * width))
    sample = rng.permutation(problem.num_states)[:count]
    states, allowed = fitted.states[sample], _legality(problem, components, fitted.states)[sample]
    draws = int(np.clip(effort.draws / allowed.size, _FEWEST_DRAWS, _MOST_DRAWS))
    successors, ended, rewards = fitted.network.draw(states, fitted.actions, draws, rng)
    here, there = _features(basis, states), _mean_features(basis, successors, ended)

    steps = min(problem.steps, _SUMMED_STEPS)
    gamma, summands = min(problem.objective.gamma, 1 - 1 / steps), np.zeros(basis.size, np.float32)
    projection = np.linalg.solve(here.T @ here + _PENALTY * np.eye(basis.size), here.T)
    limits = steps * min(rewards.min(), 0), steps * max(rewards.max(), 0)
    for _ in range(steps):
        values = (rewards + gamma * (there @ summands)).reshape(allowed.shape)
        summands[:] = projection @ np.where(allowed, values, -np.inf).max(axis=1).clip(*limits)
    q_values = _dense(values[allowed], allowed)
    weights = _summands(basis, states, q_values)
    elsewhere = FactoredQ(components, basis, weights, states[:0], q_values[:0])

    some = slice(0, _STATES_FOR_NOISE * width, width)
    drawn = summands[basis.indicators(successors[some])].sum(axis=2) * ~ended[some]
    noise, error = drawn.var(axis=1).mean(), (here @ weights - q_values).var(axis=1).mean()
    best = legal.best(elsewhere.preferences(problem.index.vectors())[legal.owners(), legal.actions])
    worth = min(fitted.weight, float(noise) / (error + 1e-300))
    return Planned(Strategy.pure(best - legal.first[:-1]), elsewhere, worth)
