"""Recognises the rows that only reset an environment.

After each end, a vector environment of Gymnasium ignores the next action. That step leads from the
final observation to a start, and pays nothing.
"""

from dataclasses import replace

import numpy as np

from hf_agents._core.layout import END
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Marks, selected
from hf_agents._sources.logs.rows import UNKNOWN, Rows

_MOST_ENVIRONMENTS = 1024
_MOSTLY = 0.9
_SEVERAL, _MANY = 5, 50
_FAULT = "this row, and the like after each end, may only reset a vector environment."
_CURE = f"If they are real steps, pass {cure({'autoreset': False})}."


def without_resets(
    rows: Rows, marks: Marks, finals: np.ndarray, autoreset: bool | None
) -> tuple[Rows, Marks]:
    """Leave out the rows that only reset. `finals` has each distinct transition's next state.

    Rows that go on from an end are real steps if its next state is already the next start.
    """
    resets = _after_ends(rows, marks, finals)
    if not len(resets):
        if autoreset:
            raise ValueError(
                f"In {marks.table.name}, no rows go on from the next state of each end. Delete the "
                "rows that only reset the environment, and leave autoreset out."
            )
        return rows, marks
    if not autoreset:
        left, reached = _first_state_among(rows, resets)
        if (left > reached and _idle(rows, 0)) or not _are_unusual(rows, resets):
            return rows, marks
        if reached < _SEVERAL * (2 * left + 1):
            marks.refuse(resets[0], f"{_FAULT} If so, pass {cure({'autoreset': True})}. {_CURE}")
    marks.table.notes.append("The row after each end only resets the environment, and is left out.")
    # A count of steps has counted those rows, so now it only orders the others.
    marks = replace(marks, clock=marks.clock and marks.clock._replace(role="time", start=None))
    return selected(rows, marks, np.delete(np.arange(len(rows.codes)), resets))


def require_real_starts(rows: Rows, marks: Marks) -> None:
    """Refuse episodes that begin with a reset, in a log that does not show the end before each.

    The first episode of each environment has no such row, so it begins unlike the others.
    """
    if rows.edges is None or rows.first_steps is not None:
        return
    firsts = rows.edges[:-1]
    idle = _idle(rows, firsts)
    if idle.mean() < _MOSTLY:
        return
    left, reached = _first_state_among(rows, firsts[1:])
    if reached >= _MOSTLY * len(firsts):
        unlike = 2 * left < reached and _are_unusual(rows, firsts[1:])
    else:
        unlike = reached >= _SEVERAL * (2 * left + 1) and _seldom_met(rows, firsts[1:])
    always_idle_later = len(idle) >= _MANY and idle[len(idle) // _MANY :].all()
    if unlike or (always_idle_later and not idle.all()):
        marks.refuse(firsts[-1], f"{_FAULT} If so, delete them. {_CURE}")


def _seldom_met(rows: Rows, which: np.ndarray) -> bool:
    """Whether most of these rows are in states that no other row is in."""
    elsewhere = rows.states[np.unique(np.delete(rows.codes, which))]
    return bool(np.isin(rows.states[rows.codes[which]], elsewhere).mean() < 0.5)


def _after_ends(rows: Rows, marks: Marks, finals: np.ndarray) -> np.ndarray:
    """Return the idle rows that go on from final observations, if nearly every end has one.

    Where k environments take turns in the table, that row comes k rows after the end.
    """
    size = len(rows.codes)
    ends = np.flatnonzero((marks.stops & (finals != UNKNOWN))[rows.codes])

    def going_on(ends: np.ndarray, stride: int) -> tuple[np.ndarray, int]:
        ends = ends[ends + stride < size]
        later = ends + stride
        resumed = finals[rows.codes[ends]] == rows.states[rows.codes[later]]
        return later[resumed & _idle(rows, later)], len(ends)

    strides = range(1, min(_MOST_ENVIRONMENTS, size // 2) + 1)
    stride = max(strides, key=lambda k: len(going_on(ends[:100], k)[0]), default=1)
    found, possible = going_on(ends, stride)
    return found if len(found) >= _MOSTLY * possible else found[:0]


def _idle(rows: Rows, which: np.ndarray | slice | int) -> np.ndarray:
    return (rows.rewards[which] == 0) & (rows.successors[rows.codes[which]] != END)


def _first_state_among(rows: Rows, which: np.ndarray) -> tuple[int, int]:
    """Count the rows that leave the log's first state, which is a start, and those that reach it."""
    first, codes = rows.states[rows.codes[0]], rows.codes[which]
    return (rows.states[codes] == first).sum(), (rows.successors[codes] == first).sum()


def _are_unusual(rows: Rows, resets: np.ndarray) -> bool:
    """Whether these rows make moves that other idle rows do not, too often for chance."""
    others = _idle(rows, slice(None))
    others[resets] = False
    counts = np.bincount(rows.codes[others], minlength=len(rows.states))
    # Good and Turing's estimate of the chance that a real step makes a new move.
    chance = np.count_nonzero(counts == 1) / max(counts.sum(), 1)
    new = np.count_nonzero(counts[rows.codes[resets]] == 0)
    return bool(new >= max(_SEVERAL, min(0.5, 0.05 + 3 * chance) * len(resets)))
