"""UCRL2 (Jaksch, Ortner & Auer, 2010), with the paper's constants.

    ‖p - p̂‖₁ ≤ sqrt(14·S·ln(2·A·t/δ)/N),     |r - r̂| ≤ sqrt(7·ln(2·S·A·t/δ)/(2N))

Under a horizon it plans each episode by backward induction over the same sets, as Osband, Russo & Van
Roy (2013) run it.
"""

import math

import numpy as np

from hf_agents._learners.endless.epochs import EpochLearner, Estimates, reward_scale
from hf_agents._learners.learner import Moment, Plan, Task
from hf_agents._learners.model_based import ModelBased
from hf_agents._planning.robust.extended import Region, extended_induction, extended_value_iteration
from hf_agents._policies.policy import Policy
from hf_agents._policies.strategy import Strategy

_MAX_HORIZON = 10_000


def l1_radius(states: float, actions: int, t: int, delta: float, n: np.ndarray) -> np.ndarray:
    return np.sqrt(14 * states * math.log(2 * actions * t / delta) / n)


class UCRL2(EpochLearner, ModelBased):
    suits = ("endless", "mdp")

    def __init__(self, task: Task, rng: np.random.Generator) -> None:
        super().__init__(task, rng)
        if (task.horizon or 0) > _MAX_HORIZON:
            raise ValueError(
                f"ucrl2 plans each episode step by step, up to a horizon of {_MAX_HORIZON:,}. For a "
                "longer one, use horizon-free."
            )

    def plan(self, now: Moment) -> Plan:
        if not (problem := self._problem).objective.has_values:
            return super().plan(now)
        region = self._region(Estimates.of(problem, with_end=True), now.timesteps + 1)
        # The end is a state that surely keeps itself, and whose reward of 0 is scaled like the others.
        low, width = reward_scale(problem)
        region.l1[-1], region.rewards[-1] = 0, -low / width
        choices = extended_induction(region, problem.steps)[:, : problem.num_states].copy()
        return Plan(
            problem.policy(Strategy(np.arange(problem.steps), choices, np.zeros(0))), episodes=1
        )

    def recommend(self) -> Policy | tuple[Policy, Policy]:
        if not self._problem.objective.has_values:
            return super().recommend()
        return ModelBased.recommend(self)

    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        return extended_value_iteration(self._region(estimates, t), 1 / math.sqrt(t))[0]

    def _region(self, estimates: Estimates, t: int) -> Region:
        S, A, delta, n = estimates.states, self._problem.num_actions, self.task.delta, estimates.n
        rewards = estimates.upper_rewards(np.sqrt(7 * math.log(2 * S * A * t / delta) / (2 * n)))
        return Region.ball(estimates.first, rewards, estimates.p, l1_radius(S, A, t, delta, n))
