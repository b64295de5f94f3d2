"""Reads a policy that is named as a table of states and actions."""

import ast
import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hf_agents._display.table import Table, quoted_if_padded
from hf_agents._display.text import spreadsheet_safe
from hf_agents._sources.logs.cells import numbers_in, spellings_in
from hf_agents._sources.logs.headers import find_roles, names_a, open_table
from hf_agents._sources.logs.tables import Column
from hf_envs._labels import as_label, as_spelling, parse_cell, plain_name

Chances = dict[Any, float]  # Of each action, by its spelling.


class Choices(NamedTuple):
    """The chances in each state, and the columns that held the states and the actions."""

    chances: dict[Any, Chances]
    state_names: list[str]
    action_names: list[str]


def is_policy_table(source: Mapping[Any, Any]) -> bool:
    """Return whether a dict holds columns, and not an action for each state, as {"A": "x"} does."""
    spelled_out = {"action", "actions"} & set(map(plain_name, source))
    return isinstance(source, Table) or (
        (bool(spelled_out) or (names_a(source, "action") and names_a(source, "state")))
        and all(
            hasattr(column, "__len__") and not isinstance(column, str | Mapping)
            for column in source.values()
        )
    )


def read_policy_table(source: Any, names: list[str], player: Any = None) -> Choices:
    """Read the columns state, action and perhaps probability, or a table that we have exported.

    The state's columns may also have the `names` that they have in a log. An exported table has a
    column `p_` for each action of a random policy. In a game its columns end in the `player`'s name,
    or a column `player` says whose each row is.
    """
    if isinstance(source, Table):
        source = {
            name: list(map(quoted_if_padded, cells)) if isinstance(cells, list) else cells
            for name, cells in source.items()
        }
    table = open_table(source, ["action", "a", "act", f"action_{player}"])
    table.gap_words = frozenset()  # `to_csv` writes a label such as NA without quotes.
    as_in_log = names and set(map(plain_name, names)) <= set(map(plain_name, table.columns))
    leading = str(
        table.columns[0]
    )  # In one of ours, a log's name may be that of a column of figures.
    is_ours = leading.partition("_")[0] == "observation" and leading not in names
    named: dict[str, Any] = {"state": names} if as_in_log and not is_ours else {}
    suffix = f"_{player}" if f"action_{player}" in table.columns else ""
    if suffix:
        named |= {"action": f"action{suffix}", "probability": None}
    roles = find_roles(table, ("state", "action", "probability"), named)
    is_exported = bool(suffix) or roles.get("probability") == ["probability"]
    by_action = [
        name for name in table.columns if is_exported and str(name).startswith(f"p{suffix}_")
    ]
    movers = ["player"] if player is not None and "player" in table.columns else []
    numeric = by_action or roles.get("probability", [])
    cells = table.read(movers + roles["state"] + roles["action"], numeric)
    columns = [
        Column(list(map(_without_apostrophe, values)), codes) for values, codes in cells.labels
    ]
    first, last = len(movers), len(movers) + len(roles["state"])
    states = spellings_in(table, columns[first:last], roles["state"], is_gap=_is_empty)
    actions = spellings_in(table, columns[last:], roles["action"], is_gap=_is_empty)
    # In a game, the player who is not to move has the action None.
    used = ~actions.where(_is_empty)[cells.codes] | bool(suffix)
    if movers:
        used &= columns[0].where(lambda mover: str(mover) == str(player))[cells.codes]
    numbers = [numbers_in(table, *each, used) for each in zip(numeric, cells.numbers, strict=True)]
    column_actions = [_parsed(parse_cell(name.removeprefix(f"p{suffix}_"))) for name in by_action]
    choices: dict[Any, Chances] = {}
    for row in np.flatnonzero(used):
        if (state := states.at(cells.codes[row])) is None:
            table.refuse(row, "the state is missing, or a part of it. Fill it in.")
        own = choices.setdefault(_parsed(state), {})
        action = _parsed(actions.at(cells.codes[row]))
        chances = {action: numbers[0][row] if numbers and not by_action else 1.0}
        if by_action and not any(column[row] == 1 for column in numbers):
            chances = {
                a: p[row] for a, p in zip(column_actions, numbers, strict=True) if p[row]
            } or chances
        if any(own.setdefault(each, chance) != chance for each, chance in chances.items()):
            table.refuse(
                row,
                f"{action!r} has a second probability in the state {state!r}. Give each one row. For "
                "a policy that depends on the step, pass an array; in a game, a table for each player.",
            )
    return Choices(choices, *([*map(str, roles[role])] for role in ("state", "action")))


def _is_empty(spelling: Any) -> bool:
    """In a model's label, unlike in a log, None may be a part."""
    return as_label(spelling) is None


def _without_apostrophe(cell: Any) -> Any:
    """Remove the apostrophe that keeps a spreadsheet from taking a label for a formula."""
    guarded = isinstance(cell, str) and spreadsheet_safe(cell[1:]) == cell
    return cell[1:] if guarded else cell


def _parsed(spelling: Any) -> Any:
    """Return the dict or the padded text that a cell spells, or else the cell as it is."""
    if isinstance(spelling, str) and spelling.startswith(("{", '"')):
        with contextlib.suppress(ValueError, SyntaxError):
            if isinstance(literal := ast.literal_eval(spelling), dict):
                return as_spelling(literal)
            if quoted_if_padded(literal) == spelling:
                return literal
    return spelling
