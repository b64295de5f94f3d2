"""A policy that is written in the labels of a model, whose environment shows indices."""

import os
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from hf_agents._display.table import Table
from hf_agents._evaluation.black_boxes import normalised
from hf_agents._evaluation.reader import opened
from hf_agents._policies.policy import Policy, policy_table
from hf_agents._sources.logs.headers import names_a
from hf_agents._sources.logs.policies import is_policy_table, read_policy_table
from hf_envs._labels import as_spelling
from hf_envs._models import PLAYERS, TabularModel, model_table


def in_indices(policy: Any, model: TabularModel) -> Any:
    """Translate a dict of labels. Refuse or warn wherever labels and indices could be confused."""
    if (labels := model_table(model).labels) is None:
        return policy
    policy = opened(policy)
    if labels.actions[1:] and isinstance(policy, Mapping) and set(policy) <= set(PLAYERS):
        return {
            p: _translated(opened(own), labels.states, labels.actions[PLAYERS.index(p)])
            for p, own in policy.items()
        }
    return policy if labels.actions[1:] else _translated(policy, labels.states, labels.actions[0])


def _translated(policy: Any, states: Sequence[Any], actions: Sequence[Any]) -> Any:
    if isinstance(policy, Policy):
        own = policy_table(policy).labels
        if own and ([*own[0]], [*own[1]]) != ([*states], [*actions]):
            raise ValueError(
                "The policy is from a model whose labels are numbered differently. Pass its table()."
            )
        return policy
    if isinstance(policy, Table) and "action" in policy and "probability" not in policy:
        policy = dict(zip(next(iter(policy.values())), policy["action"], strict=True))
    elif is_policy_table(policy) if isinstance(policy, Mapping) else _is_table(policy):
        policy = _from_cells(policy, states, actions)
    if callable(policy) and ([*states] != [*range(len(states))] or is_confusable(actions)):
        warnings.warn(
            "A function is given the index of a state, and returns the index of an action, and not "
            "this model's labels. See model.states and model.actions, or pass a dict of labels.",
            stacklevel=5,
        )
    if not isinstance(policy, Mapping):
        return policy
    state_numbers, action_numbers = (
        {label: i for i, label in enumerate(each)} for each in (states, actions)
    )
    try:
        return {
            state_numbers[state]: {action_numbers[a]: p for a, p in own.items()}
            if isinstance(own, Mapping)
            else action_numbers[own]
            for state, own in policy.items()
            if state in state_numbers or not any(map(state_numbers.__contains__, policy))
        }
    except (KeyError, TypeError) as error:
        raise ValueError(
            "For a model with labels, a dict maps labels of states to labels of actions, and "
            f"{error} is none. See model.states and model.actions. For indices, pass an array."
        ) from None


def _is_table(source: Any) -> bool:
    """A file, or a data frame with a column of actions."""
    return isinstance(source, os.PathLike) or names_a(getattr(source, "columns", ()), "action")


def _from_cells(source: Any, states: Sequence[Any], actions: Sequence[Any]) -> dict[Any, Any]:
    """A table as a dict of labels. A cell may hold a label, or that label's text."""
    state_of, action_of = (
        {**{str(each): each for each in labels}, **{as_spelling(each): each for each in labels}}
        for labels in (states, actions)
    )
    return {
        state_of.get(state, state): {
            action_of.get(a, a): p for a, p in normalised(own, state).items()
        }
        for state, own in read_policy_table(source, []).chances.items()
    }


def is_confusable(labels: Sequence[Any]) -> bool:
    return any(isinstance(label, Integral) and label != index for index, label in enumerate(labels))
