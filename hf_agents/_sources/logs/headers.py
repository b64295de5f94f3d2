"""Finds which column plays which role, and refuses names that can be read in two ways."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hf_agents._sources.logs.queried_tables import arrow_table, file_table
from hf_agents._sources.logs.tables import MemoryTable, Table, minari_table
from hf_envs._labels import plain_name

# For each role, its usual names and then rarer ones, as `plain_name` spells them.
_NAMES = {
    "episode": (
        "episode ep episodeid trajectory",
        "episodeindex episodenumber epid trajectoryid traj",
    ),
    "state": ("state s obs observation", "currentstate"),
    "action": ("action a act", ""),
    "reward": ("reward r", "rew"),
    "cost": ("cost", ""),
    "next_state": (
        "nextstate sp nextobs nextobservation",
        "s2 s' ns nexts snext sprime obsnext statenext newstate newobs",
    ),
    "terminated": ("terminated terminal", "termination isterminal term"),
    "truncated": ("truncated timeout", "truncation trunc timelimittruncated"),
    "done": ("done", "d isdone"),
    "step": ("step timestep", "t ts stepid stepindex stepnumber"),
    "time": ("time timestamp date datetime", ""),
    "probability": ("probability prob p", ""),
}
LOG_ROLES = tuple(role for role in _NAMES if role != "probability")
_MULTI_COLUMN_ROLES = "state", "next_state", "action", "time"
_STATE_PART = re.compile(r"\s*(state|obs(ervation)?)([\W_]|\d)", re.IGNORECASE)
_STATE_WORDS = {"state", "states", "obs", "observation", "observations", "s"}
# Words that place a state before the action, and after it.
_BEFORE = {"before", "prev", "previous", "preceding", "old", "pre", "from", "last", "prior", "lag"}
_BEFORE |= {"start", "initial", "source", "src", "origin", "baseline", "current", "cur", "curr"}
_BEFORE |= {"in", "t", "t0", "tm1", "lag1", "lagged"}
_BEFORE |= {"admission", "entry", "intake", "begin", "was"}
_AFTER = {"after", "new", "post", "to", "prime", "end", "out", "final", "t1", "tp1"}
_AFTER |= {"outcome", "result", "later", "lead", "lead1", "discharge", "exit", "followup"}
_VAGUE = {"d", "term"}  # These name a flag only where the reward's name is as short.

Roles = dict[str, list[Any]]  # The columns of each role.


def names_a(columns: Iterable[Any], role: str) -> bool:
    """Return whether one of the columns has a usual name for the role."""
    return not set(" ".join(_NAMES[role]).split()).isdisjoint(map(plain_name, columns))


def open_table(source: Any, action: Any = None) -> Table:
    """Open any source. A text file's header is the row that names the column of the `action`."""
    if isinstance(source, str | os.PathLike):
        named = np.ravel(action or _NAMES["action"][0].split())
        names = {plain_name(name) + ending for name in named for ending in ("", "s")}
        return file_table(source, lambda cell: plain_name(cell) in names)
    if hasattr(source, "iterate_episodes"):
        return minari_table(source)
    if hasattr(type(source), "fetchnumpy"):
        return MemoryTable(source.fetchnumpy())
    if hasattr(type(source), "column_names"):
        return arrow_table(source)
    if isinstance(source, Mapping) or hasattr(source, "columns"):
        return MemoryTable(source)
    raise TypeError(
        "A log is the path of a CSV, TSV, JSON Lines or Parquet file, a DataFrame, an Arrow table, a "
        f"dict of columns or a Minari dataset, not a {type(source).__name__}."
    )


def cost_column(table: Table, roles: Roles, named: Mapping[str, Any]) -> Any:
    """Return the column of costs. Only a cost limit needs it, so it is found apart from the rest."""
    free = [name for name in ignored(table, roles) if plain_name(name) in ("cost", "costs")]
    if len(found := _named_columns(table, "cost", named["cost"]) if "cost" in named else free) != 1:
        raise ValueError(
            f"A cost_limit needs one column of costs, and {table.name} has {found or 'none'}. Name it "
            f"cost, or say which it is: {cure({'cost': 'NAME'})}."
        )
    return found[0]


def find_roles(table: Table, roles: Sequence[str], named: Mapping[str, Any]) -> Roles:
    """Return the columns of each role that has any. `named` has the user's choices, or None for none."""
    found = {role: _named_columns(table, role, names) for role, names in named.items()}
    free = [name for name in table.columns if not any(name in names for names in found.values())]
    found |= {
        role: _columns_with_usual_name(table, role, free) for role in roles if role not in found
    }
    after: list[Any] = []
    if not found["state"] and "state" not in named:
        found["state"], after = _state_parts(free)
    if found.get("next_state") == [] and "next_state" not in named:
        found["next_state"] = after or _next_state_parts(table, found["state"], free)
    for role in ("state", "action", "reward"):
        if role in roles and not found[role]:
            raise ValueError(
                f"No column of {table.name} holds the {role}. Its columns are {table.columns!r:.400}. "
                f"Name it {role}, or say which it is: {cure({role: 'NAME'})}."
            )
    chosen = {role: found[role] for role in roles if found[role]}
    if "reward" in roles:
        _settle_vague_flags(table, chosen, named)
        if "state" not in named:
            _require_one_state(table, chosen)
    return chosen


