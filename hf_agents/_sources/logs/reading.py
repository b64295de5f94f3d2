"""From a table's cells to rows, which are then put into episodes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.cells import flags_in, in_order, is_missing, numbers_in, spellings_in
from hf_agents._sources.logs.ends import check_ends
from hf_agents._sources.logs.fingerprints import digests
from hf_agents._sources.logs.headers import (
    LOG_ROLES,
    Roles,
    cost_column,
    cure,
    find_roles,
    ignored,
    inferred,
    open_table,
)
from hf_agents._sources.logs.marks import Marks, clocks_in
from hf_agents._sources.logs.order import arrange
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import Cells, Column, Table
from hf_envs._dict_columns import plain
from hf_envs._label_spaces import AnyLabel, Labels
from hf_envs._labels import as_label, depth_of, width_of

_LABELLED = "state", "action", "next_state", "terminated", "truncated", "done"


def read_rows(source: Any, columns: Mapping[str, Any] | None) -> Rows:
    given = _given_roles(columns)
    table = open_table(source, given.get("action"))
    # In place of a column, a flag says whether the last row of every episode terminated.
    last_ends = given.pop("terminated") if isinstance(given.get("terminated"), bool) else None
    roles = find_roles(table, [role for role in LOG_ROLES if role != "cost"], given)
    guesses = inferred(table, roles, given)
    if "terminated" in roles and "done" in guesses and len(plain(guesses["done"])) == 1:
        del roles["done"]  # `d` may mean anything.
    try:
        rows, places = _rows(
            table, roles, "episode" in guesses, Marks(table, roles, given, last_ends)
        )
    finally:  # A wrong guess may be the cause of an error.
        doubts = list(dict.fromkeys(table.doubts))
        if guesses := inferred(table, roles, given):
            table.doubts.insert(
                0,
                f"It is a guess that {_in_words(roles, guesses)}. To confirm that, pass "
                f"{cure(guesses)}, or else name other columns there.",
            )
        table.warn()
    try:
        name = cost_column(table, roles, given)
        rows.costs, roles["cost"] = _costs(table, name, roles["action"], places), [name]
    except ValueError as error:  # It matters only under a cost limit.
        rows.why_no_costs = str(error)
    lines = [f"Columns: {_in_words(roles, roles)}."]
    if unused := ignored(table, roles):
        lines.append(f"Ignored: {', '.join(map(repr, unused)):.400}.")
    return replace(rows, reading="\n".join(lines + doubts))


def _in_words(roles: Roles, wanted: Iterable[str]) -> str:
    return ", ".join(f"{role} is {' + '.join(map(repr, roles[role]))}" for role in wanted)


def _rows(table: Table, roles: Roles, episodes_guessed: bool, marks: Marks) -> tuple[Rows, Any]:
    """The rows in order, and the place of each in the table, or None if that is their order."""
    labelled = [name for role in _LABELLED for name in roles.get(role, [])]
    numeric, timed = (
        roles["reward"] + roles.get("episode", []),
        roles.get("step", []) + roles.get("time", []),
    )
    cells = table.read(labelled, numeric, timed)
    columns = dict(zip(labelled, cells.labels, strict=True))
    numbers = dict(zip(numeric + timed, cells.numbers, strict=True))

    def spelled(role: str, used: np.ndarray | None = None) -> Column:
        return spellings_in(table, [columns[name] for name in roles[role]], roles[role], used)

    states, actions, rewards = spelled("state"), spelled("action"), numbers[roles["reward"][0]]
    whole = ~(states.where(is_missing) | actions.where(is_missing))
    used = whole[cells.codes]
    if not whole.all():
        _require_blank(table, cells, rewards, states, used)
    if not used.any():
        raise ValueError(f"There are no rows in {table.name}. A log has a row for each step.")
    flags = {
        role: flags_in(table, columns[name], cells.codes, name, whole)
        for role in _LABELLED[3:]
        for name in roles.get(role, [])
    }
    cut = flags.get("truncated", np.zeros(len(whole), bool))
    ended = flags.get("terminated", flags.get("done", cut) & ~cut)
    cut = cut | (flags.get("done", cut) & ~ended)

    nexts = Column([None], np.zeros(len(whole), np.int64))
    nexts = spelled("next_state", ~ended) if "next_state" in roles else nexts
    state_labels, (sources, successors) = in_order(table, [states, nexts], "state")
    action_labels, (played,) = in_order(table, [actions], "action")
    places = None if whole.all() else np.flatnonzero(used)

    def in_use(column: np.ndarray) -> np.ndarray:
        return column if places is None else column[places]

    rows = Rows(
        _space(table, roles["state"], state_labels, columns[roles["state"][0]]),
        state_labels,
        Labels(action_labels, map(str, roles["action"])),
        sources,
        played,
        np.where(ended, END, successors),
        in_use(cells.codes),
        in_use(numbers_in(table, roles["reward"][0], rewards, used)),
        tells_successors="next_state" in roles,
    )
    marks.stops, marks.cut, marks.places = ended | cut, cut, places
    if episodes_guessed and (in_use(numbers[roles["episode"][0]]) % 1 > 0).any():
        del roles["episode"]  # Such as `eps`, a rate of exploration.
    for name in roles.get("episode", []):
        episodes, marks.names = _episodes(table, name, numbers[name], used)
        marks.episodes = in_use(episodes)
    marks.clocks = clocks_in(table, roles, numbers, used)
    rows, marks = arrange(rows, marks)
    check_ends(rows, marks)
    return rows, marks.places


def _costs(table: Table, name: Any, actions: list[Any], places: np.ndarray | None) -> np.ndarray:
    (quick,) = table.read(actions, [name]).numbers
    places = np.arange(len(quick)) if places is None else places
    return numbers_in(table, name, quick, np.bincount(places, minlength=len(quick)) > 0)[places]


def _given_roles(columns: Any) -> dict[str, Any]:
    if columns is not None and not isinstance(columns, Mapping):
        raise TypeError(
            f"columns must be a dict, as in {cure({'state': 'NAME'})}, not {columns!r}."
        )
    known = {plain(role): role for role in LOG_ROLES}
    for role in columns or ():
        if plain(role) not in known:
            raise ValueError(
                f"columns maps a role to the name of its column, and {role!r} is no role. The roles "
                f"are: {', '.join(LOG_ROLES)}."
            )
    return {known[plain(role)]: name for role, name in (columns or {}).items()}


def _require_blank(
    table: Table, cells: Cells, rewards: np.ndarray, states: Column, used: np.ndarray
) -> None:
    """A row that lacks its state or its action must lack everything."""
    filled = ~np.all([column.where(is_missing) for column in cells.labels], axis=0)

    def fault(row: int) -> str:
        if states.at(cells.codes[row]) is None:
            return "the state is missing, or a part of it. Fill it in."
        return (
            "the action is missing. Fill it in. If the row only shows where an episode ended, make "
            "that the next_state of the row before, and delete it."
        )

    table.refuse_first(~used & (filled[cells.codes] | ~np.isnan(rewards)), fault)


def _space(table: Table, names: list[Any], spellings: list[Any], first: Column) -> AnyLabel:
    widths = {width_of(as_label(spelling)): spelling for spelling in spellings}
    if len(widths) > 1:
        one, other, *_ = widths.values()
        raise ValueError(
            f"In {table.name}, the states {one!r} and {other!r} differ in their number of parts. "
            "Give every state and next state the same."
        )
    axes = max(depth_of(spellings[0]), depth_of(first.values[0]))
    return AnyLabel(next(iter(widths)), map(str, names), axes, spellings)


def _episodes(
    table: Table, name: Any, quick: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's episode, as a number that sorts them, and any digests of their names.

    Named episodes come in the order of the table.
    """
    numbers = quick if used.all() else np.where(used, quick, 0)
    if (
        max(-numbers.min(), numbers.max()) < 2**53
        and ((whole := numbers.astype(np.int64)) == numbers).all()
    ):
        return whole, None
    cells = table.read([name])
    spellings, (positions,) = in_order(
        table, [spellings_in(table, cells.labels, [name])], "episode"
    )
    labels, numbers = list(map(as_label, spellings)), positions[cells.codes]
    table.refuse_first(
        used & (numbers == UNKNOWN), lambda _: f"{name} is missing. Write it in every row."
    )
    if all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return np.array(labels)[np.maximum(numbers, 0)], None
    found, firsts = np.unique(numbers[used], return_index=True)
    ranks = np.zeros(len(labels), np.int64)
    ranks[found] = firsts.argsort().argsort()
    return ranks[np.maximum(numbers, 0)], digests(labels)[found[firsts.argsort()]].view(np.int64)
