"""Translates a policy from its own labels into the indices of a model, or into a log's labels.

A dict or a table holds labels, and an array holds indices. A function gets indices.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
from gymnasium import spaces

from hf_agents._core.layout import ActionSets
from hf_agents._policies.policy_table import Binding, PolicyTable
from hf_agents._policies.strategy import UNSEEN, Strategy
from hf_envs._labels import Labels
from hf_envs._model_labels import LabelIndex, PlayerLabels, are_other_numbers
from hf_envs._spaces import Codec, Key


def choices_in_indices(choices: Mapping[Any, Any], labels: PlayerLabels) -> dict[Any, Any]:
    """Translate a dict of actions, or of their chances. States that the model lacks are left out."""
    states, actions = LabelIndex(labels.states), LabelIndex(labels.actions)

    def action_of(label: Any) -> Any:
        if not labels.actions:
            return label
        if (index := actions.get(label)) is None:
            raise _no_label(label)
        return index

    translated = {}
    for state, answer in choices.items():
        if (index := states.get(state) if labels.states else state) is not None:
            chances = answer if isinstance(answer, Mapping) else {}
            translated[index] = {action_of(a): p for a, p in chances.items()} or action_of(answer)
    if choices and not translated:
        raise _no_label(next(iter(choices)))
    return translated


def _no_label(label: Any) -> ValueError:
    return ValueError(
        "For a model with labels, a dict or a table maps labels of states to labels of actions, and "
        f"{label!r:.200} is none. See model.states and model.actions. For indices, pass an array."
    )


def function_on_indices(
    function: Callable[[Any], Any], labels: PlayerLabels
) -> Callable[[Any], Any]:
    """Refuse a function that could take an index for a label."""
    if are_other_numbers(labels.states) or are_other_numbers(labels.actions):
        raise _function_needs_dict("this model's labels are other numbers")
    if not labels.states:
        return function
    return lambda seen: function(seen if isinstance(seen, Mapping) else _Index(seen))


class _Index(np.int64):
    """An index that refuses to be compared with a label, which it would silently never equal."""

    __hash__ = np.int64.__hash__

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, Number | np.ndarray | np.bool_):
            raise _function_needs_dict(f"this one compares it with {other!r:.100}")
        return int(self) == other

    def __ne__(self, other: Any) -> Any:
        return np.logical_not(self == other)


def _function_needs_dict(cause: str) -> ValueError:
    return ValueError(
        f"A function is given the index of a state and returns the index of an action, but {cause}. "
        "Pass a dict of labels, {state: policy(state) for state in model.states}, or an array."
    )


def table_in_indices(table: PolicyTable, labels: PlayerLabels) -> PolicyTable:
    """Translate a policy from a log, or from a model whose labels have other indices."""
    if not (labels.states and labels.actions):
        return table
    observations, rows, actions = table.spaces
    if isinstance(actions.space, Labels):
        named = {
            observations.element(key): row for key, row in rows.items() if row != table.default
        }
        if not labels.are_used_in(named, actions.space.values):
            return table
        return _renumbered(table, named, actions.space.values, labels)
    if not (table.labels and table.labels.states and table.labels.actions) or table.labels.matches(
        labels
    ):
        return table
    return _renumbered(table, _rows_by_label(table), table.labels.actions, labels)


def _rows_by_label(table: PolicyTable) -> dict[Any, int]:
    """The row of each state in which the table has a choice."""
    assert table.labels
    ends, size = set(table.labels.terminal.tolist()), table.legal.num_states
    rows: Mapping[Any, int] = table.spaces.states
    return {table.labels.states[s]: row for s, row in rows.items() if s not in ends and row < size}


def _renumbered(
    table: PolicyTable, named: Mapping[Any, int], actions: Sequence[Any], labels: PlayerLabels
) -> PolicyTable:
    """The table with a row for each of the model's states. `named` has its own row for each label."""
    size, width, find = len(labels.states), len(labels.actions), LabelIndex(labels.states).get
    found = {state: row for label, row in named.items() if (state := find(label)) is not None}
    if not found:
        raise ValueError("The policy has none of this model's labels of states. See model.states.")
    rows = np.full(size, table.default)
    rows[list(found)], rows[labels.terminal] = list(found.values()), UNSEEN
    # The last column takes the actions that the model lacks, and the last row the states that are new.
    ranks = np.array(
        [width if r is None else r for r in map(LabelIndex(labels.actions).get, actions)]
    )
    places = table.legal.owners(), ranks[table.legal.actions]
    runs = [*table.strategy.choices, table.row(None)]
    weights = np.zeros((len(runs), table.legal.num_states + 1, width + 1))
    for run, choices in zip(weights, runs, strict=True):
        np.add.at(run, places, table.strategy.holding(choices).weights(table.legal))
    if weights[:, rows, -1].any():
        lacking = [action for action, rank in zip(actions, ranks, strict=True) if rank == width]
        raise ValueError(
            f"The policy plays some of {lacking!r:.200}, which are no labels of the model."
        )
    offered = np.zeros(weights.shape[1:], bool)
    offered[places], offered[-1] = True, True
    weights[:, -1] = 1 / width
    legal = ActionSets.of(offered[rows, :-1])
    mixed = Strategy.mixed(weights[:, rows[legal.owners()], legal.actions], legal)
    choices = mixed.choices[mixed.starts.searchsorted(np.arange(len(runs)), "right") - 1]

    # In a state that is new to it, an agent's policy falls back, and an exact solution has no action.
    is_new, falls_back = rows == UNSEEN, table.binding is not None
    states: dict[Key, int] = {s: s for s in range(size) if not (falls_back and is_new[s])}
    fallback = None
    # The order of the actions is kept, and so are its ties.
    if isinstance(table.fallback, np.ndarray):
        fallback = np.full(width + 1, -float(len(ranks)))
        fallback[ranks[np.argsort(-table.fallback, kind="stable")]] = -np.arange(len(ranks))
    return replace(
        table,
        strategy=Strategy(table.strategy.starts, choices[:-1], mixed.mixtures),
        legal=legal,
        num_actions=width,
        stationary=choices[-1],
        binding=Binding(
            Codec(spaces.Discrete(size)), states, Codec(spaces.Discrete(width), "action")
        ),
        blank=None if falls_back else is_new[None],
        labels=labels,
        fallback=None if fallback is None else fallback[:-1],
    )


def table_on_log(table: PolicyTable, states: Codec, actions: Codec) -> PolicyTable:
    """Bind a policy that has a model's labels to the states and actions of a log."""
    logged: Any = states.space, actions.space
    spellings, played = logged[0].spellings.values(), logged[1].values
    if table.labels is None or not table.labels.are_used_in(spellings, played):
        return table
    binding, labels = table.spaces, table.labels
    if labels.states:
        named = _rows_by_label(table)
        find, rows = LabelIndex([*named]).get, [*named.values()]
        found = {states.key(each): rows[i] for each in spellings if (i := find(each)) is not None}
        binding = binding._replace(observations=states, states=found)
    if labels.actions:
        spelled = dict(zip(map(LabelIndex(labels.actions).get, played), played, strict=True))
        own = Labels(spelled.get(rank, label) for rank, label in enumerate(labels.actions))
        binding = binding._replace(actions=Codec(own, "action"))
    return replace(table, binding=binding)
