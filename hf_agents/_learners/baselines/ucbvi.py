"""UCBVI with Bernstein bonuses (Azar, Osband & Munos, 2017).

    bonus = sqrt(8·Var(r + V')·L/n) + 14·H·L/(3n)

Departures: those of `BonusLearner`, with `scale` on L, and no correction of the variance.
"""

import numpy as np

from hf_agents._core.learner import Moment
from hf_agents._core.task import Task
from hf_agents._learners.baselines.bonuses import BonusLearner
from hf_agents._planning.sets import Sets, empirical


class UCBVI(BonusLearner):
    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.003) -> None:
        super().__init__(task, rng, scale)

    def sets(self, now: Moment) -> Sets:
        rate = self._scale * self.rate(now)
        return empirical(self._problem.counts).with_bonuses(14 * rate / 3, np.sqrt(8 * rate))
