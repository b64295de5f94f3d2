"""UCBVI with Bernstein bonuses (Azar, Osband & Munos, 2017).

    bonus = sqrt(8·Var(r + V')·L/n) + 14·H·L/(3n)

Departures: those of `OptimisticLearner`, with `scale` on L, and no correction of the variance.

With `as_printed` it is the paper's Algorithms 1, 2 and 4. It replans after every episode, caps Q at H,
and recommends the policy that it would play next. With L = ln(5·S·A·T/δ) and rewards in [0, 1],

    bonus = sqrt(8·Var(V')·L/n) + 14·H·L/(3n) + sqrt(8·H²/n)

Departures: T is the number of steps so far, with one more episode. The rewards are estimated, and other
ranges are scaled. The last term is the paper's until a state has had 1e4·H·S²·A·L² visits, and stays so
here. Q is not kept below its last value, which would take a table for every step. Ties at the cap go to
the action that is best without it.
"""

import math

import numpy as np

from hf_agents._learners.baselines.bonuses import Bonus, OptimisticLearner
from hf_agents._learners.endless.epochs import reward_scale
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import require_episodic
from hf_agents._planning.on_counts import plan_for
from hf_agents._planning.robust.limits import Limits
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy
from hf_envs._inputs import as_flag


class UCBVI(OptimisticLearner):
    suits = ("mdp", "discounted", "total")

    def __init__(
        self, task: Task, rng: np.random.Generator, scale: float = 0.003, as_printed: bool = False
    ) -> None:
        super().__init__(task, rng, scale)
        self._as_printed = as_flag(as_printed, "as_printed")
        if self._as_printed:
            require_episodic(self._problem, tuned=scale != 0.003)

    def plan(self, now: Moment) -> Plan:
        if self._as_printed:
            return Plan(self._problem.policy(self._printed_strategy()), episodes=1)
        return super().plan(now)

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        if self._as_printed:
            return self._problem.recommendation(self._printed_strategy())
        return super().recommend()

    def _printed_strategy(self) -> Strategy:
        problem, (low, width) = self._problem, reward_scale(self._problem)
        horizon, visits = problem.steps, np.maximum(problem.counts.visits, 1)
        pairs, steps = (
            problem.index.capacity * problem.num_actions,
            problem.data.timesteps + horizon,
        )
        log_term = math.log(5 * pairs * steps / self.task.delta)
        extra = width * horizon * (14 * log_term / (3 * visits) + np.sqrt(8 / visits))
        sets = self._sets(np.array([extra, np.sqrt(8 * log_term / visits), 0 * extra]), 0)
        # A huge reward limit keeps the bonus from saturating, so that only the cap at H binds.
        limits = Limits(1e3 * float(extra.max()), horizon * max(low + width, 0), scale=width)
        return plan_for(problem, sets, 0, limits=limits).free

    def bonus(self, visits: np.ndarray, now: Moment) -> Bonus:
        rate = self.scale * (self.log_term(now) / visits)
        return Bonus(deviations=np.sqrt(8 * rate), room=14 * rate / 3)
