"""Turns any policy into a table on given states: a known model's, a log's, or those found in play."""

import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from hf_agents._data.problem import Problem
from hf_agents._evaluation.actors import Actor, BlackBox, Lookup, NoActionError, TableActor
from hf_agents._evaluation.reader import AnyPolicy, read_policies, read_policy
from hf_agents._evaluation.translation import table_on_log
from hf_agents._planning.exact.known_model import KnownModel
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.policy_table import PolicyTable, read_table
from hf_agents._policies.relabelling import element_of
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_agents._sources.environments.adapter import Adapter
from hf_agents._sources.logs.policies import Chances
from hf_envs._environments import facts_of_model
from hf_envs._labels import Labels, as_spelling
from hf_envs._masks import Legal
from hf_envs._models import PLAYERS
from hf_envs._spaces import Codec

# How often a function must give the same answer: in each state, and on a small model in all.
_QUERIES, _QUERIES_OF_A_MODEL = 32, 20_000


class Situation(NamedTuple):
    """What a policy is asked about. `legal` is None if it is unknown."""

    observation: Any
    step: int = 0
    legal: Legal | None = None


def tabulate(
    actor: Actor,
    situations: Sequence[Situation],
    column_of: Callable[[Any], int],
    width: int,
    unanswered: tuple[type[Exception], ...] = (NoActionError,),
    queries: int = _QUERIES,
) -> np.ndarray:
    """Return a row of probabilities for each situation, or zeros where it raises `unanswered`."""
    rows = np.zeros((len(situations), width))
    for row, situation in zip(rows, situations, strict=True):
        try:
            chances = actor.sure_chances(*situation, queries)
        except unanswered:
            continue
        for action, chance in chances.items():
            row[column_of(action)] += chance
    return rows


def tables_on(known: KnownModel, source: Any, side: int | None = None) -> dict[int, PolicyTable]:
    """The policy's table for each side that has a choice, or for `side` alone."""
    labels = facts_of_model(known.model).labels
    states = Codec(spaces.Discrete(known.model.num_states))
    actions = [Codec(spaces.Discrete(size), "action") for size in known.table.actions]
    if side is None:
        players = PLAYERS if known.is_game else ()
        policies = dict(enumerate(read_policies(source, [states], actions, players, labels)))
    else:
        policies = {
            side: read_policy(
                source, states, actions[side], PLAYERS[side], *labels[side : side + 1]
            )
        }
    return {
        side: policy if isinstance(policy, PolicyTable) else table_on_model(known, policy, side)
        for side, policy in policies.items()
    }


