"""A log once it is read and checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hf_envs._label_spaces import AnyLabel, Labels

UNKNOWN = -2  # The successor of a row after which the log does not go on. Beside it, END is -1.


@dataclass(eq=False)
class Rows:
    """Row i is the transition `codes[i]`, with `rewards[i]`. Episodes lie one after the other."""

    space: AnyLabel
    state_labels: list[Any]  # As they were spelled, and sorted, like the actions.
    action_space: Labels
    states: np.ndarray  # For each distinct transition, as are the next two.
    actions: np.ndarray
    successors: np.ndarray
    codes: np.ndarray
    rewards: np.ndarray
    edges: np.ndarray | None = None  # Episode e has the rows `edges[e]:edges[e + 1]`.
    ids: np.ndarray | None = None  # A number for each episode that stands for its name.
    tells_successors: bool = True  # Whether the table has a column for them.
    why_no_episodes: str = ""  # Why there are no episodes, if there are none.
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
        if self.first_steps is None:
            return self.positions
        return self.positions + np.repeat(self.first_steps, np.diff(self.units))

    @cached_property
    def pairs(self) -> np.ndarray:
        """Numbers the state and the action of each distinct transition, from 0."""
        keys = (self.states.astype(np.int64) - UNKNOWN) * (self.actions.max() + 1 - UNKNOWN)
        return np.unique(keys + self.actions - UNKNOWN, return_inverse=True)[1]

    @cached_property
    def longest(self) -> int:
        return 0 if self.edges is None else int(self.steps[self.edges[1:] - 1].max()) + 1

    @property
    def units(self) -> np.ndarray:
        """The edges of the episodes, or else of the rows."""
        return np.arange(len(self.codes) + 1) if self.edges is None else self.edges
