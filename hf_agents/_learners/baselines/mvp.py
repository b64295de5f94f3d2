"""Monotonic value propagation (Zhang, Ji & Du, 2021), with the constants of Zhang et al. (2024).

    bonus = c1·sqrt(Var(V')·L/n) + c2·sqrt(r̂·L/n) + c3·L/n,   c1 = 460/9, c2 = 2√2, c3 = 544/9

Departures: L is scaled down, and the variance includes the reward's. The paper's values lie in
[0, 1]; here the bonus is in units of their span, and |r̂| admits negative rewards. With a scaled L
the printed c3 would vanish beside c1², so it is scaled by the square root instead.
"""

import math

import numpy as np

from hf_agents._core.learner import Moment
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets, empirical, reward_moments
from hf_agents._learners.baselines.bonuses import BonusLearner

C1, C2, C3 = 460 / 9, 2 * math.sqrt(2), 544 / 9


class MVP(BonusLearner):
    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 1e-5) -> None:
        super().__init__(task, rng, scale)

    def sets(self, now: Moment, span: float) -> Sets:
        rate, (means, _) = self.rate(now), reward_moments(self.task._counts)
        bonuses = C2 * np.sqrt(np.abs(means) * span * rate) + C3 * span * rate / math.sqrt(
            self._scale
        )
        return empirical(self.task._counts).with_bonuses(bonuses, C1 * np.sqrt(rate))
