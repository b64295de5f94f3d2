"""Orders a table's rows by their episodes and clocks. A clock is used or checked, and never dropped."""

from dataclasses import replace

import numpy as np

from hf_agents._sources.logs.episodes import continuing, in_episodes
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Clock, Marks
from hf_agents._sources.logs.rows import Rows

_MOSTLY = 0.8
_DATES = 1e7  # A time beyond this is a date, in seconds or written as 20240131.


def arrange(rows: Rows, marks: Marks) -> tuple[Rows, Marks]:
    """The rows in episodes, if they form any, and their marks in the same order."""
    if marks.episodes is not None and (np.diff(marks.episodes) < 0).any():
        rows, marks = _reordered(rows, marks, marks.episodes.argsort(kind="stable"))
    if marks.clocks and len(_backward_rows(rows, marks, marks.clocks[0])):
        rows, marks = _by_clock_or_as_listed(rows, marks)
    else:
        rows = in_episodes(rows, marks)
    if rows.edges is None or not marks.clocks:
        return rows, marks
    within = np.ones(len(rows.codes), bool)
    within[rows.edges[1:] - 1] = False
    for clock in marks.clocks[1:]:
        for row in np.flatnonzero((np.diff(marks.times(clock)) < 0) & within[:-1])[:1]:
            _doubt_backwards(marks, clock, row, f"the order of {marks.clocks[0].name}")
    return replace(rows, first_steps=_first_steps(rows, marks, within[:-1])), marks


def _reordered(rows: Rows, marks: Marks, order: np.ndarray) -> tuple[Rows, Marks]:
    return replace(rows, codes=rows.codes[order], rewards=rows.rewards[order]), replace(
        marks,
        places=order if marks.places is None else marks.places[order],
        episodes=None if marks.episodes is None else marks.episodes[order],
    )


def _backward_rows(rows: Rows, marks: Marks, clock: Clock) -> np.ndarray:
    """The rows after which the clock falls within an episode, or a count of steps stands still."""
    growth = np.diff(marks.times(clock))
    return np.flatnonzero(
        (growth < 0 if clock.start is None else growth <= 0) & continuing(rows, marks)
    )


def _by_clock_or_as_listed(rows: Rows, marks: Marks) -> tuple[Rows, Marks]:
    """The table's own order counts only if the data contradict the clock's, and bear its own out."""
    clock = marks.clocks[0]
    try:
        return _by_clock(rows, marks)
    except ValueError as contradiction:
        flagged = marks.stops.any() and clock.role == "time" and "time" not in marks.given
        if not (rows.tells_successors or flagged):
            raise
        unclocked = replace(marks, clocks=marks.clocks[1:])
        try:
            listed, unclocked = arrange(rows, unclocked)
        except ValueError:
            raise contradiction from None
    if listed.edges is None:  # A shuffled buffer, whose steps may still show a time limit.
        return listed, marks
    _doubt_backwards(marks, clock, _backward_rows(rows, marks, clock)[0], "the table's order")
    return listed, unclocked


def _by_clock(rows: Rows, marks: Marks) -> tuple[Rows, Marks]:
    clock, episodes = marks.clocks[0], marks.episodes
    times = marks.times(clock)
    if episodes is None:
        order = times.argsort(kind="stable")
    elif marks.names is None or clock.start is not None:
        order = np.lexsort((times, episodes))
    else:  # Names do not tell which episode came first.
        began = np.minimum.reduceat(times, episodes.searchsorted(np.arange(len(marks.names))))
        order = np.lexsort((times, episodes, began[episodes]))
    rows, marks = _reordered(rows, marks, order)

    tied = np.diff(marks.times(clock)) == 0
    tied &= True if episodes is None else continuing(rows, marks)
    if clock.start is not None or not rows.tells_successors:
        for row in np.flatnonzero(tied)[:1]:
            marks.refuse(
                row + 1,
                f"{clock.name} is the same as in row {marks.place(row) + 1:,}, and does not grow "
                "within the episode. Keep an episode's rows in the order of time, with none "
                f"duplicated, and mark where each episode stops. If {clock.name} does not tell the "
                f"order, pass {cure({clock.role: None})}.",
            )
    try:
        rows = in_episodes(rows, marks)
        if rows.edges is None:
            raise ValueError(f"The log has no episodes, since {rows.why_no_episodes}.")
    except ValueError as error:
        raise ValueError(f"{error} The rows were put in the order of {clock.name}.") from None
    if clock.role == "time" and "time" not in marks.given:
        choice = (
            f"To sort them so, pass {cure({'time': marks.roles['time']})}; to keep the table's "
            "order, None."
        )
        confirmed = rows.tells_successors or (episodes is not None and marks.stops.any())
        if not (confirmed or times.min() > _DATES):  # It may be a duration, or pass midnight.
            raise ValueError(
                f"The rows of {marks.table.name} are not in the order of {clock.name}. {choice}"
            )
        marks.table.doubts.append(f"The rows were put in the order of {clock.name}. {choice}")
    return rows, marks


def _doubt_backwards(marks: Marks, clock: Clock, row: int, kept: str) -> None:
    marks.table.doubts.append(
        f"The rows are kept in {kept}, although {clock.name} does not grow from row "
        f"{marks.place(row) + 1:,} to row {marks.place(row + 1) + 1:,}. If that is right, pass "
        f"{cure({clock.role: None})}."
    )


def _first_steps(rows: Rows, marks: Marks, within: np.ndarray) -> np.ndarray | None:
    """The step of each episode's first row, from 0, if any is later than the start."""
    assert rows.edges is not None
    clock, doubts = marks.clocks[0], marks.table.doubts
    steps = marks.times(clock)
    growth, firsts = np.diff(steps)[within], steps[rows.edges[:-1]]
    as_time = f"If it is a time, pass {cure({'step': None, 'time': clock.name})}."
    if clock.start is None:
        if clock.role == "step" and len(growth) and (growth == 1).all():
            doubts.append(
                f"Each episode's first row is taken for its start, although {clock.name} does not "
                f"count from 0 or 1. {as_time}"
            )
        return None

    stride = growth.min() if len(growth) else 1
    for row in np.flatnonzero(within)[growth > stride][:1]:
        doubts.append(
            f"Row {marks.place(row + 1) + 1:,} is taken to follow row {marks.place(row) + 1:,} at "
            f"once, although {clock.name} skips. Rows that are missing void a certificate. {as_time}"
        )
    if not (late := firsts > clock.start).any():
        return None
    # A count over a whole run has each value once for each environment, and few episodes at its start.
    _, sharing = np.unique(steps, return_counts=True)
    if sharing.max() == 1:
        return None
    if late.mean() >= _MOSTLY and (sharing.max() == sharing[0] or not len(growth)):
        doubts.append(
            f"Each episode's first row is taken for its start, since {clock.name} seems to run on "
            f"across episodes. {as_time}"
        )
        return None
    doubts.append(
        f"In {late.sum():,} of the {len(late):,} episodes, the first row has a later {clock.name} "
        f"than {clock.start:g}, so it is not taken for a start. {as_time}"
    )
    return np.ceil((firsts - clock.start) / stride).astype(np.int32)
