"""Orders a table's rows by their episodes and their clock, and finds where each episode began."""

from dataclasses import replace

import numpy as np

from hf_agents._sources.logs.episodes import in_episodes
from hf_agents._sources.logs.headers import cure
from hf_agents._sources.logs.marks import Clock, Marks, continuing, selected
from hf_agents._sources.logs.rows import Rows

_DATES = 1e7  # A time beyond this is a date, in seconds or written as 20240131.


def arrange(rows: Rows, marks: Marks) -> tuple[Rows, Marks]:
    """Return the rows in episodes, if they form any, and their marks in the same order."""
    if marks.episodes is not None and (np.diff(marks.episodes) < 0).any():
        rows, marks = selected(rows, marks, marks.episodes.argsort(kind="stable"))
    if (clock := marks.clock) is None:
        return in_episodes(rows, marks), marks
    if not np.isfinite(clock.times).all():
        return _unchecked(in_episodes(rows, marks), marks, clock), marks
    growth = np.diff(clock.times)[continuing(rows, marks)]
    if not (growth <= 0 if marks.counter else growth < 0).any():
        rows = in_episodes(rows, marks)
    else:
        try:
            rows, marks = _sorted(rows, marks, clock)
        except ValueError as contradiction:
            return _as_listed(rows, marks, clock, contradiction), marks
    return replace(rows, first_steps=_first_steps(rows, marks)), marks


def _shows_order(rows: Rows, marks: Marks) -> bool:
    """Whether episodes in the wrong order would break, by a successor or by a flag too early."""
    return rows.tells_successors or (marks.episodes is not None and bool(marks.stops.any()))


def _unchecked(rows: Rows, marks: Marks, clock: Clock) -> Rows:
    if rows.longest > 1 and not _shows_order(rows, marks):
        marks.refuse(
            int(np.isfinite(clock.times).argmin()),
            f"{clock.name} is no number or date like 2024-01-31 09:00, so it cannot order the rows. "
            f"Write it so, or if the rows are in the order of time, pass {cure({clock.role: None})}.",
        )
    marks.table.notes.append(f"The rows keep their order, since {clock.name} cannot be read.")
    return rows


def _sorted(rows: Rows, marks: Marks, clock: Clock) -> tuple[Rows, Marks]:
    times, episodes = clock.times, marks.episodes
    if episodes is None:
        order = times.argsort(kind="stable")
    elif marks.names is None or marks.counter:
        order = np.lexsort((times, episodes))
    else:  # Names do not tell which episode came first.
        began = np.full(len(marks.names), np.inf)
        np.minimum.at(began, episodes, times)
        order = np.lexsort((times, episodes, began[episodes]))
    rows, marks = selected(rows, marks, order)

    tied = np.diff(times[order]) == 0
    tied &= True if episodes is None else continuing(rows, marks)
    if tied.any() and (marks.counter or not rows.tells_successors):
        marks.refuse(
            (row := int(tied.argmax())) + 1,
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
    # A time may be a duration, or pass midnight.
    if _may_be_no_clock(marks, clock) and not (_shows_order(rows, marks) or times.min() > _DATES):
        raise ValueError(
            f"The rows of {marks.table.name} are not in the order of {clock.name}. To sort them so, "
            f"pass {cure({'time': marks.roles['time']})}; to keep the table's order, None."
        )
    marks.table.notes.append(f"The rows were put in the order of {clock.name}.")
    return rows, marks


def _may_be_no_clock(marks: Marks, clock: Clock) -> bool:
    return clock.role == "time" and "time" not in marks.given


def _as_listed(rows: Rows, marks: Marks, clock: Clock, contradiction: ValueError) -> Rows:
    """Keep the table's order where the data contradict the clock's, if they bear that order out."""
    if not (
        rows.tells_successors or (_may_be_no_clock(marks, clock) and _shows_order(rows, marks))
    ):
        raise contradiction
    try:
        rows = in_episodes(rows, replace(marks, clock=None))
    except ValueError:
        raise contradiction from None
    marks.table.notes.append(f"The rows keep their order, which is not that of {clock.name}.")
    return rows


def _first_steps(rows: Rows, marks: Marks) -> np.ndarray | None:
    """Return the step of each episode's first row, from 0, if any is later than the start."""
    clock = marks.clock
    if rows.edges is None or clock is None or clock.role != "step" or (clock.times % 1).any():
        return None
    inner = np.flatnonzero(rows.positions)
    growth, firsts = clock.times[inner] - clock.times[inner - 1], clock.times[rows.edges[:-1]]
    if not marks.counter and not (len(growth) and (growth == 1).all()):
        return None
    stride = growth.min() if len(growth) else 1
    skips, late = inner[growth > stride], firsts > firsts.min()
    if not (len(skips) or late.any()):
        return None
    # A count over a whole run has each value once.
    values, sharing = np.unique(clock.times, return_counts=True)
    if sharing.max() == 1 and (not len(skips) or (np.diff(values) == 1).all()):
        return None
    as_time = f"If {clock.name} is only a time, pass {cure({'step': None, 'time': clock.name})}."
    for row in skips[:1]:
        marks.refuse(
            row,
            f"{clock.name} skips after row {marks.place(row - 1) + 1:,}. If rows are missing there, "
            f"put them back, since a log without them is biased. {as_time}",
        )
    if "step" not in marks.given:
        marks.refuse(
            rows.edges[late.argmax()],
            f"the episode begins at a later {clock.name} than {firsts.min():g}. If its first rows "
            f"are missing, pass {cure({'step': clock.name})}. {as_time}",
        )
    marks.table.notes.append(
        f"An episode that begins after {clock.name} {firsts.min():g} is no sample of the start."
    )
    return np.ceil((firsts - firsts.min()) / stride).astype(np.int32)
