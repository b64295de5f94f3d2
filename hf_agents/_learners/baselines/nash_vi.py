"""Optimistic Nash value iteration (Liu, Yu, Bai & Jin, 2021).

    Q± = r̂ + p̂·V± ± (sqrt(Var(r + V±)·L/n) + span·L/n),   play a coarse correlated equilibrium of Q±

Departures: L is scaled down, the span of the values replaces the powers of H, the second bonus
(a share of V⁺ - V⁻) is dropped, and plans are renewed mid-episode.
"""

import numpy as np

from hf_agents._core.learner import Moment, Plan
from hf_agents._core.task import Task
from hf_agents._estimation.sets import Sets, empirical
from hf_agents._learners.baselines.bonuses import BonusLearner, value_span
from hf_agents._learners.pacing import hopeful_limits, until_grown
from hf_agents._planning.correlated import plan_jointly, require_short_horizon


class NashVI(BonusLearner):
    suits = ("game",)

    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.01) -> None:
        super().__init__(task, rng, scale)
        require_short_horizon(task)

    def sets(self, now: Moment, span: float) -> Sets:
        rate = self.rate(now)
        return empirical(self.task._counts).with_bonuses(span * rate, np.sqrt(rate))

    def plan(self, now: Moment) -> Plan:
        sets = self.sets(now, value_span(self.task, now, self.task._steps))
        limits = [hopeful_limits(self.task, side, now.episodes) for side in (0, 1)]
        *_, joint = plan_jointly(self.task, (sets, sets), limits)
        return until_grown(self.task, joint, now)
