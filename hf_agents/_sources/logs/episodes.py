"""Puts rows that are in order into episodes, and gives each row its successor."""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Marks
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import renumbered

_RUNS_ON = 0.8


def continuing(rows: Rows, marks: Marks) -> np.ndarray:
    """Flags each row, but the last, whose episode goes on in the next row."""
    if marks.episodes is not None:
        return marks.episodes[1:] == marks.episodes[:-1]
    within = ~marks.stops[rows.codes[:-1]]
    if counter := marks.counter:
        steps = marks.times(counter)
        restarts = steps[1:] == counter.start
        # A count that mostly runs on past the flags, such as that of a rollout, begins no episode.
        if (steps[1:] == steps[:-1] + 1)[~within].sum() <= _RUNS_ON * (~within).sum():
            within &= ~restarts
    return within


def in_episodes(rows: Rows, marks: Marks) -> Rows:
    rows = _by_flags(rows, marks) if marks.episodes is None else _by_column(rows, marks)
    if rows.edges is None:
        _require_successors(rows, marks)
        return _compacted(rows, rows.successors[rows.codes])
    last = rows.edges[1:] - 1
    uncut = last[~marks.cut[rows.codes[last]]]
    if len(uncut) and not marks.tells_ends and marks.last_ends is None:
        marks.refuse(
            uncut[0],
            "an episode's last row may be its end or a cut, and the two are worth different "
            "amounts. Add a column terminated. Or, if every episode reached its end, pass "
            f"{cure({'terminated': True})}; if none did, False.",
        )
    if not marks.last_ends and (rows.successors != UNKNOWN).all():
        return rows
    following = np.append(rows.states[rows.codes[1:]], 0)
    following[last] = rows.successors[rows.codes[last]]
    if marks.last_ends:
        following[uncut] = END
    return _compacted(rows, following)


def _by_column(rows: Rows, marks: Marks) -> Rows:
    assert marks.episodes is not None
    within = continuing(rows, marks)
    for row in np.flatnonzero(marks.stops[rows.codes[:-1]] & within)[:1]:
        marks.refuse(
            row + 1,
            f"its episode was already over in row {marks.place(row) + 1:,}. Give each episode its "
            "own number, keep its rows in the order of time, and delete any that are duplicated.",
        )
    for row in _breaks(rows, within)[:1]:
        marks.refuse(
            row,
            f"{_break(rows, marks, row)}. Keep an episode's rows in the order of time, with none "
            "missing and none duplicated.",
        )
    edges = _edges(within)
    ids = marks.episodes[edges[:-1]]
    return replace(rows, edges=edges, ids=ids if marks.names is None else marks.names[ids])


def _by_flags(rows: Rows, marks: Marks) -> Rows:
    """With no column of episodes, the rows form some only if each leads to the next."""
    within = continuing(rows, marks)
    flagged = marks.tells_ends or ("truncated" in marks.roles and not marks.last_ends)
    restarts = marks.counter is not None and not within.all()
    if not flagged and not (
        restarts and (marks.last_ends is not None or not rows.tells_successors)
    ):
        if not rows.tells_successors:
            raise ValueError(
                f"Nothing in {marks.table.name} tells where a step led. Add a column next_state, or "
                f"the columns episode and terminated, or name yours: {cure({'episode': 'NAME'})}."
            )
        return replace(rows, why_no_episodes="it has no column episode or terminated")
    for row in _breaks(rows, within)[:1]:
        why = f"it has no column episode, and in row {marks.place(row) + 1:,} "
        return replace(rows, why_no_episodes=why + _break(rows, marks, row))
    return replace(rows, edges=_edges(within))


def _edges(within: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.flatnonzero(~within) + 1, [len(within) + 1]])


def _breaks(rows: Rows, within: np.ndarray) -> np.ndarray:
    """The rows whose episode goes on from another state than they led to."""
    successors = rows.successors[rows.codes[:-1]]
    differ = successors != rows.states[rows.codes[1:]]
    return np.flatnonzero(differ & within & (successors != UNKNOWN))


def _break(rows: Rows, marks: Marks, row: int) -> str:
    led_to, went_on = rows.successors[rows.codes[row]], rows.states[rows.codes[row + 1]]
    return (
        f"the next state is {rows.state_labels[led_to]!r}, but row {marks.place(row + 1) + 1:,} goes "
        f"on from {rows.state_labels[went_on]!r}"
    )


def _require_successors(rows: Rows, marks: Marks) -> None:
    for row in np.flatnonzero((rows.successors == UNKNOWN)[rows.codes])[:1]:
        marks.refuse(
            row, "the next state is missing. Fill it in, or mark an end in a column terminated."
        )


def _compacted(rows: Rows, successors: np.ndarray) -> Rows:
    """With these successors, one for each row."""
    size = len(rows.state_labels) - UNKNOWN
    distinct, codes = renumbered(rows.codes.astype(np.int64) * size + (successors - UNKNOWN))
    old, successors = np.divmod(distinct, size)
    return replace(
        rows,
        states=rows.states[old],
        actions=rows.actions[old],
        successors=successors + UNKNOWN,
        codes=codes.astype(np.int32),
    )
