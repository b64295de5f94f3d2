"""A log once it is read and checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hf_envs._labels import AnyLabel

UNKNOWN = -2  # The successor of a row after which the log does not go on. Beside it, END is -1.


@dataclass(eq=False)
class Rows:
    """Row i is the transition `codes[i]`, with `rewards[i]`. Episodes lie one after the other."""

    space: AnyLabel
    state_labels: list[Any]  # Sorted, like the actions.
    action_labels: list[Any]
    states: np.ndarray  # For each distinct transition, as are the next two.
    actions: np.ndarray
    successors: np.ndarray
    codes: np.ndarray
    rewards: np.ndarray
    edges: np.ndarray | None = None  # Episode e has the rows `edges[e]:edges[e + 1]`.
    ids: np.ndarray | None = None  # A number for each episode that stands for its name.
    tells_successors: bool = True  # Whether the table has a column for them.
    why_no_episodes: str = ""  # Why there are no episodes, if there are none.

    @cached_property
    def steps(self) -> np.ndarray:
        """The step of each row. Without episodes it is 0."""
        if self.edges is None:
            return np.zeros(len(self.codes), np.int32)
        firsts = np.repeat(self.edges[:-1].astype(np.int32), np.diff(self.edges))
        return np.arange(len(self.codes), dtype=np.int32) - firsts

    @property
    def longest(self) -> int:
        return 0 if self.edges is None else int(np.diff(self.edges).max(initial=0))

    @property
    def units(self) -> np.ndarray:
        """The edges of the episodes, or else of the rows."""
        return np.arange(len(self.codes) + 1) if self.edges is None else self.edges
