"""Optimistic Nash value iteration (Liu, Yu, Bai & Jin, 2021).

    Q± = r̂ + p̂·V± ± (sqrt(Var(r + V±)·L/n) + H·L/n),   play a coarse correlated equilibrium of Q±

Departures: those of `BonusLearner`, with `scale` on L. The second bonus, a share of V⁺ - V⁻, is
dropped.
"""

import numpy as np

from hf_agents._core.learner import Moment, Plan
from hf_agents._core.task import Task
from hf_agents._learners.baselines.bonuses import BonusLearner
from hf_agents._learners.pacing import optimistic_limits, until_grown
from hf_agents._planning.correlated import plan_jointly, require_short_horizon
from hf_agents._planning.sets import Sets, empirical


class NashVI(BonusLearner):
    suits = ("game",)

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.3) -> None:
        super().__init__(task, rng, scale)
        require_short_horizon(self._problem)

    def sets(self, now: Moment) -> Sets:
        rate = self._scale * self.rate(now)
        return empirical(self._problem.counts).with_bonuses(rate, np.sqrt(rate))

    def plan(self, now: Moment) -> Plan:
        sets = self.sets(now)
        limits = [optimistic_limits(self._problem, side, now.episodes) for side in (0, 1)]
        *_, joint = plan_jointly(self._problem, (sets, sets), limits)
        return until_grown(self._problem, joint, now)
