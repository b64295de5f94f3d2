"""The learner interface: all that a learning algorithm is told, and all that it must do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hf_agents._core.layout import END, JOINT, START
from hf_agents._data.counts import Batch, reward_moments
from hf_agents._data.problem import Problem
from hf_agents._planning.empirical import EmpiricalModel
from hf_agents._policies.policy import Policy
from hf_envs._inputs import Range, as_number
from hf_envs._models import TabularGame, TabularMDP
from hf_envs._table import ModelTable, Outcomes


def _view(path: str) -> Any:
    return property(attrgetter(f"_problem.{path}"))


class Task:
    """Sizes and declared bounds, read-only. States are numbered from 0 as they are discovered.

    Attributes:
        kind: "mdp", "game" or "endless".
        horizon: The steps in an episode, or None if there is no limit.
        gamma: The discount.
        reward_range, value_range: As declared, or None.
        delta: The probability with which a guarantee may fail.
        generative: Whether the environment can be sampled at any state, with `Plan.samples`.
        is_continuous: Whether observations are real numbers, which only the default learner takes.
        num_states, max_states: How many have been discovered, and how many there can ever be.
            `max_states` may be a million on a task that shows ten, so size tables by `num_states`.
        action_shape: The actions (A, B) of the maximiser and the minimiser. B is 1 outside games.
        num_actions: The joint actions, A × B.
    """

    kind: str = _view("objective.kind")
    horizon: int | None = _view("horizon")
    gamma: float = _view("objective.gamma")
    reward_range: Range | None = _view("declared.reward_range")
    value_range: Range | None = _view("declared.value_range")
    delta: float = _view("declared.delta")
    generative: bool = _view("generative")
    is_continuous: bool = _view("index.is_continuous")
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

    @property
    def mean_rewards(self) -> np.ndarray:
        """Each pair's mean observed reward, or 0 if it is untried."""
        return reward_moments(self._problem.counts)[0]

    def empirical_model(self, untried: float | None = None) -> TabularMDP | TabularGame:
        """The maximum-likelihood model of the states found so far, as a copy that `solve` takes.

        Args:
            untried: An untried pair is a self-loop with this reward. By default it is the
                lowest reward that was declared or seen, or 0 if that is lower. The highest reward
                gives R-max.
        """
        if untried is None:
            untried = min((self.reward_range or self._problem.counts.reward_span or (0,))[0], 0)
        if self.num_states == 0:
            raise ValueError(
                "No state has been seen yet, so there is no model. Ask for it in plan()."
            )
        model = EmpiricalModel.of(self._problem.counts)
        return _tabular(self._problem, model.with_untried_staying(as_number(untried, "untried")))

    def legal_actions(self, state: int) -> list[int]:
        """The joint actions that `state` allows. A policy's weight on the others is ignored."""
        return self._problem.layout.legal(state, JOINT)

    def pair(self, state: int, action: int) -> int:
        """The number of a state and a legal joint action; state × actions + action if unmasked."""
        return self._problem.layout.first_pair[state] + self.legal_actions(state).index(action)


def _tabular(problem: Problem, model: EmpiricalModel) -> TabularMDP | TabularGame:
    size, arena, played = problem.num_states, problem.arena, model.pairs != START
    pairs, successors = model.pairs[played], model.successors[played]
    states, ended = arena.joint.owners()[pairs], successors == END
    outcomes = Outcomes.of(
        states * problem.num_actions + arena.joint.actions[pairs],
        model.probabilities[played],
        np.where(ended, states, successors),
        model.rewards[played],
        ended,
    )
    actions = tuple(problem.action_shape[side] for side in problem.sides)
    masks = tuple(np.zeros((size, width), bool) for width in actions)
    for mask, legal in zip(masks, arena, strict=False):
        mask[legal.owners(), legal.actions] = True
    initial = np.bincount(model.successors[~played], model.probabilities[~played], size)
    return (TabularGame if problem.is_game else TabularMDP)(
        ModelTable(outcomes, size, actions, legal=masks),
        None,
        problem.horizon,
        gamma=problem.objective.gamma,
        initial=initial if initial.any() else 0,
    )


def problem_of(task: Task) -> Problem:
    """The `Problem` inside a `Task`. All internal code reaches it through this function."""
    return task._problem  # noqa: SLF001


def revise(task: Task, **changes: Any) -> None:
    """Give the task a copy of its problem, with these changes."""
    task._problem = replace(task._problem, **changes)  # noqa: SLF001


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
