"""UCRL2 (Jaksch, Ortner & Auer, 2010), with the paper's constants.

‖p - p̂‖₁ ≤ sqrt(14·S·ln(2·A·t/δ)/N),     |r - r̂| ≤ sqrt(7·ln(2·S·A·t/δ)/(2N))
"""

import math

import numpy as np

from hf_agents._learners.endless.epochs import EpochLearner, Estimates
from hf_agents._planning.robust.extended import Region, extended_value_iteration


def l1_radius(states: float, actions: int, t: int, delta: float, n: np.ndarray) -> np.ndarray:
    return np.sqrt(14 * states * math.log(2 * actions * t / delta) / n)


class UCRL2(EpochLearner):
    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        S, A, delta, n = (
            estimates.states,
            self._problem.num_actions,
            self._problem.declared.delta,
            estimates.n,
        )
        rewards = estimates.upper_rewards(np.sqrt(7 * math.log(2 * S * A * t / delta) / (2 * n)))
        region = Region.ball(estimates.first, rewards, estimates.p, l1_radius(S, A, t, delta, n))
        return extended_value_iteration(region, 1 / math.sqrt(t))[0]
