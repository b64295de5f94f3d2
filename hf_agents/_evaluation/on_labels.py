"""A given policy, as a strategy on the states and actions that a dataset names."""

import itertools
import warnings
from collections import Counter
from functools import cache
from typing import Any

import numpy as np

from hf_agents._data.problem import Problem
from hf_agents._evaluation.black_boxes import Lookup, NoActionError
from hf_agents._evaluation.reader import GivenPolicy
from hf_agents._evaluation.translation import table_on_log
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._policies.policy_table import PolicyTable
from hf_agents._policies.relabelling import element_of
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_agents._sources.logs.policies import Chances
from hf_envs._label_spaces import Labels
from hf_envs._labels import as_spelling
from hf_envs._spaces import Codec


def strategy_on_labels(policy: GivenPolicy, problem: Problem, actions: Codec) -> Strategy:
    """The policy as a strategy on the problem's states. `actions` are those that the data name.

    If the problem has one action more, that is never tried and stands for all others. If not, the
    weights in a state sum to less than 1 where the policy plays another.
    """
    index, by_step, starts = problem.index, problem.objective.step_dependent, np.zeros(1, np.int64)
    if isinstance(policy, PolicyTable) and not by_step:
        starts = policy.strategy.starts[policy.strategy.starts < (problem.horizon or np.inf)]
    states, legal = index.observations(), problem.arena[0]
    weights = np.zeros((len(starts), len(states), actions.size + 1))
    visits = np.bincount(problem.layout.owners(), problem.counts.visits)
    unanswered, unlogged = dict[Any, None](), dict[Any, None]()

    @cache
    def rank_of(action: Any) -> int:
        if isinstance(actions.space, Labels) and action not in actions.space:
            unlogged[action] = None
            return -1
        return actions.rank(element_of(actions, action, whose="policy"))

    for run, state in np.ndindex(*weights.shape[:2]):
        step = int(index.layers()[state] if by_step else starts[run])
        chances = None
        if (
            visits[state]
            and (chances := _ask(policy, problem, actions, states[state], step)) is None
        ):
            unanswered[as_spelling(states[state])] = None
        weights[run, state, -1] = chances is None
        for action, chance in (chances or {}).items():
            weights[run, state, rank_of(action)] += chance

    lacks = {"has no action in the states": unanswered, "plays the unlogged actions": unlogged}
    for lack, labels in lacks.items():
        if labels:
            warnings.warn(
                f"The policy {lack} {list(labels)!r:.200}, so the data say nothing of it there. Is "
                "it written with the same labels?",
                stacklevel=4,
            )
    mixed = Strategy.mixed(weights[:, legal.owners(), legal.actions], legal)
    return mixed._replace(starts=starts[mixed.starts])


def stateless_on_labels(source: Any, problem: Problem, actions: Codec) -> Strategy | None:
    """What a `Policy` plays without `predict`'s state. None if that is the same, or for other forms."""
    if not isinstance(source, Policy):
        return None
    table = table_on_log(policy_table(source), problem.index.codecs[0], actions)
    plain = table.without_state()
    return None if plain is table else strategy_on_labels(plain, problem, actions)


def _ask(
    policy: GivenPolicy, problem: Problem, actions: Codec, label: Any, step: int
) -> Chances | None:
    """The policy's action probabilities in one state, or None if it has no answer."""
    if isinstance(policy, PolicyTable):
        names = getattr(problem.index.codecs[0].space, "names", [])
        return _ask_table(policy, names, as_spelling(label), step)
    if policy.takes_masks:
        raise ValueError(
            "The policy's predict takes action_masks, which a log does not hold. Pass a function that "
            "gives it the mask of each state."
        )
    try:
        return policy.fixed_chances(label, actions)
    except NoActionError:
        return None


def _ask_table(table: PolicyTable, names: list[str], label: Any, step: int) -> Chances | None:
    observations, _, actions = table.spaces
    observation = element_of(observations, label, names)
    try:
        is_unseen = table.state(observation) == UNSEEN
        chances = table.probabilities(observation, step)
    except ValueError:  # Its row is blank.
        return None
    # There it has no fallback, or one that depends on a mask that the log does not have.
    if is_unseen and (table.uniform_unseen or (table.legal.widths < table.num_actions).any()):
        return None
    return {as_spelling(actions.unrank(int(rank))): chances[rank] for rank in chances.nonzero()[0]}


def agree_elsewhere(
    first: GivenPolicy, second: GivenPolicy, problem: Problem, actions: Codec
) -> bool:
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
    visits = np.bincount(problem.layout.owners(), problem.counts.visits)
    visited = Counter(map(as_spelling, itertools.compress(problem.index.observations(), visits)))
    states_each = (
        problem.index.steps or 1
    )  # With `step_dependent`, a label is a state at each step.
    others = (label for label in labels if visited[as_spelling(label)] < states_each)
    return all(
        _ask(first, problem, actions, label, step) == _ask(second, problem, actions, label, step)
        for label in others
        for step in steps
    )
