"""Monotonic value propagation (Zhang, Ji & Du, 2021), with the constants of Zhang et al. (2024).

    bonus = c1·sqrt(Var(V')·L/n) + c2·sqrt(r̂·L/n) + c3·L/n,   c1 = 460/9, c2 = 2√2, c3 = 544/9

Departures: those of `OptimisticLearner`, with `scale` on the whole bonus. The variance includes the
reward's. The paper's rewards lie in [0, 1]; here |r̂| is taken times the size of a reward.
"""

import math

import numpy as np

from hf_agents._learners.baselines.bonuses import Bonus, OptimisticLearner
from hf_agents._learners.learner import Moment, Task

C1, C2, C3 = 460 / 9, 2 * math.sqrt(2), 544 / 9


class MVP(OptimisticLearner):
    suits = ("mdp", "discounted", "total")

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.0003) -> None:
        super().__init__(task, rng, scale)

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate, means = self.log_term(now) / visits, np.abs(self.task.mean_rewards)
        return Bonus(
            reward=self.scale * C2 * np.sqrt(means * self.reward_size * rate),
            deviations=self.scale * C1 * np.sqrt(rate),
            room=self.scale * C3 * rate,
        )
