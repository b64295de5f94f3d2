"""What a learner is told about its problem."""

from operator import attrgetter
from typing import Any

import numpy as np

from hf_agents._core.layout import JOINT
from hf_agents._core.problem import Problem
from hf_envs._inputs import Range


def _view(path: str) -> Any:
    return property(attrgetter(f"_problem.{path}"))


class Task:
    """Sizes and declared bounds, read-only. States are numbered from 0 as they are discovered.

    Attributes:
        kind: "mdp", "game" or "endless".
        horizon: The steps in an episode, or None if endless.
        reward_range, value_range: As declared, or None.
        delta: The probability with which a guarantee may fail.
        generative: Whether the environment can be sampled at any state, with `Plan.samples`.
        num_states, max_states: How many have been discovered, and how many there can ever be.
        action_shape: The actions (A, B) of the maximiser and the minimiser. B is 1 outside games.
        num_actions: The joint actions, A × B.
    """

    kind: str = _view("kind")
    horizon: int | None = _view("horizon")
    reward_range: Range | None = _view("declared.reward_range")
    value_range: Range | None = _view("declared.value_range")
    delta: float = _view("declared.delta")
    generative: bool = _view("generative")
    num_states: int = _view("num_states")
    max_states: int = _view("index.capacity")
    action_shape: tuple[int, int] = _view("action_shape")
    num_actions: int = _view("num_actions")

    def __init__(self, problem: Problem) -> None:
        self._problem = problem

    @property
    def visits(self) -> np.ndarray:
        """How often each pair has been played."""
        return self._problem.counts.visits.copy()

    def legal_actions(self, state: int) -> list[int]:
        """The joint actions that `state` allows. A policy's weight on the others is ignored."""
        return self._problem.index.layout.legal(state, JOINT)

    def pair(self, state: int, action: int) -> int:
        """The number of a state and a legal joint action; state × actions + action if unmasked."""
        return self._problem.index.layout.first_pair[state] + self.legal_actions(state).index(
            action
        )


def problem_of(task: Task) -> Problem:
    """The project's one way behind a task's public face."""
    return task._problem  # noqa: SLF001
