"""UCBVI with Bernstein bonuses (Azar, Osband & Munos, 2017).

    bonus = sqrt(8·Var(r + V')·L/n) + 14·H·L/(3n)

Departures: those of `OptimisticLearner`, with `scale` on L, and no correction of the variance.
"""

import numpy as np

from hf_agents._learners.baselines.bonuses import Bonus, OptimisticLearner
from hf_agents._learners.learner import Moment
from hf_agents._learners.task import Task


class UCBVI(OptimisticLearner):
    suits = ("mdp", "discounted", "total")

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.003) -> None:
        super().__init__(task, rng, scale)

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate = self.scale * (self.log_term(now) / visits)
        return Bonus(deviations=np.sqrt(8 * rate), room=14 * rate / 3)
