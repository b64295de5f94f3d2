"""Reads a policy that is given as a table of states and actions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_agents._display.text import inert
from hf_agents._sources.logs.cells import labels_in, numbers_in
from hf_agents._sources.logs.headers import find_roles, names_a, plain, table_with_header
from hf_agents._sources.logs.tables import refuse

Chances = dict[Any, float]  # Of each action's label.
Choices = dict[Any, Chances]  # In each state's label.


def is_policy_table(source: Mapping[Any, Any]) -> bool:
    """Whether a dict holds columns, and not an action for each state, as {"A": "x"} does."""
    spelled_out = {"action", "actions"} & set(map(plain, source))
    return (bool(spelled_out) or (names_a(source, "action") and names_a(source, "state"))) and all(
        hasattr(column, "__len__") and not isinstance(column, str | Mapping)
        for column in source.values()
    )


def read_policy_table(source: Any, names: list[str]) -> Choices:
    """From the columns state, action and perhaps probability.

    The state's columns may also have the `names` that they have in a log.
    """
    table = table_with_header(source, {})
    as_in_log = names and set(map(plain, names)) <= set(map(plain, table.columns))
    roles = find_roles(
        table, ("state", "action", "probability"), {"state": names} if as_in_log else {}
    )
    cells, width = (
        table.read(roles["state"] + roles["action"], roles.get("probability", [])),
        len(roles["state"]),
    )
    cells = cells._replace(distinct=[tuple(map(_unguarded, row)) for row in cells.distinct])
    states, actions = labels_in(cells, slice(width)), labels_in(cells, slice(width, None))
    used = np.array([action is not None for action in actions], bool)[cells.codes]
    chances = np.ones(len(used))
    if cells.numbers:
        chances = numbers_in(table, roles["probability"][0], cells.numbers[0], used)
    choices: Choices = {}
    for row in np.flatnonzero(used):
        if (state := states[cells.codes[row]]) is None:
            refuse(table, row, "the state is missing, or a part of it. Fill it in.")
        choices.setdefault(state, {})[actions[cells.codes[row]]] = float(chances[row])
    return choices


def _unguarded(cell: Any) -> Any:
    """Without the apostrophe that keeps a spreadsheet from taking a label for something else."""
    guarded = isinstance(cell, str) and inert(cell[1:]) == cell
    return cell[1:] if guarded else cell
