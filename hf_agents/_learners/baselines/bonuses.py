"""The loop shared by the baselines that add a bonus to the empirical model."""

import math
from abc import abstractmethod

import numpy as np

from hf_agents._core.learner import Moment, Plan
from hf_agents._core.task import Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._planning.sets import Sets
from hf_envs._inputs import as_positive


class BonusLearner(ModelBased):
    """Optimistic value iteration, with the default learner's pace and limits.

    The printed bonuses are far too wide to learn quickly, so `scale` shrinks them. And where a paper
    has H for the most that an error can cost, these have the room up to the best outcome.
    """

    def __init__(self, task: Task, rng: np.random.Generator, scale: float) -> None:
        super().__init__(task, rng)
        self._scale = as_positive(scale, "scale")

    @abstractmethod
    def sets(self, now: Moment) -> Sets:
        """The empirical model with the learner's bonuses."""

    def rate(self, now: Moment) -> np.ndarray:
        """L/n for each pair, where L = ln(S·A·K/delta)."""
        visits = np.maximum(self._problem.counts.visits, 1)
        return math.log(len(visits) * (now.episodes + 1) / self._problem.declared.delta) / visits

    def plan(self, now: Moment) -> Plan:
        return self._explore(self.sets(now), now)
