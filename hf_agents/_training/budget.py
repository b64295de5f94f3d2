"""The limits of one call to `learn`, and checks that they make sense and can be reached."""

import math
from typing import Any, NamedTuple

from hf_agents._bounds.attainable import missing_declaration
from hf_agents._bounds.checks.declarations import require_reward_range
from hf_agents._data.dataset import Dataset
from hf_agents._learners.learner import Learner
from hf_agents._learners.registry import names_that_suit
from hf_agents._sources.drivers.assignment import UNLIMITED
from hf_agents._training.collector import Collector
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

    def episodes_used_and_left(self) -> tuple[int, float]:
        """The episodes used, and those left. Steps are converted at the recent length of an episode."""
        data, (steps, episodes) = self._data, self._measured_at
        if data.episodes >= episodes + _ENOUGH_EPISODES:
            self._length = (data.timesteps - steps) / (data.episodes - episodes)
            self._measured_at = data.timesteps, data.episodes
        length = self._length or (data.timesteps + 1) / (data.episodes + 1)
        return data.episodes - self._first_episode, min(
            math.inf if self._budget.steps is None else self.steps / length,
            math.inf if self._budget.episodes is None else self.episodes,
        )


def _left(limit: int | None, used: int) -> int:
    return UNLIMITED if limit is None else min(limit - used, UNLIMITED)


def require_reachable(learner: Learner, name: str, budget: Budget) -> None:
    needed = learner.episodes_needed(budget.epsilon)
    if needed is not None and needed > _REACHABLE_EPISODES and not budget.capped:
        raise ValueError(
            f"With these constants {name} needs {needed:.3g} episodes, which is out of reach. "
            "Cap it with episodes (--episodes), or use the practical preset."
        )


def unattainable(reason: str) -> ValueError:
    return ValueError(
        f"The gap cannot close to epsilon. {reason} Or give a second budget, such as episodes."
    )


def require_sensible(budget: Budget, collector: Collector, name: str, certifiable: bool) -> None:
    problem, learner = collector.problem, collector.learner
    if problem.kind == "endless" and (budget.episodes is not None or budget.epsilon is not None):
        raise ValueError(
            f"{name} learns a task that never ends, where episodes and epsilon have no meaning. "
            "Give total_timesteps (--steps). The learners for episodes are: "
            f"{names_that_suit('mdp')}."
        )
    if budget.epsilon is not None and not learner.staged:
        if not (budget.capped and certifiable):
            require_reward_range(problem)
        if not budget.capped and problem.objective.constrained and not problem.declared.cost_range:
            raise unattainable("A proof of safety needs cost_range (--cost-range).")
        if not budget.capped and (reason := missing_declaration(problem)):
            raise unattainable(reason)
        if not (learner.closes_gap or budget.capped):
            raise ValueError(
                f"{name} may never close the gap to epsilon. Add a second budget, episodes or "
                "total_timesteps, or use horizon-free."
            )
    require_reachable(learner, name, budget)
