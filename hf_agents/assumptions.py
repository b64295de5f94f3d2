"""The assumptions and definitions of Li & Yang (2023), as exact checks on a known model.

In a game both players are taken to act together, and an action is one for each of them. An episode
that terminates is padded with steps that pay nothing.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hf_agents._agents.exploration import explore
from hf_agents._evaluation import gains
from hf_agents._evaluation.exact import solve
from hf_agents._planning.exact.infinite_horizon import optimal_values
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._planning.robust.sweep import COARSENESS, STEPWISE, uses_blocks
from hf_agents._sources.environments.connect import adapter_for, make_env
from hf_agents._sources.environments.defaults import known_model, objective_of
from hf_envs._environments import model_of
from hf_envs._inputs import Range, as_positive
from hf_envs._models import TabularMDP, TabularModel, model_table, pair_numbers
from hf_envs._ranges import reachable, successor_graph
from hf_envs._table import ModelTable, Outcomes

__all__ = [
    "describe",
    "has_bounded_expectations",
    "has_bounded_totals",
    "has_uniform_rewards",
    "is_good_conditioned",
    "max_expected_visits",
    "omitted_reach",
    "tightest_value_range",
]

_ROUNDING = 1e-9
_STEPWISE_WORK, _STEP_OVERHEAD = 2e8, 5000  # In backups of one outcome.
_MOST_PAIRS = 400  # `max_expected_visits` solves one MDP for each pair.


def describe(
    env: Any, *, horizon: int | None = None, epsilon: float = 0.1, seed: int | None = 0
) -> dict[str, Any]:
    """What `hf-agents inspect` prints. `epsilon` and `seed` are those of one exploration."""
    made = make_env(env)
    model = model_of(made)
    if horizon is not None:
        model = known_model(made, objective_of(adapter_for(made), horizon))
    if model is None:
        raise ValueError(f"{made} does not expose its model. Inspect a toy-text or an hf/ one.")
    table = model_table(model)
    facts: dict[str, Any] = {"states": model.num_states, "actions": model.num_actions}
    endless = model.horizon is None and model.gamma == 1 and not table.outcomes.terminated.any()
    if endless and isinstance(model, TabularMDP):
        best = gains.solve(model)
        return facts | {"gain": best.gain, "bias_span": best.bias.max(), "diameter": best.diameter}
    facts |= {
        "horizon": model.horizon,
        **({"gamma": model.gamma} if model.gamma < 1 else {}),
        "optimal_value": solve(model).value,
        "reward_range": _reachable_outcomes(model).reward_range(),
        "value_range": tightest_value_range(model),
    }
    if model.horizon is None:
        return facts
    facts |= {
        "reward_uniformity": has_uniform_rewards(model),
        "total_boundedness": has_bounded_totals(model),
        "expected_boundedness": has_bounded_expectations(model),
        **dict.fromkeys(("max_expected_visits", "omitted_pairs", "good_conditioned")),
    }
    plain = model.gamma == 1 and not model.step_dependent  # As the paper's exploration assumes.
    if plain and model.num_states * table.width <= _MOST_PAIRS and not uses_blocks(model.horizon):
        found = explore(model, epsilon=epsilon, seed=seed, episodes=5000)
        facts["max_expected_visits"] = max_expected_visits(model).max()
        facts["omitted_pairs"] = len(found.omitted)
        facts["good_conditioned"] = is_good_conditioned(model, found.omitted, found.counts, epsilon)
    return facts


def has_uniform_rewards(model: TabularModel) -> bool:
    """Assumption 3.1: every possible reward lies in [0, 1/H]."""
    low, high = _reachable_outcomes(model).reward_range()
    return low >= 0 and high * _horizon(model) <= 1 + _ROUNDING


def has_bounded_totals(model: TabularModel) -> bool:
    """Assumption 3.2: rewards lie in [0, 1], and no possible episode pays more than 1 in all."""
    table, most = _reachable_outcomes(model), np.zeros(model_table(model).num_states)
    starts = np.flatnonzero(model.initial)
    if table.reward_range()[0] < 0:
        return False
    for _ in range(_horizon(model)):
        longer, onward = np.zeros_like(most), model.gamma * most[table.successors]
        totals = table.rewards + table.spreads + np.where(table.terminated, 0, onward)
        np.maximum.at(longer, table.pairs // model_table(model).width, totals)
        if longer[starts].max() > 1 + _ROUNDING:
            return False
        if np.array_equal(longer, most):
            break
        most = longer
    return True


def has_bounded_expectations(model: TabularModel) -> bool:
    """Assumption 3.3: from any reachable state, no policy expects a sum of |reward| above 1."""
    # Noise never carries a reward across 0, so E|r| is |mean| row by row.
    table = model_table(model).outcomes
    sizes = _as_mdp(model, table._replace(rewards=np.abs(table.rewards)))
    return tightest_value_range(sizes)[1] <= 1 + _slack(model)


def tightest_value_range(model: TabularModel) -> Range:
    """The least and the most that any policy expects from any reachable state and step.

    If stepping through the horizon would take too long, the range is true but may be wider: it
    then covers every reachable state with any number of steps left.
    """
    if model.horizon is None or model.step_dependent:  # One value for each state of the table.
        table, states = model_table(model).outcomes, reachable(model, model.horizon)
        signed = (_as_mdp(model, table._replace(rewards=sign * table.rewards)) for sign in (-1, 1))
        low, high = (float(_best_values(each)[states].max()) for each in signed)
        return -low + 0.0, high + 0.0
    if _slack(model) > _ROUNDING:
        return _range_with_stopping(model)
    mdp, graph, layers = KnownModel(model).mdp, successor_graph(model).T, [model.initial > 0]
    for _ in range(model.horizon - 1):
        layers.append(graph @ layers[-1] > 0)
    moves, paid = model.gamma * mdp.moves[:, :-1], np.outer(mdp.rewards, [-1, 1])
    values, ends = np.zeros((model.num_states, 2)), np.full(2, -np.inf)
    for states in reversed(layers):
        values = np.maximum.reduceat(paid + moves @ values, mdp.legal.first[:-1])
        ends = np.maximum(ends, values[states].max(axis=0, initial=-np.inf))
    return float(-ends[0]) + 0.0, float(ends[1]) + 0.0


def _best_values(model: TabularMDP) -> np.ndarray:
    """Each state's optimal value. With no horizon and no discount it may be infinite."""
    known = KnownModel(model)
    if model.horizon is None:
        return optimal_values(known.mdp)[0]
    return known.finite.sweep(0, None, STEPWISE).values


