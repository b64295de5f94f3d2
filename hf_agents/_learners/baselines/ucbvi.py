"""UCBVI with Bernstein bonuses (Azar, Osband & Munos, 2017).

    bonus = sqrt(8·Var(r + V')·L/n) + 14·span·L/(3n)

Departures: L is scaled down, the span of the values replaces H, the correction of the variance is
dropped, and plans are renewed mid-episode.
"""

import numpy as np

from hf_agents._core.learner import Moment
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets, empirical
from hf_agents._learners.baselines.bonuses import BonusLearner


class UCBVI(BonusLearner):
    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.003) -> None:
        super().__init__(task, rng, scale)

    def sets(self, now: Moment, span: float) -> Sets:
        rate = self.rate(now)
        return empirical(self.task._counts).with_bonuses(14 * span * rate / 3, np.sqrt(8 * rate))
