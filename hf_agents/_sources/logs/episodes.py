"""Puts rows that are in order into episodes, and gives each row its successor."""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.ends import with_inferred_ends
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Marks, continuing
from hf_agents._sources.logs.rows import UNKNOWN, Rows
from hf_agents._sources.logs.tables import renumbered

_NO_CHANCE = 30  # So many rows do not lead to each other by chance.


def in_episodes(rows: Rows, marks: Marks) -> Rows:
    if rows.tells_successors and not marks.tells_ends and marks.last_ends is None:
        if marks.episodes is None and "truncated" not in marks.roles:
            _require_successors(rows, marks)
        rows, marks = with_inferred_ends(rows, marks)
    rows = _by_flags(rows, marks) if marks.episodes is None else _by_column(rows, marks)
    if rows.edges is None:
        _require_successors(rows, marks)
        return _compacted(rows, rows.successors[rows.codes])
    last = rows.edges[1:] - 1
    uncut = last[~marks.cut[rows.codes[last]]]
    if len(uncut) and not (marks.tells_ends or rows.terminal_states) and marks.last_ends is None:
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
            "own number, keep its rows in the order of time, and delete any that are duplicated or "
            f"only reset the environment. If numbers are used again, pass {cure({'episode': None})}.",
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
    flagged = marks.tells_ends or marks.last_ends or "truncated" in marks.roles
    restarts = marks.counter is not None and not within.all()
    if not (flagged or rows.terminal_states):
        if not (rows.tells_successors or restarts):
            raise ValueError(
                f"Nothing in {marks.table.name} tells where a step led. Add a column next_state, or "
                f"the columns episode and terminated, or name yours: {cure({'episode': 'NAME'})}. If "
                f"each row is a whole episode, pass {cure({'terminated': True})}."
            )
        if rows.tells_successors and not (restarts and marks.last_ends is False):
            return replace(rows, why_no_episodes="it has no column episode or terminated")
    if marks.last_ends and not within.any():
        _require_no_chain(rows, marks)
    for row in _breaks(rows, within)[:1]:
        why = f"it has no column episode, and in row {marks.place(row) + 1:,} "
        return replace(rows, why_no_episodes=why + _break(rows, marks, row))
    return replace(rows, edges=_edges(within))


def _require_no_chain(rows: Rows, marks: Marks) -> None:
    """Refuse to take each row for an episode, if play goes on from wherever it can."""
    onward = np.isin(rows.successors, rows.states) & (rows.successors != UNKNOWN)
    moves = (onward & (rows.successors != rows.states))[rows.codes].sum()
    if moves >= _NO_CHANCE and not len(_breaks(rows, onward[rows.codes[:-1]])):
        raise ValueError(
            f"With no episodes, {cure({'terminated': True})} makes each row of {marks.table.name} an "
            "episode, but its rows lead to each other. If episodes are longer, leave that out, or add "
            f"a column episode; if not, pass {cure({'terminated': True, 'next_state': None})}."
        )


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
        fault = marks.table.missing("the next state")
        marks.refuse(row, f"{fault} Fill it in, or mark an end in a column terminated.")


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
