"""Reads a policy that is given as a table of states and actions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hf_agents._display.text import inert
from hf_agents._sources.logs.cells import numbers_in, spellings_in
from hf_agents._sources.logs.headers import find_roles, names_a, open_table
from hf_agents._sources.logs.tables import Column
from hf_envs._dict_columns import plain
from hf_envs._labels import is_missing

Chances = dict[Any, float]  # Of each action, by its spelling.


class Choices(NamedTuple):
    """The chances in each state, and the columns that held the states and the actions."""

    chances: dict[Any, Chances]
    state_names: list[str]
    action_names: list[str]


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
    table = open_table(source)
    table.gap_words = frozenset()  # `to_csv` writes a label such as NA without quotes.
    as_in_log = names and set(map(plain, names)) <= set(map(plain, table.columns))
    given = {"state": names} if as_in_log else {}
    roles = find_roles(table, ("state", "action", "probability"), given)
    cells = table.read(roles["state"] + roles["action"], roles.get("probability", []))
    columns = [Column(list(map(_unguarded, values)), codes) for values, codes in cells.labels]
    width = len(roles["state"])
    states = spellings_in(table, columns[:width], roles["state"])
    actions = spellings_in(table, columns[width:], roles["action"])
    used = ~actions.where(is_missing)[cells.codes]
    chances = np.ones(len(used))
    if cells.numbers:
        chances = numbers_in(table, roles["probability"][0], cells.numbers[0], used)
    choices: dict[Any, Chances] = {}
    for row in np.flatnonzero(used):
        if (state := states.at(cells.codes[row])) is None:
            table.refuse(row, "the state is missing, or a part of it. Fill it in.")
        own, action = choices.setdefault(state, {}), actions.at(cells.codes[row])
        if own.setdefault(action, chances[row]) != chances[row]:
            table.refuse(
                row,
                f"{action!r} has a second probability in the state {state!r}. Give each one row. For "
                "a policy that depends on the step, pass an array; in a game, a table for each player.",
            )
    return Choices(choices, *([*map(str, roles[role])] for role in ("state", "action")))


def _unguarded(cell: Any) -> Any:
    """Without the apostrophe that keeps a spreadsheet from taking a label for something else."""
    guarded = isinstance(cell, str) and inert(cell[1:]) == cell
    return cell[1:] if guarded else cell
