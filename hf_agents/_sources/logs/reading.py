"""Reads a log: from a table's cells to rows, which are then put into episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.boundaries import (
    require_no_time_limit,
    require_real_starts,
    without_resets,
)
from hf_agents._sources.logs.cells import (
    flags_in,
    has_decimal_commas,
    numbers_in,
    sorted_labels,
    spellings_in,
)
from hf_agents._sources.logs.episodes import in_episodes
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
from hf_agents._sources.logs.rows import UNKNOWN, Clock, Draft, Rows
from hf_agents._sources.logs.tables import Cells, Column, Table
from hf_envs._encoders import FLOAT_EXACT
from hf_envs._inputs import as_flag
from hf_envs._labels import AnyLabel, Labels, as_label, depth_of, is_missing, plain_name, width_of

_BIAS = "Dropping such rows can bias the result."
_FLAG_ROLES = "terminated", "truncated", "done"
_LABEL_ROLES = "state", "action", "next_state", *_FLAG_ROLES
_MOST_LISTED = 5  # The terminal states that `Log.reading` names.


def read_rows(source: Any, columns: Mapping[str, Any] | None) -> Rows:
    """Read and check a log. The arguments are those of `Log`."""
    named = _named_roles(columns)
    table = open_table(source, named.get("action"))
    # Two entries are flags, and not the names of columns.
    all_terminated = named.pop("terminated") if isinstance(named.get("terminated"), bool) else None
    autoreset = as_flag(named.pop("autoreset"), "autoreset") if "autoreset" in named else None
    roles = find_roles(table, [role for role in LOG_ROLES if role != "cost"], named)

    rows, finals = _as_written(table, roles, named, all_terminated)
    if autoreset is not False:
        rows = without_resets(rows, finals, autoreset)
    rows = in_episodes(rows)
    if autoreset is None:
        require_real_starts(rows)
    require_no_time_limit(rows)
    try:
        name = cost_column(table, roles, named)
        rows.costs, roles["cost"] = _costs(rows, name), [name]
    except ValueError as error:  # It matters only under a cost limit.
        rows.why_no_costs = str(error)
    rows.reading = _in_words(rows)
    return rows.finished()


def _in_words(rows: Draft) -> str:
    named = (f"{role} is {' + '.join(map(repr, names))}" for role, names in rows.roles.items())
    lines = [f"Columns: {', '.join(named)}."]
    if unused := ignored(rows.table, rows.roles):
        lines.append(f"Ignored: {', '.join(map(repr, unused)):.400}.")
    if rows.terminal_states:
        listed = ", ".join(map(repr, rows.terminal_states[:_MOST_LISTED]))
        others = len(rows.terminal_states) - _MOST_LISTED
        more = f" and {others:,} more" if others > 0 else ""
        lines.append(
            f"With no flag, episodes end on entering {listed:.300}{more}, which play never leaves."
        )
    return "\n".join(lines + rows.table.notes)


def _as_written(
    table: Table, roles: Roles, named: Mapping[str, Any], all_terminated: bool | None
) -> tuple[Draft, np.ndarray]:
    """Return the rows that are not blank, and each transition's next state, even if it terminated."""
    labelled = [name for role in _LABEL_ROLES for name in roles.get(role, [])]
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
        for role in _FLAG_ROLES
        for name in roles.get(role, [])
    }
    truncated = flags.get("truncated", np.zeros(len(whole), bool))
    done = flags.get("done", truncated)
    terminated = flags.get("terminated", done & ~truncated)
    truncated = truncated | (done & ~terminated)

    nexts = spelled("next_state", ~terminated)
    state_labels, (sources, successors) = sorted_labels(table, [states, nexts], "state")
    action_labels, (played,) = sorted_labels(table, [actions], "action")
    space = _state_space(table, roles["state"], state_labels, columns[roles["state"][0]])
    rewards = numbers_in(table, reward, numbers[reward], used)
    episodes, name_digests = None, None
    for name in roles.get("episode", []):
        episodes, name_digests = _episodes(table, name, numbers[name], used)
    rows = Draft(
        space,
        state_labels,
        Labels(action_labels, map(str, roles["action"])),
        sources,
        played,
        np.where(terminated, END, successors),
        cells.codes,
        rewards,
        tells_successors="next_state" in roles,
        table=table,
        roles=roles,
        named_roles=named,
        all_terminated=all_terminated,
        done=terminated | truncated,
        truncated=truncated,
        episodes=episodes,
        name_digests=name_digests,
        clock=_clock(roles, numbers, used),
    )
    if not whole.all():
        rows = rows.selected(np.flatnonzero(used))
    finals = _positions_in(space, spelled("next_state", terminated))
    return rows, np.where(terminated, finals, successors)


