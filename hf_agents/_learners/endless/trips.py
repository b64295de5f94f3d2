"""Estimates differences of the bias, h(y) - h(x), from the rewards on trips between states."""

from typing import Any

import numpy as np

from hf_agents._core.compiled import kernel
from hf_agents._data.counts import Batch

_COUNT, _STEPS, _REWARD, _LEFT_AT, _LEFT_WITH = range(5)


class Trips:
    """A trip from x to y runs from a visit to x until just before the next visit to y.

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
        _add(self._table, self._clock, batch.states, batch.rewards, batch.counts, batch.steps)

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
def _add(
    table: np.ndarray,
    clock: np.ndarray,
    states: np.ndarray,
    rewards: np.ndarray,
    counts: np.ndarray,
    steps: np.ndarray,
) -> None:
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