def _range_with_stopping(model: TabularModel) -> Range:
    """A value range that covers any number of steps left, from one sweep for each end.

    An extra action that stops with no reward makes H steps at least as good as any fewer.
    """
    table, states = model_table(model), np.arange(model.num_states)
    outcomes, width = table.outcomes, table.width + 1
    outcomes = outcomes._replace(pairs=outcomes.pairs + outcomes.pairs // table.width)
    outcomes = outcomes.joined(Outcomes.of(states * width + width - 1, 1, states, 0, True))
    legal = np.insert(table.legal_pairs().reshape(len(states), -1), table.width, True, axis=1)
    stopping = ModelTable(outcomes, len(states), (width,), legal=(legal,))
    known = KnownModel(TabularMDP(stopping, None, model.horizon, gamma=model.gamma))
    ends = [
        known.finite.sweep(side, None, COARSENESS / 10, known.arena.controlled_by(side))
        for side in (1, 0)
    ]
    low, high = (
        float(end.values[reachable(model, model.horizon)].max() + end.rounding) for end in ends
    )
    return -low + 0.0, high


def max_expected_visits(model: TabularModel) -> np.ndarray:
    """U(s, a), of shape (S, A) or (S, A, B): the most visits to each pair that a policy expects."""
    table, shape = model_table(model).outcomes, (model.num_states, *model_table(model).actions)
    terminal = np.isin(table.successors % model.num_states, model.terminal)
    padding = table._replace(terminated=table.terminated & ~terminal)
    span = _horizon(model) if model.gamma == 1 else 1 / (1 - model.gamma)
    visits = np.zeros(math.prod(shape))
    for pair in range(len(visits)):
        visited = table.pairs % len(visits) == pair
        counting = _as_mdp(model, padding._replace(rewards=visited.astype(float)))
        visits[pair] = solve(counting, max(1e-3, 1e-6 * span)).value
    return visits.reshape(shape)


def omitted_reach(model: TabularModel, omitted: Iterable[tuple[Any, Any]]) -> float:
    """The highest probability, over all policies, of playing an `omitted` (state, action) pair."""
    table = model_table(model).outcomes
    pairs = table.pairs % (model.num_states * model_table(model).width)
    met = np.isin(pairs, pair_numbers(model, omitted))
    stopping = table._replace(rewards=met.astype(float), terminated=table.terminated | met)
    meeting = _as_mdp(model, stopping)
    meeting.gamma = 1.0
    return solve(meeting).value


def is_good_conditioned(
    model: TabularModel,
    omitted: Iterable[tuple[Any, Any]],
    counts: Mapping[tuple[Any, Any], int] | np.ndarray,
    epsilon: float,
) -> bool:
    """Definition 5.2: `omitted_reach` ≤ epsilon, and each other pair has U/(S(S+1)·ln S) samples.

    `counts` is a dict, as from `explore`, or an array shaped like U. A pair that the dict does not
    list was never discovered, and so counts as omitted. Terminal states need no samples.
    """
    needed = max_expected_visits(model)
    shape, size = needed.shape, model.num_states
    if isinstance(counts, Mapping):
        samples = np.full(needed.size, np.nan)
        for pair, count in counts.items():
            samples[pair_numbers(model, [pair])] = count
    else:
        samples = np.reshape(counts, needed.size).astype(float)
    samples[pair_numbers(model, omitted)] = np.nan
    left_out = [
        (state, actions[0] if len(actions) == 1 else actions)
        for state, *actions in np.argwhere(np.isnan(samples).reshape(shape)).tolist()
    ]
    needed[model.terminal] = 0
    short = samples < needed.ravel() / max(1, size * (size + 1) * math.log(size))
    return not short.any() and omitted_reach(model, left_out) <= as_positive(epsilon, "epsilon")


def _horizon(model: TabularModel) -> int:
    return KnownModel(model).horizon


def _slack(model: TabularModel) -> float:
    """How far a computed value may exceed the truth."""
    if model.horizon is None or model.step_dependent:
        return 10 * _ROUNDING
    work = model.horizon * (len(model_table(model).outcomes.pairs) + _STEP_OVERHEAD)
    return _ROUNDING if work <= _STEPWISE_WORK else 1e-3


def _as_mdp(model: TabularModel, table: Outcomes) -> TabularMDP:
    """An MDP with these outcomes, without noise, in which one player chooses the joint action."""
    exact = table._replace(spreads=np.zeros(len(table.pairs)))
    listed = model_table(model)
    legal = listed.legal and (listed.legal_pairs().reshape(listed.num_states, -1),)
    joint = listed._replace(outcomes=exact, actions=(listed.width,), legal=legal)
    return TabularMDP(joint, None, model.horizon, gamma=model.gamma, initial=model.initial)


def _reachable_outcomes(model: TabularModel) -> Outcomes:
    """The outcomes of the states that an episode can reach."""
    table = model_table(model)
    return table.outcomes.where(
        reachable(model, model.horizon)[table.outcomes.pairs // table.width]
    )
