"""Which column plays which role."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.tables import Table, open_table

# The usual names, as `plain` spells them. Any may end in an s.
_NAMES = {
    "episode": "episode episodeid episodeindex episodenumber ep epid trajectory trajectoryid traj",
    "state": "state s obs observation currentstate",
    "action": "action a act",
    "reward": "reward r rew",
    "next_state": "nextstate sp s2 s' ns nexts snext sprime nextobs nextobservation obsnext "
    "statenext newstate newobs",
    "terminated": "terminated terminal termination isterminal term",
    "truncated": "truncated truncation timeout trunc timelimittruncated",
    "done": "done d isdone",
    "step": "step t timestep",
    "probability": "probability prob p",
}
_SEVERAL = "state", "next_state", "action"
LOG_ROLES = tuple(role for role in _NAMES if role != "probability")

Roles = dict[str, list[Any]]


def plain(name: Any) -> str:
    return re.sub(r"[^\w']|_", "", str(name).casefold())


def names_a(columns: Iterable[Any], role: str) -> bool:
    """Whether one of them has a usual name for the role."""
    return not set(_NAMES[role].split()).isdisjoint(map(plain, columns))


def table_with_header(source: Any, given: Mapping[str, Any]) -> Table:
    """Every header names the action."""
    named = np.ravel(given.get("action") or _NAMES["action"].split())
    names = {plain(name) + ending for name in named for ending in ("", "s")}
    return open_table(source, lambda cell: plain(cell) in names)


def find_roles(table: Table, roles: Sequence[str], given: Mapping[str, Any]) -> Roles:
    """The columns of each role that has any. In `given`, None says that a role has none."""
    found = {role: _named(table, role, names) for role, names in given.items()}
    free = [name for name in table.columns if not any(name in names for names in found.values())]
    for role in roles:
        if role not in found:
            found[role] = _usual(table, role, free)
    if found["state"] and found.get("next_state") == [] and "next_state" not in given:
        found["next_state"] = _successors(table, found["state"], free)
    for role in ("state", "action", "reward"):
        if role in roles and not found[role]:
            raise ValueError(
                f"No column of {table.name} holds the {role}. Its columns are {table.columns!r:.400}. "
                f"Name it {role}, or say which it is: {cure({role: 'NAME'})}."
            )
    return {role: names for role, names in found.items() if names}


def cure(columns: dict[str, Any]) -> str:
    """As an argument and as a flag."""
    flag = str(columns).replace("'", '"').replace("True", "true").replace("False", "false")
    return f"columns={columns} (--columns '{flag}')"


def _named(table: Table, role: str, names: Any) -> list[Any]:
    names = [] if names is None else list(names) if isinstance(names, list | tuple) else [names]
    if len(names) > 1 and role not in _SEVERAL:
        raise ValueError(f"The {role} must be one column, not {names}.")
    found = []
    for name in names:
        like = [column for column in table.columns if plain(column) == plain(name)]
        if name not in table.columns and len(like) != 1:
            raise ValueError(
                f"columns gives {name!r} for the {role}, but the columns of {table.name} are "
                f"{table.columns!r:.400}. Use one of those."
            )
        found.append(name if name in table.columns else like[0])
    return found


def _usual(table: Table, role: str, free: list[Any]) -> list[Any]:
    usual = _NAMES[role].split()
    found = [name for name in free if {plain(name), plain(name).removesuffix("s")} & {*usual}]
    found = [name for name in found if len(plain(name)) > 1] or found  # `d` may mean anything.
    if len(found) > 1:
        raise ValueError(
            f"More than one column of {table.name} may be the {role}, among {found}. Rename one, "
            f"or say which is: {cure({role: found[0]})}."
        )
    if found or role != "state":
        return found
    parts = [
        name
        for name in free
        if re.match(r"(state|obs(ervation)?)([\W_]|\d)", str(name).lower().strip())
    ]
    return [name for name in parts if "next" not in plain(name)]


def _successors(table: Table, states: list[Any], free: list[Any]) -> list[Any]:
    """`next_x` or `x_next`, for each column x of the state."""
    found = [
        name
        for state in states
        for name in free
        if plain(name) in ("next" + plain(state), plain(state) + "next")
    ]
    if found and len(found) != len(states):
        raise ValueError(
            f"In {table.name} the state is {states}, and the next state seems to be {found}. Give a "
            f"column for each part: {cure({'next_state': ['NAME', '...']})}."
        )
    return found
