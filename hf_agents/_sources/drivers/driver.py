"""A driver plays plans in an environment, and gathers the samples. This is what all have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hf_agents._core.objectives import Objective
from hf_agents._data.counts import ROW, Samples, batch_of
from hf_agents._data.dataset import Recording
from hf_agents._data.states import StateIndex
from hf_agents._sources.drivers.assignment import Assignment

NO_EPISODE = -1
Totals = tuple[
    float, float, float
]  # An episode's total reward, its tail as in `Returns`, and its cost.
BATCH_STEPS = 8192
BATCH_SECONDS = 1  # Checkpoints and progress wait for the end of a batch, however slow a step is.


class Driver(ABC):
    """Plays assignments, and buffers the transitions until `take` is called, even after an error."""

    num_envs = 1  # How many episodes run at once.
    keeps_histories = True
    keeps_steps = False  # Whether only a run of consecutive steps may be merged into one row.

    def __init__(self, index: StateIndex, objective: Objective) -> None:
        self.index = index
        self.objective = objective
        self.interrupted = False  # Set from a signal handler, to end `play` soon.
        self.returns_wanted = 0  # How many of the next episodes are to be added to `returns`.
        self.returns: Any = []  # A list of `Totals`, or in the simulator an array of them.
        self.recording = Recording()  # Of one environment. The collector hands over the dataset's.
        self._rows: Any = bytearray()  # Any buffer of type `ROW`.
        self._starts: Any = []
        self._episodes = 0

    @abstractmethod
    def position(self) -> tuple[int, int]:
        """The current state and step, after starting an episode if none is running."""

    @abstractmethod
    def play(self, assignment: Assignment, steps: int, episodes: int) -> None:
        """Play until the assignment ends, or for at most `steps` and `episodes`. It may stop sooner."""

    @abstractmethod
    def begun(self) -> int:
        """How many running episodes have taken a step."""

    @abstractmethod
    def forget_episodes(self) -> int:
        """Drop the running episodes, and return how many of them had taken a step."""

    def restart(self) -> None:
        """Abandon the running episodes, which count as finished."""
        self._episodes += self.forget_episodes()

    def take(self) -> Samples:
        """Hand over what has been played since the last call."""
        rows, starts = np.frombuffer(self._rows, ROW), np.array(self._starts, np.int64)
        batch = batch_of(rows, starts, self._episodes, self.index.layout)
        self._rows, self._starts, self._episodes = bytearray(), [], 0
        costs = rows["cost"].copy() if self.objective.has_cost_limit else None
        return Samples(batch, costs, rows["history"] if self.keeps_histories else None)

    def _return(self, total: float, cost: float, steps: int, terminated: bool) -> Totals:
        return total, 0.0 if terminated else self.objective.tail_after(steps), cost

    def _end_episode(self, steps: int, terminated: bool, truncated: bool) -> None:
        """Count an episode. If it neither terminated nor was truncated, the plan cut it short."""
        self._episodes += 1
        if (terminated or truncated) and (error := self._early_ending(steps, terminated)):
            raise error

    def _early_ending(self, step: int, terminated: bool) -> ValueError | None:
        """The error to raise if the environment may not end an episode after `step` steps."""
        horizon = self.objective.horizon
        if not self.objective.has_values:
            return ValueError(
                "The environment ended an episode, but this learner is for tasks that never end. "
                "Use an episodic learner, such as horizon-free, and give a horizon."
            )
        if terminated or horizon is None or step >= horizon:
            return None
        return ValueError(
            f"The environment truncated an episode after {step} steps, before the horizon of "
            f"{horizon}. Pass horizon={step}, or raise the environment's time limit."
        )
