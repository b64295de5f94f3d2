"""From a table's cells to rows, which are then put into episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.cells import (
    flags_in,
    labels_in,
    numbers_in,
    refuse_first,
    sorted_labels,
)
from hf_agents._sources.logs.episodes import Layup, arrange
from hf_agents._sources.logs.fingerprints import digests
from hf_agents._sources.logs.headers import (
    LOG_ROLES,
    Roles,
    cure,
    find_roles,
    plain,
    table_with_header,
)
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import Cells, Table, refuse
from hf_envs._labels import AnyLabel, as_label

_LABELLED = "state", "action", "next_state", "terminated", "truncated", "done"


def read_rows(source: Any, columns: Mapping[str, Any] | None) -> Rows:
    given = _given_roles(columns)
    table = table_with_header(source, given)
    # In place of a column, a flag says whether the last row of every episode terminated.
    last_ends = given.pop("terminated") if isinstance(given.get("terminated"), bool) else None
    roles = find_roles(table, LOG_ROLES, given)
    if "terminated" in roles:
        roles.pop("done", None)
    if "next_state" in roles:
        roles.pop("step", None)  # The states themselves show the order.
    numeric = [role for role in ("reward", "episode", "step") if role in roles]
    names = [name for role in _LABELLED for name in roles.get(role, [])]
    cells = table.read(names, [roles[role][0] for role in numeric])
    numbers = dict(zip(numeric, cells.numbers, strict=True))

    edges = np.cumsum([0, *(len(roles.get(role, [])) for role in _LABELLED)])
    places = dict(zip(_LABELLED, map(slice, edges[:-1], edges[1:]), strict=True))
    states, actions, nexts = (labels_in(cells, places[role]) for role in _LABELLED[:3])
    whole = np.array([None not in pair for pair in zip(states, actions, strict=True)], bool)
    used = whole[cells.codes]
    if not whole.all():
        _require_blank(table, cells, numbers["reward"], states, used)
    if not used.any():
        raise ValueError(f"There are no rows in {table.name}. A log has a row for each step.")
    flags = {
        role: flags_in(table, cells, places[role].start, roles[role][0], whole)
        for role in _LABELLED[3:]
        if role in roles
    }
    cut = flags.get("truncated", np.zeros(len(whole), bool))
    ended = flags.get("terminated", flags.get("done", cut) & ~cut)

    nexts = [None if end else label for label, end in zip(nexts, ended, strict=True)]
    state_labels = sorted_labels(states + nexts, "state")
    action_labels = sorted_labels(actions, "action")
    successors = np.where(ended, END, _numbered(nexts, state_labels))
    rewards = numbers_in(table, roles["reward"][0], numbers["reward"], used)
    kept = None if whole.all() else np.flatnonzero(used)

    def in_use(column: np.ndarray) -> np.ndarray:
        return column if kept is None else column[kept]

    rows = Rows(
        _space(table, roles, cells, state_labels),
        state_labels,
        _as_written(table, cells, places["action"], actions, action_labels),
        _numbered(states, state_labels),
        _numbered(actions, action_labels),
        successors,
        in_use(cells.codes),
        in_use(rewards),
        tells_successors="next_state" in roles,
    )
    layup = Layup(table, roles, ended | cut, cut, last_ends, kept)
    if "episode" in roles:
        order, layup.names = _episodes(table, roles["episode"][0], numbers["episode"], used)
        layup.episodes = in_use(order)
    if "step" in roles:
        layup.clock = in_use(numbers["step"])
    return arrange(rows, layup)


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
    table: Table, cells: Cells, rewards: np.ndarray, states: list[Any], used: np.ndarray
) -> None:
    """A row that lacks its state or its action must lack everything."""
    filled = np.array([any(as_label(cell) is not None for cell in row) for row in cells.distinct])

    def fault(row: int) -> str:
        if states[cells.codes[row]] is None:
            return "the state is missing, or a part of it. Fill it in."
        return (
            "the action is missing. Fill it in. If the row only shows where an episode ended, make "
            "that the next_state of the row before, and delete it."
        )

    refuse_first(table, ~used & (filled[cells.codes] | ~np.isnan(rewards)), fault)


def _numbered(labels: list[Any], known: list[Any]) -> np.ndarray:
    numbers = {label: number for number, label in enumerate(known)}
    return np.array([numbers.get(label, UNKNOWN) for label in labels], np.int32)


def _as_written(
    table: Table, cells: Cells, place: slice, labels: list[Any], known: list[Any]
) -> list[Any]:
    """Where a source has types, the text "3" is answered as text."""
    if not table.typed or place.stop - place.start > 1:
        return known
    written = dict(zip(labels, (row[place.start] for row in cells.distinct), strict=True))
    return [str(written[label]) if isinstance(written[label], str) else label for label in known]


def _space(table: Table, roles: Roles, cells: Cells, labels: list[Any]) -> AnyLabel:
    widths = {len(label) if isinstance(label, tuple) else 1: label for label in labels}
    if len(widths) > 1:
        first, second, *_ = widths.values()
        raise ValueError(
            f"In {table.name}, the states {first!r} and {second!r} differ in their number of parts. "
            "Give every state and next state the same."
        )
    width = next(iter(widths))
    axes = getattr(cells.distinct[0][0], "ndim", 0)
    return AnyLabel(width, map(str, roles["state"]), max(axes, width > 1))


def _episodes(
    table: Table, name: Any, quick: np.ndarray, used: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each row's episode, as a number that sorts them. Named ones come in the order of the table."""
    numbers = quick if used.all() else np.where(used, quick, 0)
    if (
        max(-numbers.min(), numbers.max()) < 2**53
        and ((whole := numbers.astype(np.int64)) == numbers).all()
    ):
        return whole, None
    cells = table.read([name])
    labels = labels_in(cells, slice(None))
    known = list(dict.fromkeys(label for label in labels if label is not None))
    numbers = _numbered(labels, known)[cells.codes]
    if (missing := used & (numbers == UNKNOWN)).any():
        refuse(table, missing.argmax(), f"{name} is missing. Write it in every row.")
    if all(isinstance(label, int) and abs(label) < 2**63 for label in known):
        return np.array(known)[np.maximum(numbers, 0)], None
    found, firsts = np.unique(numbers[used], return_index=True)
    ranks = np.zeros(len(known), np.int64)
    ranks[found] = firsts.argsort().argsort()
    return ranks[np.maximum(numbers, 0)], digests(known)[found[firsts.argsort()]].view(np.int64)
