"""The limits of one call to `learn`, and checks that they make sense and can be reached."""

import math
from typing import Any, NamedTuple

from hf_agents._bounds.certificate import nothing_is_proved
from hf_agents._bounds.checks.declarations import require_reward_range
from hf_agents._bounds.obstacles import missing_declaration
from hf_agents._data.dataset import Dataset
from hf_agents._learners.learner import Learner, problem_of
from hf_agents._learners.registry import names_that_suit
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_envs._inputs import as_count, as_positive

_REACHABLE_EPISODES = 1e9
_ENOUGH_EPISODES = 30  # To show their mean length.


class Budget(NamedTuple):
    """The limits of one call. The first to be reached ends it."""

    steps: int | None
    episodes: int | None
    epsilon: float | None

    @classmethod
    def of(cls, steps: Any, episodes: Any, epsilon: Any) -> "Budget":
        if steps is None and episodes is None and epsilon is None:
            raise ValueError(
                "Learning needs a budget. Give total_timesteps, episodes or epsilon "
                "(--steps, --episodes or --epsilon)."
            )
        return cls(
            None if steps is None else as_count(steps, "The number of steps", 0),
            None if episodes is None else as_count(episodes, "episodes", 0),
            None if epsilon is None else as_positive(epsilon, "epsilon"),
        )

    @property
    def capped(self) -> bool:
        return self.steps is not None or self.episodes is not None


class EpisodeBudget(NamedTuple):
    used: int
    left: float  # It is infinite if only epsilon limits the call.


class Allowance:
    """What is left of a budget, as the dataset grows."""

    def __init__(self, budget: Budget, data: Dataset) -> None:
        self._budget, self._data = budget, data
        self._first_step, self._first_episode = self._measured_at = data.timesteps, data.episodes
        self._length = 0.0

    @property
    def steps(self) -> int:
        return _left(self._budget.steps, self._data.timesteps - self._first_step)

    @property
    def episodes(self) -> int:
        return _left(self._budget.episodes, self._data.episodes - self._first_episode)

    def in_episodes(self) -> EpisodeBudget:
        """Steps are converted at the recent length of an episode."""
        data, (steps, episodes) = self._data, self._measured_at
        if data.episodes >= episodes + _ENOUGH_EPISODES:
            self._length = (data.timesteps - steps) / (data.episodes - episodes)
            self._measured_at = data.timesteps, data.episodes
        length = self._length or (data.timesteps + 1) / (data.episodes + 1)
        left = min(
            math.inf if self._budget.steps is None else self.steps / length,
            math.inf if self._budget.episodes is None else self.episodes,
        )
        return EpisodeBudget(data.episodes - self._first_episode, left)


def _left(limit: int | None, used: int) -> int:
    return UNLIMITED if limit is None else min(limit - used, UNLIMITED)


def require_reachable(learner: Learner, name: str, budget: Budget) -> None:
    needed = learner.episodes_needed(budget.epsilon)
    if needed is not None and needed > _REACHABLE_EPISODES and not budget.capped:
        raise ValueError(
            f"With these constants {name} needs {needed:.3g} episodes, which is out of reach. "
            "Cap it with episodes (--episodes), or use the practical preset."
        )


def gap_cannot_close(reason: str) -> ValueError:
    return ValueError(
        f"The gap cannot close to epsilon. {reason} Or give a second budget, such as episodes."
    )


def require_sensible(budget: Budget, learner: Learner, name: str) -> None:
    problem = problem_of(learner.task)
    if not problem.objective.is_episodic and (
        budget.episodes is not None or budget.epsilon is not None
    ):
        raise ValueError(
            f"{name} learns a task that never ends, where episodes and epsilon have no meaning. "
            "Give total_timesteps (--steps). The learners for episodes are: "
            f"{names_that_suit('mdp')}."
        )
    if budget.epsilon is not None and not problem.index.is_tabular:
        raise nothing_is_proved()
    if budget.epsilon is not None and not learner.staged:
        if not (budget.capped and problem.declared.can_certify):
            require_reward_range(problem)
        if (
            not budget.capped
            and problem.objective.has_cost_limit
            and not problem.declared.cost_range
        ):
            raise gap_cannot_close("A proof of safety needs cost_range (--cost-range).")
        if not budget.capped and (reason := missing_declaration(problem)):
            raise gap_cannot_close(reason)
        if not (learner.closes_gap or budget.capped):
            raise ValueError(
                f"{name} may never close the gap to epsilon. Add a second budget, episodes or "
                "total_timesteps, or use horizon-free."
            )
    require_reachable(learner, name, budget)
