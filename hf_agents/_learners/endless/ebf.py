"""Estimate the Bias Function (Zhang & Ji, 2019), planned by projection (Boone & Zhang, 2024).

With L = ln(2/δ) and Hb a bound on the span of the bias, the models considered satisfy

    (5)  |p - p̂| ≤ 2·sqrt(p̂·L/N) + 3L/N + 4·(L/N)^(3/4)                    for each successor
    (6)  ‖p - p̂‖₁ ≤ sqrt(14·S·L/N)
    (7)  |(p - p̂)·h| ≤ 2·sqrt(Var(p̂, h)·L/N) + 12·Hb·L/N + 10·Hb·(L/N)^(3/4)

for a bias h in the *bias set*: those whose differences agree with the estimates of trips.py.

Departures: the search over (p, h) is not convex. So each constraint bounds p·u on its own, (7) takes
the most that the variance can be over the bias set, and each iterate is projected on that set. All
three can only raise the optimistic gain. Rewards are learned, by a Bernstein bound. The bias set
uses Boone & Zhang's width, with the time so far for T.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.layout import ActionSets
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.epochs import EpochLearner, Estimates, reward_scale
from hf_agents._learners.endless.trips import Trips
from hf_agents._learners.learner import Task
from hf_agents._planning.exact.average import diameter
from hf_agents._planning.robust.extended import Region, extended_value_iteration
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_envs._inputs import as_positive

_NO_BOUND = 1e9


class EBF(EpochLearner):
    """Option: `span`, a known bound on the span of the bias, in units of reward.

    Without one it uses the diameter of the empirical model plus 1, once that model communicates.
    """

    _ordered = True

    def __init__(self, task: Task, rng: np.random.Generator, span: float | None = None) -> None:
        super().__init__(task, rng)
        self._span = None if span is None else as_positive(span, "span")
        self._trips = Trips()
        self._lowest_gain = 1.0
        self._diameter, self._measured_at = math.inf, 0

    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        L, span = math.log(2 / self._problem.declared.delta), self._span_bound(estimates, t)
        rate = L / estimates.n
        rewards = estimates.upper_rewards(2 * np.sqrt(estimates.variances * rate) + 3 * rate)
        gaps = self._bias_set(len(estimates.first) - 1, t, span, L)
        region = confidence_region(estimates._replace(rewards=rewards), gaps, span, L)
        positions, gain = extended_value_iteration(region, 1 / math.sqrt(t))
        self._lowest_gain = min(self._lowest_gain, gain)
        return positions

    def _span_bound(self, estimates: Estimates, t: int) -> float:
        if self._span is not None:
            return self._span / reward_scale(self._problem)[1]
        if t >= (2 if math.isinf(self._diameter) else 4) * self._measured_at:
            legal = ActionSets(estimates.first, np.zeros(len(estimates.n), np.int64))
            moves = sparse.csr_array(np.pad(estimates.p, [(0, 0), (0, 1)]))  # Nothing ends.
            self._diameter = diameter(SparseMDP(legal, moves, np.zeros(len(estimates.n)), 1.0))
            self._measured_at = t
        # An early estimate can be too low, so the bound also grows slowly by itself.
        return min(max(self._diameter + 1, t**0.2), _NO_BOUND)

    def _bias_set(self, size: int, t: int, span: float, L: float) -> np.ndarray:
        """W(x, y), the most that h(y) - h(x) can be."""
        low, unit = reward_scale(self._problem)
        trips, differences = self._trips.differences(size)
        shortfall = max(0, t * self._lowest_gain - (self._trips.total_reward - low * t) / unit)
        error = 3 * span + (1 + span) * (1 + math.sqrt(8 * t * L)) + 2 * shortfall
        gaps = np.where(trips > 0, differences / unit + error / np.maximum(trips, 1), span)
        return tightened(np.minimum(gaps, span), span)

    def observe(self, batch: Batch) -> None:
        self._trips.add(batch, self._problem.num_states)

    def state_dict(self) -> dict[str, Any]:
        return {"trips": self._trips.state_dict(), "lowest_gain": self._lowest_gain}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._trips.load_state_dict(state["trips"])
        self._lowest_gain = float(state["lowest_gain"])


def tightened(gaps: np.ndarray, span: float) -> np.ndarray:
    """Tighten bounds on h(y) - h(x) by the triangle inequality, with all-pairs shortest paths.

    If the bounds contradict each other, only `span` is used.
    """
    apart = 1 - np.eye(len(gaps))
    gaps = gaps * apart
    for via in range(len(gaps)):
        gaps = np.minimum(gaps, gaps[:, via, None] + gaps[via])
        if gaps.diagonal().min() < 0:
            return span * apart
    return gaps


def confidence_region(estimates: Estimates, gaps: np.ndarray, span: float, L: float) -> Region:
    """Constraints (5) to (7), for a bias with h(y) - h(x) ≤ gaps[x, y]."""
    p, rate = estimates.p, L / estimates.n
    box = 2 * np.sqrt(p * rate[:, None]) + (3 * rate + 4 * rate**0.75)[:, None]
    if estimates.states > p.shape[1]:
        # The last column stands for all the undiscovered states.
        box[:, -1] *= estimates.states - p.shape[1] + 1
    # Var(p, h) is half the mean of (h(y) - h(x))² over two independent successors.
    variances = ((p @ np.maximum(gaps, gaps.T) ** 2) * p).sum(axis=1) / 2
    beta = 2 * np.sqrt(variances * rate) + 12 * span * rate + 10 * span * rate**0.75
    l1 = np.sqrt(14 * estimates.states * rate)
    return Region(estimates.first, estimates.rewards, p, l1, box, beta, gaps)
