"""The learner interface: all that a learning algorithm sees, and all that it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hf_agents._data.counts import Batch
from hf_agents._data.problem import Problem
from hf_agents._learners.task import Task, problem_of
from hf_agents._policies.policy import Policy


class Moment(NamedTuple):
    """The current state and the progress of training, when a learner is asked for a plan."""

    state: int
    step: int  # Within the episode, from 0.
    episodes: int  # Finished so far.
    timesteps: int  # Played so far.
    epsilon: float | None  # The accuracy that `learn` was asked for.


@dataclass(frozen=True)
class Plan:
    """A policy to follow, over joint actions in a game, until the first of its limits.

    A plan also ends on reaching a state that was discovered after it was made.

    Attributes:
        visits: The most times to play each pair: one number, or one for each `Task.pair`.
        steps, episodes: The most steps to play, and episodes to finish.
        patience: If given, a pair that has used up its `visits`, or a new state, need not end the
            plan. The state's least-tried pair is played instead, provided that it is untried or
            that the plan has lasted fewer than `patience` steps.
        cutoff: Abandon any episode that has lasted this many steps.
        restart: Abandon the current episode first.
        ordered: Report the transitions in the order in which they happened.
        samples: Instead of playing, draw this many samples of every pair; see `Task.generative`.
    """

    policy: Policy
    visits: int | np.ndarray | None = None
    steps: int | None = None
    episodes: int | None = None
    patience: int | None = None
    cutoff: int | None = None
    restart: bool = False
    ordered: bool = False
    samples: int | None = None


class Learner(ABC):
    """A learning algorithm. It sees sizes, declared bounds and samples, and never an environment.

    Its options are keyword arguments of `__init__`. It draws all its randomness from `rng`.
    """

    # Any of "mdp", "game" and "endless"; "discounted" too if it uses `task.gamma`; and "total" if it
    # can learn the total reward until the end, with no horizon and no discount.
    suits: ClassVar[tuple[str, ...]] = ("mdp",)
    closes_gap: ClassVar[bool] = False  # Whether `learn(epsilon=...)` is sure to end.
    staged: ClassVar[bool] = False  # Whether it ends by itself, with epsilon as its accuracy.

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        self.task = task
        self.rng = rng

    @abstractmethod
    def plan(self, now: Moment) -> Plan | None:
        """What to play next, or None to stop. It may be asked before the last plan has ended."""

    def observe(self, batch: Batch) -> None:  # noqa: B027
        """Learn from a batch of transitions. One plan can produce several batches."""

    @abstractmethod
    def recommend(self) -> Policy | tuple[Policy, Policy]:
        """The best policy so far; in a game, the maximiser's and the minimiser's."""

    def state_dict(self) -> dict[str, Any]:
        """What to save beyond `task` and `rng`: dicts, lists, tuples, strings, numbers, arrays."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        """The inverse of `state_dict`."""

    def episodes_needed(self, epsilon: float | None) -> float | None:
        """The most episodes that a staged learner takes to reach its end."""
        return None

    def status(self) -> str:
        """A few words to show beside the progress."""
        return ""


class BuiltInLearner(Learner):
    """A learner that reads the agent's `Problem`, so that it needs no counts of its own."""

    @property
    def _problem(self) -> Problem:
        return problem_of(self.task)
