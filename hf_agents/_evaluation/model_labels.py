"""A policy that is written in the labels of a model, whose environment shows indices."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from hf_agents._display.table import Table
from hf_agents._sources.logs.policies import is_policy_table
from hf_envs._models import PLAYERS, TabularModel, model_table


def in_indices(policy: Any, model: TabularModel) -> Any:
    """Translate a dict of labels. Refuse or warn wherever labels and indices could be confused."""
    if (labels := model_table(model).labels) is None:
        return policy
    if labels.actions[1:] and isinstance(policy, Mapping) and set(policy) <= set(PLAYERS):
        return {
            p: _translated(own, labels.states, labels.actions[PLAYERS.index(p)])
            for p, own in policy.items()
        }
    return policy if labels.actions[1:] else _translated(policy, labels.states, labels.actions[0])


def _translated(policy: Any, states: Sequence[Any], actions: Sequence[Any]) -> Any:
    if isinstance(policy, Table) and "action" in policy and "probability" not in policy:
        policy = dict(zip(next(iter(policy.values())), policy["action"], strict=True))
    if callable(policy) and any(_is_confusable(each) for each in (states, actions)):
        warnings.warn(
            "A function is given the index of a state, and returns the index of an action, and this "
            "model's labels are other numbers. See model.states and model.actions, or pass a dict "
            "of labels.",
            stacklevel=5,
        )
    if not isinstance(policy, Mapping) or is_policy_table(policy):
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


def _is_confusable(labels: Sequence[Any]) -> bool:
    return any(isinstance(label, Integral) and label != index for index, label in enumerate(labels))
