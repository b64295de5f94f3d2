"""What a table says about the order of its rows: episodes, flags, and a step or a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_agents._sources.logs.headers import Roles
from hf_agents._sources.logs.rows import Rows
from hf_agents._sources.logs.tables import Table

_RUNS_ON = 0.8


class Clock(NamedTuple):
    """A column of steps or of times. A row whose cell cannot be read has NaN."""

    role: str
    name: str
    times: np.ndarray
    # The first step of an episode, 0 or 1, if the column counts steps. None if it only orders rows.
    start: float | None


@dataclass(eq=False)
class Marks:
    table: Table
    roles: Roles
    given: Mapping[str, Any]  # The roles that the user named.
    last_ends: bool | None  # What the user says of last rows that have no flag.
    # For each distinct transition, whether it has ended or is cut, and whether it is cut.
    stops: np.ndarray
    cut: np.ndarray
    episodes: np.ndarray | None  # Each row's episode.
    names: np.ndarray | None  # A digest of each episode's name, if they have names.
    clock: Clock | None
    places: np.ndarray | None = None  # Where each row is in the table, if not at its own number.

    def place(self, row: int) -> int:
        return int(row if self.places is None else self.places[row])

    def refuse(self, row: int, fault: str) -> NoReturn:
        self.table.refuse(self.place(row), fault)

    @property
    def counter(self) -> Clock | None:
        """The clock, if it counts steps."""
        return self.clock if self.clock and self.clock.start is not None else None

    @property
    def tells_ends(self) -> bool:
        return "terminated" in self.roles or "done" in self.roles


def clock_in(roles: Roles, numbers: Mapping[Any, np.ndarray], used: np.ndarray) -> Clock | None:
    """Return the step, or else the time, and prefer one that can be read. Parts of a time add up."""
    unread = None
    for role in (role for role in ("step", "time") if role in roles):
        first, *others = (numbers[name] for name in roles[role])
        clock = Clock(role, " + ".join(map(str, roles[role])), sum(others, first), None)
        known = clock.times if used.all() else clock.times[used]
        if np.isfinite(known).all():
            start = known.min()
            counts = role == "step" and start in (0, 1) and start < known.max()
            return clock._replace(start=start) if counts and not (known % 1).any() else clock
        unread = unread or clock
    return unread


def selected(rows: Rows, marks: Marks, order: np.ndarray) -> tuple[Rows, Marks]:
    """Return these rows, in this order."""
    return replace(rows, codes=rows.codes[order], rewards=rows.rewards[order]), replace(
        marks,
        places=order if marks.places is None else marks.places[order],
        episodes=None if marks.episodes is None else marks.episodes[order],
        clock=marks.clock and marks.clock._replace(times=marks.clock.times[order]),
    )


def continuing(rows: Rows, marks: Marks) -> np.ndarray:
    """Flag each row, but the last, whose episode goes on in the next row."""
    if marks.episodes is not None:
        return marks.episodes[1:] == marks.episodes[:-1]
    within = ~marks.stops[rows.codes[:-1]]
    if counter := marks.counter:
        steps = counter.times
        restarts = steps[1:] == counter.start
        # A count that mostly runs on past the flags, such as that of a rollout, begins no episode.
        runs_on = (steps[1:] == steps[:-1] + 1)[~within].sum() > _RUNS_ON * (~within).sum()
        if restarts.any() and not runs_on:
            return within & ~restarts
    return np.zeros_like(within) if marks.last_ends else within