def _settle_vague_flags(table: Table, roles: Roles, named: Mapping[str, Any]) -> None:
    """Drop a flag with a vague name if there is another, and refuse it among longer names."""
    for role, other in ("done", "terminated"), ("terminated", "done"):
        if role in named or role not in roles or plain_name(name := roles[role][0]) not in _VAGUE:
            continue
        if other in roles or other in named:
            del roles[role]
        elif plain_name(roles["reward"][0]) not in ("r", "rew", "rews"):
            raise ValueError(
                f"In {table.name}, {name!r} may mark the ends of episodes. If it does, pass "
                f"{cure({role: name})}; if not, {cure({role: None})}."
            )


def _require_one_state(table: Table, roles: Roles) -> None:
    """Refuse a state that may be, or may hold, the outcome of the step."""
    state, has_next_state = roles["state"], "next_state" in roles
    earlier = [name for name in ignored(table, roles) if _is_earlier_state(name)]
    if earlier and not has_next_state:
        first, second = (names if len(names) > 1 else names[0] for names in (earlier, state))
        raise ValueError(
            f"In {table.name}, the action may have been taken in {first!r} or in {second!r}. For the "
            f"first, pass {cure({'state': first, 'next_state': second})}; for the second, "
            f"{cure({'state': second})}."
        )
    words = [set(_words(name)) for name in state]
    two_kinds = len({plain_name(name).startswith("obs") for name in state}) > 1
    timed = any(each & (_BEFORE | _AFTER) for each in words)
    counted = len(state) == 2 and all(plain_name(name)[-1].isdigit() for name in state)
    later_alone = len(state) == 1 and words[0] & _AFTER
    may_hold_outcome = later_alone or (len(state) > 1 and (timed or counted))
    if two_kinds or (may_hold_outcome and not has_next_state):
        raise ValueError(
            f"In {table.name}, some of {state} may not be part of the state in which the action was "
            f"taken. If all are, pass {cure({'state': state})}. Otherwise name those that are, and "
            f"any that came after it: {cure({'state': ['NAME'], 'next_state': ['NAME']})}."
        )


def ignored(table: Table, roles: Roles) -> list[Any]:
    """Return the columns that have no role."""
    used = [name for names in roles.values() for name in names]
    return [name for name in table.columns if name not in used and name != ""]


def cure(columns: dict[str, Any]) -> str:
    """Spell a value of `columns` for a message, as an argument and as a command-line option."""
    flag = json.dumps(columns, ensure_ascii=False, default=str)
    return f"columns={columns} (--columns {shlex.quote(flag)})"


def _named_columns(table: Table, role: str, names: Any) -> list[Any]:
    if names is None:
        return []
    names = list(names) if isinstance(names, list | tuple) else [names]
    if len(names) > 1 and role not in _MULTI_COLUMN_ROLES:
        raise ValueError(f"The {role} must be one column, not {names}.")
    found = []
    for name in names:
        like = [column for column in table.columns if plain_name(column) == plain_name(name)]
        if name not in table.columns and len(like) != 1:
            raise ValueError(
                f"columns gives {name!r} for the {role}, but the columns of {table.name} are "
                f"{table.columns!r:.400}. Use one of those."
            )
        found.append(name if name in table.columns else like[0])
    return found


def _columns_with_usual_name(table: Table, role: str, free: list[Any]) -> list[Any]:
    documented, others = (set(names.split()) for names in _NAMES[role])
    if role == "time":  # A date and a time of day may have a column each.
        return [name for name in free if plain_name(name) in documented]

    def rank(name: Any) -> tuple[bool, bool, bool]:
        return name in table.index, len(plain_name(name)) == 1, plain_name(name) not in documented

    usual = documented | others
    plurals = {name + "s" for name in usual if len(name) > 2}  # `eps` is no episode.
    found = [name for name in free if plain_name(name) in usual | plurals]
    found = [name for name in found if rank(name) == min(map(rank, found))]
    if len(found) > 1:
        raise ValueError(
            f"More than one column of {table.name} may be the {role}, among {found}. Rename one, "
            f"or say which is: {cure({role: found[0]})}."
        )
    return found


def _words(name: Any) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower()
    return re.findall(r"[a-z]+\d*|\d+", spaced.replace("t+1", "tp1").replace("t-1", "tm1"))


def _is_earlier_state(name: Any) -> bool:
    words = set(_words(name))
    joined = any(
        plain_name(name) in (state + before, before + state)
        for state in _STATE_WORDS - {"s"}
        for before in (*_BEFORE, "0")
    )
    return joined or plain_name(name) == "s0" or bool(words & _BEFORE and words & _STATE_WORDS)


def _state_parts(free: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the parts of the state, such as `state_x`, and of the next, such as `state_x_after`."""
    parts = [
        name for name in free if _STATE_PART.match(str(name)) and "next" not in plain_name(name)
    ]
    after = [name for name in parts if _AFTER.intersection(_words(name))]
    before = [name for name in parts if name not in after]

    def stem(name: Any) -> list[str]:
        return [word for word in _words(name) if word not in _BEFORE | _AFTER]

    if after and sorted(map(stem, before)) == sorted(map(stem, after)):
        return before, sorted(after, key=lambda name: [*map(stem, before)].index(stem(name)))
    return parts, []


def _next_state_parts(table: Table, states: list[Any], free: list[Any]) -> list[Any]:
    """Return the column `next_x` or `x_next` for each column x of the state."""
    found = [
        name
        for state in states
        for name in free
        if "next" in plain_name(name)
        and plain_name(name).replace("next", "", 1) == plain_name(state)
    ]
    if found and len(found) != len(states):
        raise ValueError(
            f"In {table.name} the state is {states}, and the next state seems to be {found}. Give a "
            f"column for each part: {cure({'next_state': ['NAME', '...']})}."
        )
    return found
