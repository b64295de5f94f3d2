"""Reads a policy that is given as a table of states and actions."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hf_agents._core.display.text import inert
from hf_agents._core.policy_table import sampled
from hf_agents._core.relabelling import element_of
from hf_agents._logs.cells import labels_in, numbers_in
from hf_agents._logs.headers import find_roles, plain, table_with_header
from hf_agents._logs.tables import refuse
from hf_envs._labels import as_label
from hf_envs._spaces import Codec

Chances = dict[Any, float]  # Of each action's label.
Choices = dict[Any, Chances]  # In each state's label.

_ROUNDED = 0.02  # Chances that sum to this near 1 were rounded, as in 0.33, 0.33, 0.33.


def read_choices(source: Any, names: list[str]) -> Choices:
    """From a dict by state, or from the columns state, action and perhaps probability.

    The state's columns may also have the `names` that they have in a log.
    """
    if isinstance(source, Mapping) and not {"action", "actions", "a"} & set(map(plain, source)):
        choices = {
            as_label(state): {as_label(action): float(p) for action, p in chosen.items()}
            if isinstance(chosen, Mapping)
            else {as_label(chosen): 1.0}
            for state, chosen in source.items()
        }
    else:
        choices = _from_table(source, names)
    for state, chances in choices.items():
        total = sum(chances.values())
        if not math.isclose(total, 1, abs_tol=_ROUNDED) or min(chances.values()) < 0:
            raise ValueError(
                f"In the state {state!r}, the policy's chances are {chances}. Give each state one "
                "action, or give its actions a column probability that sums to 1."
            )
        choices[state] = {action: p / total for action, p in chances.items() if p}
    return choices


def playable(source: Any, actions: Codec, rng: np.random.Generator) -> Callable[[Any], Any]:
    """Such a table as a function of an environment's observations."""
    choices = {
        state: np.bincount(
            [actions.rank(element_of(actions, a)) for a in chances],
            [*chances.values()],
            actions.size,
        )
        for state, chances in read_choices(source, []).items()
    }

    def policy(observation: Any) -> Any:
        if (chances := choices.get(as_label(observation))) is None:
            raise ValueError(f"The policy has no action in the state {observation!r}. Give it one.")
        return (
            chances
            if actions.is_scalar and actions.size > 1
            else actions.unrank(sampled(chances, rng.random()))
        )

    return policy


def _from_table(source: Any, names: list[str]) -> Choices:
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
