"""Puts rows into episodes, and gives each row its successor."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import Roles, cure
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import Table, refuse

_SUSPICIOUS = 14  # Ends that coincide with a chance of exp(-14), about one in a million.


@dataclass(eq=False)
class Layup:
    """What a table says about the order of its rows."""

    table: Table
    roles: Roles
    stops: np.ndarray  # For each distinct transition, whether it is flagged as ended or cut.
    cut: np.ndarray
    last_ends: bool | None  # What the user says of last rows that have no flag.
    places: np.ndarray | None  # Where each row is in the table, if not at its own number.
    episodes: np.ndarray | None = None  # Each row's.
    names: np.ndarray | None = None  # A number for the name of each, if they have names.
    clock: np.ndarray | None = None  # Each row's step.

    def place(self, row: int) -> int:
        return int(row if self.places is None else self.places[row])

    def refuse(self, row: int, fault: str) -> NoReturn:
        refuse(self.table, self.place(row), fault)

    @property
    def tells_ends(self) -> bool:
        return "terminated" in self.roles or "done" in self.roles


def arrange(rows: Rows, layup: Layup) -> Rows:
    rows = _by_flags(rows, layup) if layup.episodes is None else _by_column(rows, layup)
    if rows.edges is None:
        _require_successors(rows, layup)
        return _compacted(rows, rows.codes, rows.successors[rows.codes])
    last = rows.edges[1:] - 1
    for row in last[~layup.cut[rows.codes[last]]][:1] if not layup.tells_ends else ():
        if layup.last_ends is None:
            layup.refuse(
                row,
                "an episode's last row may be its end or a cut, and the two are worth different "
                "amounts. Add a column terminated. Or, if every episode reached its end, pass "
                f"{cure({'terminated': True})}; if none did, False.",
            )
    _require_order(rows, layup)
    if layup.last_ends or (rows.successors == UNKNOWN).any():
        following = np.append(rows.states[rows.codes[1:]], 0)
        following[last] = rows.successors[rows.codes[last]]
        if layup.last_ends:
            following[last[~layup.cut[rows.codes[last]]]] = END
        rows = _compacted(rows, rows.codes, following)
    if "done" in layup.roles and "truncated" not in layup.roles:
        _require_no_time_limit(rows, layup)
    return rows


def _by_column(rows: Rows, layup: Layup) -> Rows:
    episodes = layup.episodes
    assert episodes is not None
    if (episodes[1:] < episodes[:-1]).any():
        order = episodes.argsort(kind="stable")
        episodes, rows.codes, rows.rewards = episodes[order], rows.codes[order], rows.rewards[order]
        layup.places = order if layup.places is None else layup.places[order]
        layup.clock = None if layup.clock is None else layup.clock[order]
    within = episodes[1:] == episodes[:-1]
    rows.edges = np.concatenate([[0], np.flatnonzero(~within) + 1, [len(episodes)]])
    rows.ids = episodes[rows.edges[:-1]] if layup.names is None else layup.names
    for row in np.flatnonzero(layup.stops[rows.codes[:-1]] & within)[:1]:
        layup.refuse(
            row + 1,
            f"its episode was already over in row {layup.place(row) + 1:,}. Give each episode its "
            "own number, keep its rows in the order of time, and delete any that are duplicated.",
        )
    for row in _breaks(rows, within)[:1]:
        layup.refuse(
            row,
            f"{_break(rows, layup, row)}. Keep an episode's rows in the order of time, with none "
            "missing and none duplicated.",
        )
    return rows


def _by_flags(rows: Rows, layup: Layup) -> Rows:
    """With no column of episodes, the rows form some only if each leads to the next."""
    if not layup.tells_ends and ("truncated" not in layup.roles or layup.last_ends):
        if "next_state" not in layup.roles:
            raise ValueError(
                f"Nothing in {layup.table.name} tells where a step led. Add a column next_state, or "
                f"the columns episode and terminated, or name yours: {cure({'episode': 'NAME'})}."
            )
        return replace(rows, why_no_episodes="it has no column episode or terminated")
    within = ~layup.stops[rows.codes[:-1]]
    for row in _breaks(rows, within)[:1]:
        why = f"it has no column episode, and in row {layup.place(row) + 1:,} "
        return replace(rows, why_no_episodes=why + _break(rows, layup, row))
    rows.edges = np.concatenate([[0], np.flatnonzero(~within) + 1, [len(rows.codes)]])
    return rows


def _breaks(rows: Rows, within: np.ndarray) -> np.ndarray:
    """The rows whose episode goes on from another state than they led to."""
    successors = rows.successors[rows.codes[:-1]]
    differ = successors != rows.states[rows.codes[1:]]
    return np.flatnonzero(differ & within & (successors != UNKNOWN))


def _break(rows: Rows, layup: Layup, row: int) -> str:
    led_to, went_on = rows.successors[rows.codes[row]], rows.states[rows.codes[row + 1]]
    return (
        f"the next state is {rows.state_labels[led_to]!r}, but row {layup.place(row + 1) + 1:,} goes "
        f"on from {rows.state_labels[went_on]!r}"
    )


def _require_successors(rows: Rows, layup: Layup) -> None:
    for row in np.flatnonzero((rows.successors == UNKNOWN)[rows.codes])[:1]:
        layup.refuse(
            row, "the next state is missing. Fill it in, or mark an end in a column terminated."
        )


def _require_order(rows: Rows, layup: Layup) -> None:
    if layup.clock is not None:
        for row in np.flatnonzero((np.diff(layup.clock) <= 0) & (rows.steps[1:] > 0))[:1]:
            layup.refuse(
                row + 1,
                f"{layup.roles['step'][0]} does not grow within the episode. Keep an episode's rows "
                "in the order of time, with none duplicated, and mark where each episode stops.",
            )


def _compacted(rows: Rows, codes: np.ndarray, successors: np.ndarray) -> Rows:
    """With these successors, one for each row."""
    size = len(rows.state_labels) - UNKNOWN
    keys = codes.astype(np.int64) * size + (successors - UNKNOWN)
    if len(rows.states) * size <= len(keys):  # A table is then quicker than sorting.
        present = np.bincount(keys) > 0
        distinct, codes = np.flatnonzero(present), (present.cumsum(dtype=np.int32) - 1)[keys]
    else:
        distinct, codes = np.unique(keys, return_inverse=True)
    old, successors = np.divmod(distinct, size)
    changes = {"states": rows.states[old], "actions": rows.actions[old]}
    return replace(rows, **changes, successors=successors + UNKNOWN, codes=codes.astype(np.int32))  # type: ignore[arg-type]


def _require_no_time_limit(rows: Rows, layup: Layup) -> None:
    """`done` has long stood for a cut as well. That shows as ends which pile up at one step."""
    _, pairs = np.unique(np.c_[rows.states, rows.actions], axis=0, return_inverse=True)
    pairs, latest = pairs.ravel(), np.flatnonzero(rows.steps == rows.longest - 1)
    earlier = np.bincount(rows.codes, minlength=len(pairs))
    earlier -= np.bincount(rows.codes[latest], minlength=len(pairs))
    ends, samples = (np.bincount(pairs, earlier * flags) for flags in (rows.successors == END, 1))
    latest = latest[rows.successors[rows.codes[latest]] == END]
    if -np.log((ends + 1) / (samples + 1))[pairs[rows.codes[latest]]].sum() > _SUSPICIOUS + np.log(
        len(rows.codes)
    ):
        name = layup.roles["done"][0]
        layup.refuse(
            latest[0],
            f"{name} may be an end or a cut. {len(latest):,} episodes are done after exactly "
            f"{rows.longest:,} steps, as at a time limit. Mark cuts in a column truncated. If they "
            f"are all ends, pass {cure({'terminated': name})}.",
        )
