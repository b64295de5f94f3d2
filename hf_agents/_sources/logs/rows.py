"""The rows of a log, while they are being read and once they are checked."""

from collections.abc import Container
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from hf_agents._sources.logs.headers import Roles
from hf_agents._sources.logs.tables import Table
from hf_envs._labels import AnyLabel, Labels

UNKNOWN = -2  # The successor of a row after which the log does not go on. Beside it, END is -1.
_RUNS_ON = 0.8  # A count that runs on past this share of the flags does not count within episodes.


@dataclass(eq=False)
class Rows:
    """A log that is read and checked, with its episodes one after the other.

    Each distinct transition is stored once, in `states`, `actions` and `successors`. Row i is the
    transition `codes[i]`, with the reward `rewards[i]`.
    """

    space: AnyLabel
    state_labels: list[Any]  # As they were spelled, and sorted, like the actions.
    action_space: Labels
    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray
    codes: np.ndarray
    rewards: np.ndarray
    edges: np.ndarray | None = None  # Episode e has the rows `edges[e]:edges[e + 1]`.
    ids: np.ndarray | None = None  # A number for each episode that stands for its name.
    tells_successors: bool = True  # Whether the table has a column for them.
    why_no_episodes: str = ""
    first_steps: np.ndarray | None = None  # Each episode's, if the beginnings of some are missing.
    terminal_states: tuple[Any, ...] = ()  # Those that were inferred, in a log with no flag.
    reading: str = ""  # How the table was read, in words.
    costs: np.ndarray | None = None
    why_no_costs: str = ""
    repeats: str | None = None  # What to do with episodes that an agent may already have.

    @cached_property
    def positions(self) -> np.ndarray:
        """The position of each row in its episode. Without episodes it is 0."""
        if self.edges is None:
            return np.zeros(len(self.codes), np.int32)
        firsts = np.repeat(self.edges[:-1].astype(np.int32), np.diff(self.edges))
        return np.arange(len(self.codes), dtype=np.int32) - firsts

    @cached_property
    def steps(self) -> np.ndarray:
        """The time step of each row, which is its position unless its episode began late."""
        if self.first_steps is None:
            return self.positions
        return self.positions + np.repeat(self.first_steps, np.diff(self.units))

    @cached_property
    def pairs(self) -> np.ndarray:
        """The number of the state-action pair of each distinct transition."""
        keys = (self.states.astype(np.int64) - UNKNOWN) * (self.actions.max() + 1 - UNKNOWN)
        return np.unique(keys + self.actions - UNKNOWN, return_inverse=True)[1]

    @cached_property
    def longest(self) -> int:
        """The number of steps in the longest episode."""
        return 0 if self.edges is None else int(self.steps[self.edges[1:] - 1].max()) + 1

    @property
    def units(self) -> np.ndarray:
        """The edges of the episodes. In a log that has none, each row counts as one."""
        return np.arange(len(self.codes) + 1) if self.edges is None else self.edges


class Clock(NamedTuple):
    """A column of steps or of times. A row whose cell cannot be read has NaN."""

    role: str
    name: str
    times: np.ndarray
    first_step: float | None = None  # 0 or 1 if it counts steps, and None if it only orders rows.


@dataclass(eq=False, kw_only=True)
class Draft(Rows):
    """Rows that are still being read, with what the table says about their order and episodes.

    Attributes:
        named_roles: The roles whose columns the user named.
        all_terminated: Whether the user says that every episode terminated, or that none did.
        done: Flags the distinct transitions that terminated or were truncated.
        truncated: Flags those that were truncated.
        episodes: The episode of each row, if the table has a column for it.
        name_digests: A digest of each episode's name, if they have names and not numbers.
        table_rows: Where each row is in the table, once some were moved or left out.
    """

    table: Table
    roles: Roles
    named_roles: Container[str]
    all_terminated: bool | None
    done: np.ndarray
    truncated: np.ndarray
    episodes: np.ndarray | None
    name_digests: np.ndarray | None
    clock: Clock | None
    table_rows: np.ndarray | None = None

    @property
    def step_counter(self) -> Clock | None:
        """The clock, if it counts steps."""
        return self.clock if self.clock and self.clock.first_step is not None else None

    @property
    def tells_terminations(self) -> bool:
        return "terminated" in self.roles or "done" in self.roles

    def table_row(self, row: int) -> int:
        return int(row if self.table_rows is None else self.table_rows[row])

    def row_name(self, row: int) -> str:
        """Name a row as the user would count it in the table."""
        return f"row {self.table_row(row) + 1:,}"

    def refuse(self, row: int, fault: str) -> NoReturn:
        self.table.refuse(self.table_row(row), fault)

    def selected(self, order: np.ndarray) -> "Draft":
        """Return these rows, in this order."""
        return replace(
            self,
            codes=self.codes[order],
            rewards=self.rewards[order],
            table_rows=order if self.table_rows is None else self.table_rows[order],
            episodes=None if self.episodes is None else self.episodes[order],
            clock=self.clock and self.clock._replace(times=self.clock.times[order]),
        )

    def continuing(self) -> np.ndarray:
        """Flag each row, but the last, whose episode goes on in the next row."""
        if self.episodes is not None:
            return self.episodes[1:] == self.episodes[:-1]
        done = self.done[self.codes[:-1]]
        if counter := self.step_counter:
            steps = counter.times
            restarts = steps[1:] == counter.first_step
            runs_on = (steps[1:] == steps[:-1] + 1)[done].sum() > _RUNS_ON * done.sum()
            if restarts.any() and not runs_on:
                return ~done & ~restarts
        return np.zeros_like(done) if self.all_terminated else ~done

    def finished(self) -> Rows:
        """Return the rows alone, so that the table and its other columns can be freed."""
        return Rows(**{field.name: getattr(self, field.name) for field in fields(Rows)})
