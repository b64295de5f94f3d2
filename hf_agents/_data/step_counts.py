"""Compact counts of outcomes by time step, for the Markov test in _bounds/checks/markov.py."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.layout import END
from hf_agents._data.counts import Batch, Counts, reward_moments

FEATURE_BITS = 11  # 6 for the successor, 2 for the reward against its reference, 3 for its hash.
BIN_BITS = 7
EXACT_STEPS = 100  # Later steps share bins.
LAST_BIN = 2**BIN_BITS - 1  # Holds the horizon's last step alone.
_WATCHED_FROM = 8  # Samples. Rarer pairs could prove nothing, and would only fill memory.


class StepCounts:
    """`keys[i]` packs a pair, a bin of steps and an outcome's features, seen `counts[i]` times.

    A pair is counted here, or *watched*, only once it has a few samples. Their mean reward becomes
    its *reference*, and each later reward is recorded as below, at or above that. So the features of
    a sample are defined before it is drawn.
    """

    def __init__(self, horizon: int | None) -> None:
        self._horizon = horizon
        self._keys, self._counts = np.zeros((2, 0), np.int64)
        self._references = np.zeros(0)  # NaN for a pair that is not yet watched.
        self._waiting: list[list[np.ndarray]] = []
        self._rows = self._merged_rows = 0

    def add(self, batch: Batch, current: Callable[[], Counts]) -> None:
        """Record a batch whose rows were not merged across steps. The `current` counts include it."""
        columns = batch.pairs, batch.steps, batch.next_states, batch.rewards, batch.counts
        self._waiting.append([column.copy() for column in columns])
        self._rows += len(batch.pairs)
        if self._rows >= 256 + 1.4 * self._merged_rows or len(self._waiting) > 10_000:
            self.table()
            counts = current()
            means = np.where(counts.visits >= _WATCHED_FROM, reward_moments(counts)[0], np.nan)
            known = padded(self._references, len(means), np.nan)
            self._references, self._merged_rows = (
                np.where(np.isnan(known), means, known),
                self._rows,
            )

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys, in increasing order, and their counts."""
        if self._waiting:
            pairs, *columns = map(np.concatenate, zip(*self._waiting, strict=True))
            references = np.append(self._references, np.nan).take(pairs, mode="clip")
            watched, self._waiting = ~np.isnan(references), []
            self.merge(*(column[watched] for column in (references, pairs, *columns)))
        return self._keys, self._counts

    def merge(
        self,
        references: np.ndarray,
        pairs: np.ndarray,
        steps: np.ndarray,
        successors: np.ndarray,
        rewards: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        # Vector environments round rewards to float32, and the same agent may also play without one.
        rewards, references = (rewards + 0.0).astype(np.float32), references.astype(np.float32)
        hashed = (rewards.view(np.uint32) * np.uint32(0x9E3779B1)) >> 29
        comparison = (rewards >= references) * 1 + (rewards > references)
        features = (
            np.where(successors == END, 0, successors % 63 + 1) << 5 | comparison << 3 | hashed
        )
        keys = (pairs << BIN_BITS | self._bins(steps)) << FEATURE_BITS | features
        self._keys, rows = np.unique(np.append(self._keys, keys), return_inverse=True)
        self._counts = np.bincount(rows, np.append(self._counts, counts)).astype(np.int64)

    def _bins(self, steps: np.ndarray) -> np.ndarray:
        """The bin of each step. Beyond `EXACT_STEPS`, bins widen geometrically up to the horizon."""
        reach = math.log(max((self._horizon or 1e6) / EXACT_STEPS, 2))
        late = (LAST_BIN - EXACT_STEPS) * np.log(np.maximum(steps / EXACT_STEPS, 1)) / reach
        bins = np.minimum(np.minimum(steps, EXACT_STEPS) + late.astype(np.int64), LAST_BIN - 1)
        return np.where(steps + 1 == self._horizon, LAST_BIN, bins)

    def state_dict(self) -> dict[str, Any]:
        keys, counts = self.table()
        return {"keys": np.diff(keys, prepend=0), "counts": counts, "references": self._references}

    def load_state_dict(self, state: dict[str, Any], num_pairs: int) -> None:
        keys, counts = (state[name].astype(np.int64, casting="safe") for name in ("keys", "counts"))
        valid = (
            keys.shape == counts.shape == (len(keys),) and (keys >= 0).all() and (counts > 0).all()
        )
        if not valid or keys.sum(dtype=float) >= (num_pairs or 1) << BIN_BITS + FEATURE_BITS:
            raise ValueError("its counts by step are inconsistent")
        self._keys, self._counts = keys.cumsum(), counts
        self._references = state["references"].astype(float).ravel()
