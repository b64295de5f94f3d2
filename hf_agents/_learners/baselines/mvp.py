"""Monotonic value propagation (Zhang, Ji & Du, 2021), with the constants of Zhang et al. (2024).

    bonus = c1·sqrt(Var(V')·L/n) + c2·sqrt(r̂·L/n) + c3·L/n,   c1 = 460/9, c2 = 2√2, c3 = 544/9

Departures: those of `BonusLearner`, with `scale` on the whole bonus. The variance includes the
reward's. The paper's rewards lie in [0, 1]; here |r̂| is taken times the size of a reward.
"""

import math

import numpy as np

from hf_agents._core.counts import reward_moments
from hf_agents._core.learner import Moment
from hf_agents._core.task import Task
from hf_agents._learners.baselines.bonuses import BonusLearner
from hf_agents._planning.limits import working_limits
from hf_agents._planning.sets import Sets, empirical

C1, C2, C3 = 460 / 9, 2 * math.sqrt(2), 544 / 9


class MVP(BonusLearner):
    def __init__(self, task: Task, rng: np.random.Generator, scale: float = 0.0003) -> None:
        super().__init__(task, rng, scale)

    def sets(self, now: Moment) -> Sets:
        problem, rate = self._problem, self.rate(now)
        sets, (means, _) = empirical(problem.counts), reward_moments(problem.counts)
        size = max(working_limits(problem, side).reward for side in (0, 1))
        extra = np.append(self._scale * C2 * np.sqrt(np.abs(means) * size * rate), 0)
        sets = sets._replace(rewards=sets.rewards + extra[sets.owners()])
        return sets.with_bonuses(self._scale * C3 * rate, self._scale * C1 * np.sqrt(rate))
