"""The loop shared by the baselines that add a bonus to the empirical model."""

import math
from abc import abstractmethod

import numpy as np

from hf_agents._core.learner import Moment, Plan
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets
from hf_agents._learners.model_based import ModelBased
from hf_agents._learners.pacing import exploring_horizon, hopeful_limits, until_grown
from hf_agents._planning.estimates import plan_for
from hf_agents._planning.limits import unseen_worth, value_cap
from hf_envs._inputs import as_positive


def value_span(task: Task, now: Moment, horizon: int) -> float:
    """The range of values, which takes the place of H in the papers' bonuses."""
    ends = [hopeful_limits(task, side, now.episodes) for side in (0, 1)]
    return sum(max(unseen_worth(limits, value_cap(limits, horizon - 1)), 0) for limits in ends)


class BonusLearner(ModelBased):
    """Optimistic value iteration, paced like the default learner. `scale` multiplies the logarithm."""

    def __init__(self, task: Task, rng: np.random.Generator, scale: float) -> None:
        super().__init__(task, rng)
        self._scale = as_positive(scale, "scale")

    @abstractmethod
    def sets(self, now: Moment, span: float) -> Sets:
        """The empirical model with the learner's bonuses."""

    def rate(self, now: Moment) -> np.ndarray:
        """L/n for each pair, where L = ln(S·A·K/delta), scaled."""
        visits = np.maximum(self.task.visits, 1)
        return self._scale * math.log(len(visits) * (now.episodes + 1) / self.task.delta) / visits

    def plan(self, now: Moment) -> Plan:
        task, horizon = self.task, exploring_horizon(self.task, now)
        sets, limits = (
            self.sets(now, value_span(task, now, horizon)),
            hopeful_limits(task, 0, now.episodes),
        )
        greedy = plan_for(task, sets, 0, horizon=horizon, limits=limits).free
        return until_grown(task, greedy, now, cutoff=horizon)
