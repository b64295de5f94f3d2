"""Optimistic Nash value iteration (Liu, Yu, Bai & Jin, 2021).

    Q± = r̂ + p̂·V± ± (sqrt(Var(r + V±)·L/n) + H·L/n),   play a coarse correlated equilibrium of Q±

Departures: those of `OptimisticLearner`, with `scale` on L. The second bonus, a share of V⁺ - V⁻, is
dropped.
"""

import numpy as np

from hf_agents._learners.baselines.bonuses import Bonus, OptimisticLearner
from hf_agents._learners.learner import Moment, Task


class NashVI(OptimisticLearner):
    suits = ("game", "total")

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.3) -> None:
        super().__init__(task, rng, scale)

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate = self.scale * (self.log_term(now) / visits)
        return Bonus(deviations=np.sqrt(rate), room=rate)