def table_on_model(known: KnownModel, policy: BlackBox, side: int = 0) -> PolicyTable:
    """Ask about each observation of the model. A state with no action must be unreachable."""
    size, mask = known.model.num_states, known.table.masks()[side]
    states = np.setdiff1d(np.arange(size), known.model.terminal).tolist()
    situations = [
        Situation(
            dict.fromkeys(PLAYERS, state) if known.is_game else state,
            legal=tuple(np.flatnonzero(mask[state]).tolist()),
        )
        for state in states
    ]
    rows, queries = (
        np.zeros((size, policy.actions.size)),
        min(max(_QUERIES_OF_A_MODEL // size, 2), 256),
    )
    unanswered = NoActionError, LookupError
    rows[states] = tabulate(policy, situations, policy.rank_of, rows.shape[1], unanswered, queries)
    return read_table(rows)


class StrategiesInPlay:
    """Each side's policy on the states that have been discovered so far."""

    def __init__(self, problem: Problem, adapter: Adapter, actors: list[Actor]) -> None:
        self._problem, self._adapter, self._actors = problem, adapter, actors
        self._rows: list[list[Any]] = [[] for _ in actors]
        self._observations: list[Any] = []

    def __call__(self) -> list[Strategy]:
        self._observations += self._problem.index.observations(len(self._observations))
        trivial = Strategy.trivial(self._problem.num_states)
        return [*map(self._strategy, range(len(self._actors))), trivial, trivial][:2]

    def _strategy(self, side: int) -> Strategy:
        actor, rows, legal = self._actors[side], self._rows[side], self._problem.arena[side]
        new_states = range(len(rows), legal.num_states)
        if isinstance(actor, BlackBox):
            rows += [self._probabilities(actor, side, state) for state in new_states]
            return read_table(rows or [[1]]).on(legal)
        assert isinstance(actor, TableActor)
        rows += [self._own_state(actor, side, state) for state in new_states]
        index, own = self._problem.index, np.array(rows, int)
        if self._problem.objective.step_dependent:
            return actor.table.on_layers(legal, own, index.layers(), index.vectors)
        return actor.table.on(legal, own, index.vectors)

    def _own_state(self, actor: TableActor, side: int, state: int) -> int:
        if self._adapter.locator.has_no_move(state, side):
            return UNSEEN
        observation, index = actor.table.shared(self._observations[state]), self._problem.index
        step = index.layers()[state] if index.steps else None
        actor.require_legal(observation, index.layout.legal(state, side), step)
        return actor.table.state(observation)

    def _probabilities(self, actor: BlackBox, side: int, state: int) -> np.ndarray:
        size = actor.actions.size
        if self._adapter.locator.has_no_move(state, side):
            return np.full(size, 1 / size)
        observation, legal = self._observations[state], self._problem.layout.legal(state, side)
        situation = Situation(self._adapter.for_policy(observation), legal=tuple(legal))
        (row,) = tabulate(actor, [situation], actor.rank_of, size, unanswered=())
        actor.require_within(row.nonzero()[0], legal, observation)
        return row


def strategy_on_log(policy: AnyPolicy, problem: Problem, actions: Codec) -> Strategy:
    """The policy as a strategy on a log's states. `actions` are those that the log names.

    If the problem has one action more, that is never tried and stands for all others. If not, the
    weights in a state sum to less than 1 where the policy plays another.
    """
    index, starts = problem.index, np.zeros(1, np.int64)
    if isinstance(policy, PolicyTable) and not index.steps:
        starts = policy.strategy.starts[policy.strategy.starts < (problem.horizon or np.inf)]
    visited, labels = np.flatnonzero(problem.data.state_visits), index.observations()
    unlogged: list[Any] = []

    @cache
    def column_of(action: Any) -> int:
        if isinstance(actions.space, Labels) and action not in actions.space:
            unlogged.append(action)
            return -1
        return actions.rank(element_of(actions, action, whose="policy"))

    actor, observations = _asked_about(policy, [labels[state] for state in visited], problem)
    weights = np.zeros((len(starts), len(labels), actions.size + 1))
    for run, start in zip(weights, starts.tolist(), strict=True):
        steps = index.layers()[visited].tolist() if index.steps else [start] * len(visited)
        situations = list(map(Situation, observations, steps))
        run[visited] = tabulate(actor, situations, column_of, actions.size + 1)
    is_blank = weights.sum(axis=2) == 0
    weights[is_blank, -1] = 1
    unanswered = [as_spelling(labels[s]) for s in visited[is_blank[:, visited].any(axis=0)]]
    lacks = {"has no action in the states": unanswered, "plays the unlogged actions": unlogged}
    for lack, lacking in lacks.items():
        if lacking:
            warnings.warn(
                f"The policy {lack} {list(dict.fromkeys(lacking))!r:.200}, so the data say nothing of "
                "it there. Is it written with the same labels?",
                stacklevel=4,
            )
    legal = problem.arena[0]
    mixed = Strategy.mixed(weights[:, legal.owners(), legal.actions], legal)
    return mixed._replace(starts=starts[mixed.starts])


def _asked_about(policy: AnyPolicy, labels: list[Any], problem: Problem) -> tuple[Actor, list[Any]]:
    """The policy as an actor with its own actions, and a log's labels of states as it takes them."""
    if isinstance(policy, BlackBox):
        return policy, labels
    observations, _, actions = policy.spaces
    names = getattr(problem.index.codecs[0].space, "names", [])
    elements = [element_of(observations, as_spelling(label), names) for label in labels]
    return TableActor(policy, actions), elements


def stateless_on_log(source: Any, problem: Problem, actions: Codec) -> Strategy | None:
    """What a `Policy` plays without `predict`'s state. None if that is the same, or for other forms."""
    if not isinstance(source, Policy):
        return None
    table = table_on_log(policy_table(source), problem.index.codecs[0], actions)
    plain = table.without_state()
    return None if plain is table else strategy_on_log(plain, problem, actions)


def agree_elsewhere(first: AnyPolicy, second: AnyPolicy, problem: Problem) -> bool:
    """Whether the two surely play alike in every state without samples. A function never shows that.

    A policy that lists states is taken to be meant for an environment that has no others.
    """
    if isinstance(first, Lookup) and isinstance(second, Lookup):
        labels, steps = [*first.source, *second.source], [0]
    elif isinstance(first, PolicyTable) and isinstance(second, PolicyTable):
        if first.binding or second.binding or first.legal.num_states != second.legal.num_states:
            return False  # An agent's policy has a default, and perhaps a mask, for other states.
        labels = list(range(first.legal.num_states))
        steps = np.union1d(first.strategy.starts, second.strategy.starts).tolist()
    else:
        return False
    visited = itertools.compress(problem.index.observations(), problem.data.state_visits)
    # With `step_dependent`, a label is a state at each step.
    states_seen, states_each = Counter(map(as_spelling, visited)), problem.index.steps or 1
    others = [label for label in labels if states_seen[as_spelling(label)] < states_each]
    return _answers(first, others, steps, problem) == _answers(second, others, steps, problem)


def _answers(
    policy: AnyPolicy, labels: list[Any], steps: list[int], problem: Problem
) -> list[Chances | None]:
    actor, observations = _asked_about(policy, labels, problem)
    answers: list[Chances | None] = []
    for observation, step in itertools.product(observations, steps):
        try:
            answers.append(actor.sure_chances(observation, step, None, queries=1))
        except NoActionError:
            answers.append(None)
    return answers
