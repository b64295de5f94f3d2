"""What a table says about the order of its rows: episodes, flags, steps and times."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_agents._sources.logs.headers import Roles, cure
from hf_agents._sources.logs.tables import Table


class Clock(NamedTuple):
    """A column of steps or of times, with an entry for each row of the table."""

    role: str
    name: str
    times: np.ndarray
    # The first step of an episode, 0 or 1, if the column counts steps. None if it only orders rows.
    start: float | None


def clocks_in(
    table: Table, roles: Roles, numbers: Mapping[Any, np.ndarray], used: np.ndarray
) -> list[Clock]:
    """The step and the time, where they can be read. A date and a time of day are added up."""
    clocks = []
    for role in (role for role in ("step", "time") if role in roles):
        name, times = (
            " + ".join(map(str, roles[role])),
            reduce(np.add, map(numbers.__getitem__, roles[role])),
        )
        known = times if used.all() else times[used]
        if not np.isfinite(known).all():
            row = (used & ~np.isfinite(times)).argmax()
            table.doubts.append(
                f"The order of the rows is not checked against {name}, which in row {row + 1:,} is "
                "no number or date like 2024-01-31 09:00. Write it so, or make sure of the order "
                f"and pass {cure({role: None})}."
            )
            continue
        start = known.min()
        counts = (
            role == "step" and start in (0, 1) and start < known.max() and not (known % 1).any()
        )
        clocks.append(Clock(role, name, times, start if counts else None))
    return clocks


@dataclass(eq=False)
class Marks:
    table: Table
    roles: Roles
    given: Mapping[str, Any]  # The roles that the user named.
    last_ends: bool | None  # What the user says of last rows that have no flag.
    # For each distinct transition, whether it is flagged as ended or cut, and whether as cut.
    stops: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    cut: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    places: np.ndarray | None = None  # Where each row is in the table, if not at its own number.
    episodes: np.ndarray | None = None  # Each row's episode.
    names: np.ndarray | None = None  # A digest of each episode's name, if they have names.
    clocks: list[Clock] = field(default_factory=list)  # The first of them orders the rows.

    def place(self, row: int) -> int:
        return int(row if self.places is None else self.places[row])

    def refuse(self, row: int, fault: str) -> NoReturn:
        self.table.refuse(self.place(row), fault)

    def times(self, clock: Clock) -> np.ndarray:
        """The clock's entry for each row, in their present order."""
        return clock.times if self.places is None else clock.times[self.places]

    @property
    def counter(self) -> Clock | None:
        """The clock that counts steps, if one does."""
        return next((clock for clock in self.clocks if clock.start is not None), None)

    @property
    def tells_ends(self) -> bool:
        return "terminated" in self.roles or "done" in self.roles
