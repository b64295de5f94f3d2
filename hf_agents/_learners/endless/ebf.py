"""Estimate the Bias Function (Zhang & Ji, 2019), planned by projection (Boone & Zhang, 2024).

With L = ln(2/δ) and Hb a bound on the span of the bias, the models considered satisfy

    (5)  |p - p̂| ≤ 2·sqrt(p̂·L/N) + 3L/N + 4·(L/N)^(3/4)                    for each successor
    (6)  ‖p - p̂‖₁ ≤ sqrt(14·S·L/N)
    (7)  |(p - p̂)·h| ≤ 2·sqrt(Var(p̂, h)·L/N) + 12·Hb·L/N + 10·Hb·(L/N)^(3/4)

for a bias h in the *bias set*: those whose differences agree with the estimates of `Trips`.

Departures: the search over (p, h) is not convex. So each constraint bounds p·u on its own, (7) takes
the most that the variance can be over the bias set, and each iterate is projected on that set. All
three can only raise the optimistic gain. Rewards are learned, by a Bernstein bound. The bias set
uses Boone & Zhang's width, with the time so far for T.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hf_agents._core.compiled import kernel
from hf_agents._core.layout import ActionSets
from hf_agents._data.counts import Batch
from hf_agents._learners.endless.epochs import EpochLearner, Estimates, reward_scale
from hf_agents._learners.learner import Task
from hf_agents._planning.exact.average_reward import diameter
from hf_agents._planning.robust.extended import Region, extended_value_iteration
from hf_agents._planning.sparse_mdp import SparseMDP
from hf_envs._inputs import as_positive

_NO_BOUND = 1e9  # Stands for an infinite span.

_COUNT, _STEPS, _REWARD, _LEFT_AT, _LEFT_WITH = range(5)  # The last axis of the table of trips.


class EBF(EpochLearner):
    """The option `span` is a known bound on the span of the bias, in units of reward.

    The default is the diameter of the empirical model plus 1, once that model communicates.
    """

    _ordered = True

    def __init__(self, task: Task, rng: np.random.Generator, span: float | None = None) -> None:
        super().__init__(task, rng)
        self._span = None if span is None else as_positive(span, "span")
        self._trips = Trips()
        self._lowest_gain = 1.0
        self._diameter, self._measured_at = math.inf, 0

    def optimistic_positions(self, estimates: Estimates, t: int) -> np.ndarray:
        L, span = math.log(2 / self.task.delta), self._span_bound(estimates, t)
        rate = L / estimates.n
        rewards = estimates.upper_rewards(2 * np.sqrt(estimates.variances * rate) + 3 * rate)
        bias_set = self._estimate_bias_set(len(estimates.first) - 1, t, span, L)
        region = confidence_region(estimates._replace(rewards=rewards), bias_set, span, L)
        positions, gain = extended_value_iteration(region, 1 / math.sqrt(t))
        self._lowest_gain = min(self._lowest_gain, gain)
        return positions

    def _span_bound(self, estimates: Estimates, t: int) -> float:
        if self._span is not None:
            return self._span / reward_scale(self._problem)[1]
        # The diameter is slow to find, so it is measured again only after time has multiplied.
        if t >= (2 if math.isinf(self._diameter) else 4) * self._measured_at:
            legal = ActionSets(estimates.first, np.zeros(len(estimates.n), np.int64))
            moves = sparse.csr_array(np.pad(estimates.p, [(0, 0), (0, 1)]))  # Nothing ends.
            self._diameter = diameter(SparseMDP(legal, moves, np.zeros(len(estimates.n)), 1.0))
            self._measured_at = t
        # An early estimate can be too low, so the bound also grows slowly by itself.
        return min(max(self._diameter + 1, t**0.2), _NO_BOUND)

    def _estimate_bias_set(self, size: int, t: int, span: float, L: float) -> np.ndarray:
        """Return the bias set as a matrix, with the most that h(y) - h(x) can be at [x, y]."""
        low, unit = reward_scale(self._problem)
        trips, differences = self._trips.differences(size)
        shortfall = max(0, t * self._lowest_gain - (self._trips.total_reward - low * t) / unit)
        error = 3 * span + (1 + span) * (1 + math.sqrt(8 * t * L)) + 2 * shortfall
        bounds = np.where(trips > 0, differences / unit + error / np.maximum(trips, 1), span)
        return tightened(np.minimum(bounds, span), span)

    def observe(self, batch: Batch) -> None:
        self._trips.add(batch, self._problem.num_states)

    def state_dict(self) -> dict[str, Any]:
        return {"trips": self._trips.state_dict(), "lowest_gain": self._lowest_gain}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._trips.load_state_dict(state["trips"])
        self._lowest_gain = float(state["lowest_gain"])


def tightened(bounds: np.ndarray, span: float) -> np.ndarray:
    """Tighten bounds on h(y) - h(x) by the triangle inequality, with all-pairs shortest paths.

    If the bounds contradict each other, only `span` is used.
    """
    apart = 1 - np.eye(len(bounds))
    bounds = bounds * apart
    for via in range(len(bounds)):
        bounds = np.minimum(bounds, bounds[:, via, None] + bounds[via])
        if bounds.diagonal().min() < 0:
            return span * apart
    return bounds


def confidence_region(estimates: Estimates, bias_set: np.ndarray, span: float, L: float) -> Region:
    """Constraints (5) to (7), for a bias with h(y) - h(x) ≤ bias_set[x, y]."""
    p, rate = estimates.p, L / estimates.n
    box = 2 * np.sqrt(p * rate[:, None]) + (3 * rate + 4 * rate**0.75)[:, None]
    if estimates.states > p.shape[1]:
        # The last column stands for all the undiscovered states.
        box[:, -1] *= estimates.states - p.shape[1] + 1
    # Var(p, h) is half the mean of (h(y) - h(x))² over two independent successors.
    variances = ((p @ np.maximum(bias_set, bias_set.T) ** 2) * p).sum(axis=1) / 2
    beta = 2 * np.sqrt(variances * rate) + 12 * span * rate + 10 * span * rate**0.75
    l1 = np.sqrt(14 * estimates.states * rate)
    return Region(estimates.first, estimates.rewards, p, l1, box, beta, bias_set)


class Trips:
    """Estimates differences of the bias, h(y) - h(x), from the rewards on trips between states.

    A trip from x to y runs from a visit to x until just before the next visit to y.
    `table[x, y]` holds the number, steps and reward of the completed trips, and then the time and
    the total reward at which the current one began, if there is one.
    """

    def __init__(self) -> None:
        self._table = np.zeros((0, 0, 5))
        # The time and the total reward. Time starts at 1, so that 0 can mean no trip.
        self._clock = np.array([1.0, 0.0])

    @property
    def total_reward(self) -> float:
        return float(self._clock[1])

    def _sized(self, size: int) -> np.ndarray:
        if (extra := size - len(self._table)) > 0:
            self._table = np.pad(self._table, ((0, extra), (0, extra), (0, 0)))
        return self._table[:size, :size]

    def add(self, batch: Batch, num_states: int) -> None:
        self._sized(num_states)
        _add_trips(self._table, self._clock, batch.states, batch.rewards, batch.counts, batch.steps)

    def differences(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """For each x and y, the trips made either way, and their estimate of h(y) - h(x)."""
        table, gain = self._sized(size), self._clock[1] / max(self._clock[0] - 1, 1)
        shortfalls = gain * table[..., _STEPS] - table[..., _REWARD]
        trips = table[..., _COUNT] + table[..., _COUNT].T
        return trips, (shortfalls - shortfalls.T) / np.maximum(trips, 1)

    def state_dict(self) -> dict[str, Any]:
        return {"table": self._table, "clock": self._clock}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        size = len(state["table"])
        self._table = state["table"].astype(float).reshape(size, size, 5)
        self._clock = state["clock"].astype(float).reshape(2)


@kernel
def _add_trips(
    table: np.ndarray,
    clock: np.ndarray,
    states: np.ndarray,
    rewards: np.ndarray,
    counts: np.ndarray,
    steps: np.ndarray,
) -> None:
    """End the trips that reach each of `states` in turn, and begin those that leave it."""
    time, total, previous = clock[0], clock[1], -1
    for row, here in enumerate(states):
        if steps[row] == 0:  # A reset breaks every trip.
            table[:, :, _LEFT_AT], previous = 0, -1
        for other in range(len(table) if here != previous else 0):
            if table[other, here, _LEFT_AT] > 0:
                table[other, here, _COUNT] += 1
                table[other, here, _STEPS] += time - table[other, here, _LEFT_AT]
                table[other, here, _REWARD] += total - table[other, here, _LEFT_WITH]
                table[other, here, _LEFT_AT] = 0
            if other != here and table[here, other, _LEFT_AT] == 0:
                table[here, other, _LEFT_AT], table[here, other, _LEFT_WITH] = time, total
        time, total, previous = time + counts[row], total + counts[row] * rewards[row], here
    clock[0], clock[1] = time, total