def _clock(roles: Roles, numbers: Mapping[Any, np.ndarray], used: np.ndarray) -> Clock | None:
    """Return the step, or else the time, and prefer one that can be read. Parts of a time add up."""
    unreadable = None
    for role in (role for role in ("step", "time") if role in roles):
        first, *others = (numbers[name] for name in roles[role])
        clock = Clock(role, " + ".join(map(str, roles[role])), sum(others, first))
        known = clock.times if used.all() else clock.times[used]
        if np.isfinite(known).all():
            start = known.min()
            counts = role == "step" and start in (0, 1) and start < known.max()
            return clock._replace(first_step=start) if counts and not (known % 1).any() else clock
        unreadable = unreadable or clock
    return unreadable


def _positions_in(space: AnyLabel, column: Column) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(space.spellings)}
    labels = (None if value is None else space.label(value) for value in column.values)
    return np.array([numbers.get(label, UNKNOWN) for label in labels])[column.codes]


def _costs(rows: Draft, name: Any) -> np.ndarray:
    (plain,) = rows.table.read(rows.roles["action"], [name]).numbers
    places = np.arange(len(plain)) if rows.table_rows is None else rows.table_rows
    used = np.bincount(places, minlength=len(plain)) > 0
    return numbers_in(rows.table, name, plain, used)[places]


def _named_roles(columns: Any) -> dict[str, Any]:
    if columns is not None and not isinstance(columns, Mapping):
        raise TypeError(
            f"columns must be a dict, as in {cure({'state': 'NAME'})}, not {columns!r}."
        )
    known = {plain_name(role): role for role in (*LOG_ROLES, "autoreset")}
    for role in columns or ():
        if plain_name(role) not in known:
            raise ValueError(
                f"columns maps a role to the name of its column, and {role!r} is no role. The roles "
                f"are: {', '.join(LOG_ROLES)}."
            )
    return {known[plain_name(role)]: name for role, name in (columns or {}).items()}


def _require_blank(
    table: Table, cells: Cells, rewards: np.ndarray, states: Column, used: np.ndarray
) -> None:
    """Refuse a row that lacks its state or its action, unless it lacks everything."""
    filled = ~np.all([column.where(is_missing) for column in cells.labels], axis=0)

    def fault(row: int) -> str:
        if states.at(cells.codes[row]) is None:
            return f"{table.missing('the state')} Write in every part of it. {_BIAS}"
        return (
            f"{table.missing('the action')} Write in what it was. {_BIAS} If the row only shows where "
            "an episode ended, make that the next_state of the row before, and delete it."
        )

    table.refuse_first(~used & (filled[cells.codes] | ~np.isnan(rewards)), fault)


def _state_space(table: Table, names: list[Any], spellings: list[Any], first: Column) -> AnyLabel:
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
    table: Table, name: Any, plain: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's episode as a number that sorts them, and any digests of their names.

    Named episodes come in the order of the table.
    """
    numbers = plain if used.all() else np.where(used, plain, 0)
    is_exact = max(-numbers.min(), numbers.max()) < FLOAT_EXACT
    if is_exact and ((whole := numbers.astype(np.int64)) == numbers).all():
        return whole, None
    cells = table.read([name])
    column = spellings_in(table, cells.labels, [name])
    spellings, (positions,) = sorted_labels(table, [column], "episode")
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
