"""From a table's cells to rows, which are then put into episodes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.cells import (
    flags_in,
    has_decimal_commas,
    in_order,
    numbers_in,
    spellings_in,
)
from hf_agents._sources.logs.ends import require_no_time_limit
from hf_agents._sources.logs.fingerprints import digests
from hf_agents._sources.logs.headers import (
    LOG_ROLES,
    Roles,
    cost_column,
    cure,
    find_roles,
    ignored,
    open_table,
)
from hf_agents._sources.logs.marks import Marks, clock_in, selected
from hf_agents._sources.logs.order import arrange
from hf_agents._sources.logs.resets import require_real_starts, without_resets
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import Cells, Column, Table
from hf_envs._dict_columns import plain
from hf_envs._inputs import as_flag
from hf_envs._label_spaces import AnyLabel, Labels
from hf_envs._labels import as_label, depth_of, is_missing, width_of

_BIAS = "Dropping such rows can bias the result."
_LABELLED = "state", "action", "next_state", "terminated", "truncated", "done"


def read_rows(source: Any, columns: Mapping[str, Any] | None) -> Rows:
    given = _given_roles(columns)
    table = open_table(source, given.get("action"))
    # In place of a column, a flag says whether the last row of every episode terminated.
    last_ends = given.pop("terminated") if isinstance(given.get("terminated"), bool) else None
    autoreset = as_flag(given.pop("autoreset"), "autoreset") if "autoreset" in given else None
    roles = find_roles(table, [role for role in LOG_ROLES if role != "cost"], given)

    rows, marks, finals = _as_written(table, roles, given, last_ends)
    if autoreset is not False:
        rows, marks = without_resets(rows, marks, finals, autoreset)
    rows, marks = arrange(rows, marks)
    if autoreset is None:
        require_real_starts(rows, marks)
    require_no_time_limit(rows, marks)
    try:
        name = cost_column(table, roles, given)
        rows.costs, roles["cost"] = _costs(table, name, roles["action"], marks.places), [name]
    except ValueError as error:  # It matters only under a cost limit.
        rows.why_no_costs = str(error)
    return replace(rows, reading=_in_words(table, roles, rows))


def _in_words(table: Table, roles: Roles, rows: Rows) -> str:
    named = (f"{role} is {' + '.join(map(repr, names))}" for role, names in roles.items())
    lines = [f"Columns: {', '.join(named)}."]
    if unused := ignored(table, roles):
        lines.append(f"Ignored: {', '.join(map(repr, unused)):.400}.")
    if ends := rows.terminal_states:
        more = f" and {len(ends) - 5:,} more" if len(ends) > 5 else ""
        lines.append(
            f"With no flag, episodes end on entering {', '.join(map(repr, ends[:5])):.300}{more}, "
            "which play never leaves."
        )
    return "\n".join(lines + table.notes)


def _as_written(
    table: Table, roles: Roles, given: Mapping[str, Any], last_ends: bool | None
) -> tuple[Rows, Marks, np.ndarray]:
    """Return the rows that are not blank, and each distinct transition's next state, ended or not."""
    labelled = [name for role in _LABELLED for name in roles.get(role, [])]
    numeric = roles["reward"] + roles.get("episode", [])
    timed = roles.get("step", []) + roles.get("time", [])
    cells = table.read(labelled, numeric, timed)
    columns = dict(zip(labelled, cells.labels, strict=True))
    numbers = dict(zip(numeric + timed, cells.numbers, strict=True))
    (reward,) = roles["reward"]
    table.decimal_commas = has_decimal_commas(table, cells.labels, reward, numbers[reward])

    def spelled(role: str, used: np.ndarray | None = None) -> Column:
        if role not in roles:
            return Column([None], np.zeros_like(cells.labels[0].codes))
        return spellings_in(table, [columns[name] for name in roles[role]], roles[role], used)

    states, actions = spelled("state"), spelled("action")
    whole = ~(states.where(is_missing) | actions.where(is_missing))
    used = whole[cells.codes]
    if not whole.all():
        _require_blank(table, cells, numbers[reward], states, used)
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

    nexts = spelled("next_state", ~ended)
    state_labels, (sources, successors) = in_order(table, [states, nexts], "state")
    action_labels, (played,) = in_order(table, [actions], "action")
    rows = Rows(
        _space(table, roles["state"], state_labels, columns[roles["state"][0]]),
        state_labels,
        Labels(action_labels, map(str, roles["action"])),
        sources,
        played,
        np.where(ended, END, successors),
        cells.codes,
        numbers_in(table, reward, numbers[reward], used),
        tells_successors="next_state" in roles,
    )
    episodes, names = None, None
    for name in roles.get("episode", []):
        episodes, names = _episodes(table, name, numbers[name], used)
    clock = clock_in(roles, numbers, used)
    marks = Marks(table, roles, given, last_ends, ended | cut, cut, episodes, names, clock)
    if not whole.all():
        rows, marks = selected(rows, marks, np.flatnonzero(used))
    finals = _positions_in(rows.space, spelled("next_state", ended))
    return rows, marks, np.where(ended, finals, successors)


def _positions_in(space: AnyLabel, column: Column) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(space.spellings)}
    labels = (None if value is None else space.label(value) for value in column.values)
    return np.array([numbers.get(label, UNKNOWN) for label in labels])[column.codes]


def _costs(table: Table, name: Any, actions: list[Any], places: np.ndarray | None) -> np.ndarray:
    (quick,) = table.read(actions, [name]).numbers
    places = np.arange(len(quick)) if places is None else places
    return numbers_in(table, name, quick, np.bincount(places, minlength=len(quick)) > 0)[places]


def _given_roles(columns: Any) -> dict[str, Any]:
    if columns is not None and not isinstance(columns, Mapping):
        raise TypeError(
            f"columns must be a dict, as in {cure({'state': 'NAME'})}, not {columns!r}."
        )
    known = {plain(role): role for role in (*LOG_ROLES, "autoreset")}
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
            return f"{table.missing('the state')} Write in every part of it. {_BIAS}"
        return (
            f"{table.missing('the action')} Write in what it was. {_BIAS} If the row only shows where "
            "an episode ended, make that the next_state of the row before, and delete it."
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
        used & (numbers == UNKNOWN), lambda _: f"{table.missing(name)} Write it in every row."
    )
    if all(isinstance(label, int) and abs(label) < 2**63 for label in labels):
        return np.array(labels)[np.maximum(numbers, 0)], None
    found, firsts = np.unique(numbers[used], return_index=True)
    ranks = np.zeros(len(labels), np.int64)
    ranks[found] = firsts.argsort().argsort()
    return ranks[np.maximum(numbers, 0)], digests(labels)[found[firsts.argsort()]].view(np.int64)
