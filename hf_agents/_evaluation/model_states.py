"""Shows an exact solution in its model's own labels."""

import contextlib
from functools import cached_property
from typing import Any

import numpy as np

from hf_agents._display.table import Table, probability_columns, table_by
from hf_agents._policies.policy import Policy, chooser_of, policy_table
from hf_agents._policies.policy_table import sampled
from hf_envs._labels import hashable
from hf_envs._models import PLAYERS, TabularModel


class ModelStates:
    """The states of a model. Its methods take a policy for each player."""

    def __init__(self, model: TabularModel) -> None:
        self._labels, self._terminal = model.states, model.terminal

    def action(self, policies: list[Policy], state: Any, step: int) -> Any:
        number, actions = self._number_of(state), []
        for table in map(policy_table, policies):
            rank = sampled(table.probabilities(number, step), np.random.default_rng().random())
            actions.append(table.labels.actions[rank] if table.labels else rank)
        if number in self._terminal:
            return None
        return tuple(actions) if actions[1:] else actions[0]

    def table(self, policies: list[Policy], step: int, **columns: np.ndarray) -> Table:
        """A row for each state that is not terminal. The `columns` have a number for every state."""
        states = np.setdiff1d(np.arange(len(self._labels)), self._terminal)
        table = table_by("state", [self._labels[state] for state in states.tolist()])
        suffixes = [f"_{player}" for player in PLAYERS] if policies[1:] else [""]
        for whose, policy in zip(suffixes, policies, strict=True):
            chooser = chooser_of(policy_table(policy), states, step)
            ranks, chances = chooser.likeliest()
            table[f"action{whose}"] = chooser.labels(ranks)
            if (chances < 1).any():
                table[f"probability{whose}"] = chances
                table |= probability_columns(f"p{whose}", chooser)
        table |= {name: column[states] for name, column in columns.items()}
        return table

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: number for number, label in enumerate(self._labels)}

    def _number_of(self, label: Any) -> int:
        with contextlib.suppress(KeyError, TypeError):
            return self._numbers[label]
        with contextlib.suppress(KeyError, TypeError):  # A list or an array stands for a tuple.
            return self._numbers[hashable(label)]
        raise ValueError(
            f"The model has no state {label!r:.200}. Its states are those that can be reached, such as "
            f"{self._labels[0]!r:.200}; see model.states."
        )
