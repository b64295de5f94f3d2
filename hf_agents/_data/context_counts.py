"""Compact counts of outcomes by context, for the Markov test in _bounds/checks/markov.py."""

import math
from typing import Any

import numpy as np

from hf_agents._core.compiled import padded
from hf_agents._core.layout import END, START
from hf_agents._data.counts import HISTORY, Batch

# What a pair's outcome must not depend on: the step, and each field of its `HISTORY`.
CONTEXTS = "step", *HISTORY
FEATURE_BITS = 11  # 6 for the successor, 2 for the reward against its reference, 3 for its hash.
BIN_BITS = 7
EXACT_STEPS = 100  # Later steps share bins.
LAST_BIN = 2**BIN_BITS - 1  # Holds the horizon's last step alone.
_WATCHED_FROM = 8  # Samples. Rarer pairs could prove nothing, and would only fill memory.
_MOST_WAITING, _MOST_WAITING_BATCHES = 1 << 16, 2000

Table = tuple[np.ndarray, np.ndarray]  # Keys in increasing order, and their counts.


class ContextCounts:
    """A table for each context. Its key packs a pair, a bin of the context and an outcome's features.

    A pair is counted here, or *watched*, only once it has a few samples. Their mean reward becomes
    its *reference*, and each later reward is recorded as below, at or above that. So the features of
    a sample are defined before it is drawn.
    """

    def __init__(self, horizon: int | None) -> None:
        self._horizon = horizon
        self._tables: dict[str, Table] = dict.fromkeys(CONTEXTS, (np.zeros(0, np.int64),) * 2)
        self._references = np.zeros(0)  # NaN for a pair that is not yet watched.
        self._early = np.zeros((2, 0))  # The number and the sum of such a pair's rewards.
        self._waiting: list[list[np.ndarray]] = []
        self._waiting_rows = 0

    def add(self, batch: Batch, histories: np.ndarray) -> None:
        """Record a batch in which each row is one sample."""
        columns = batch.pairs, batch.steps, batch.next_states, batch.rewards, batch.counts
        self._waiting.append([column.copy() for column in (*columns, histories)])
        self._waiting_rows += len(batch.pairs)
        most = max(_MOST_WAITING, *(len(keys) for keys, _ in self._tables.values()))
        if self._waiting_rows > most or len(self._waiting) > _MOST_WAITING_BATCHES:
            self.tables()

    def tables(self) -> dict[str, Table]:
        if self._waiting_rows:
            columns = list(map(np.concatenate, zip(*self._waiting, strict=True)))
            watched = self._watch(pairs=columns[0], rewards=columns[3])
            columns = [column[watched] for column in columns]
            self.merge(self._references[columns[0]], *columns)
        self._waiting, self._waiting_rows = [], 0
        return self._tables

    def _watch(self, pairs: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        """Spend each pair's first samples on its reference, and flag all the others."""
        size = max(pairs.max() + 1, len(self._references))
        self._references = padded(self._references, size, np.nan)
        seen, sums = (padded(row, size) for row in self._early)
        watched = ~np.isnan(self._references[pairs])
        rows = np.flatnonzero(~watched)
        rows = rows[pairs[rows].argsort(kind="stable")]
        earlier = seen[pairs[rows]] + np.arange(len(rows)) - pairs[rows].searchsorted(pairs[rows])
        watched[rows] = earlier >= _WATCHED_FROM
        seen += np.bincount(pairs[~watched], minlength=size)
        sums += np.bincount(pairs[~watched], rewards[~watched], size)
        self._early, ready = np.array([seen, sums]), seen == _WATCHED_FROM
        self._references[ready] = sums[ready] / _WATCHED_FROM
        return watched

    def merge(
        self,
        references: np.ndarray,
        pairs: np.ndarray,
        steps: np.ndarray,
        successors: np.ndarray,
        rewards: np.ndarray,
        counts: np.ndarray,
        histories: np.ndarray | None = None,
    ) -> None:
        # Vector environments round rewards to float32, and the same agent may also play without one.
        rewards, references = (rewards + 0.0).astype(np.float32), references.astype(np.float32)
        hashed = (rewards.view(np.uint32) * np.uint32(0x9E3779B1)) >> 29
        comparison = (rewards >= references) * 1 + (rewards > references)
        features = (
            np.where(successors == END, 0, successors % 63 + 1) << 5 | comparison << 3 | hashed
        )
        bins = {"step": self._bins(steps)}
        if histories is not None:
            hashes = np.where(histories == START, LAST_BIN, histories % LAST_BIN)
            bins |= zip(HISTORY, hashes.T, strict=True)
        for context, column in bins.items():
            old_keys, old_counts = self._tables[context]
            keys = np.append(old_keys, (pairs << BIN_BITS | column) << FEATURE_BITS | features)
            keys, rows = np.unique(keys, return_inverse=True)
            totals = np.bincount(rows, np.append(old_counts, counts))
            self._tables[context] = keys, totals.astype(np.int64)

    def _bins(self, steps: np.ndarray) -> np.ndarray:
        """The bin of each step. Beyond `EXACT_STEPS`, bins widen geometrically up to the horizon."""
        reach = math.log(max((self._horizon or 1e6) / EXACT_STEPS, 2))
        late = (LAST_BIN - EXACT_STEPS) * np.log(np.maximum(steps / EXACT_STEPS, 1)) / reach
        bins = np.minimum(np.minimum(steps, EXACT_STEPS) + late.astype(np.int64), LAST_BIN - 1)
        return np.where(steps + 1 == self._horizon, LAST_BIN, bins)

    def state_dict(self) -> dict[str, Any]:
        tables = {
            context: {"keys": np.diff(keys, prepend=0), "counts": counts}
            for context, (keys, counts) in self.tables().items()
        }
        return {**tables, "references": self._references}

    def load_state_dict(self, state: dict[str, Any], num_pairs: int) -> None:
        self._tables = {context: _checked(state[context], num_pairs) for context in CONTEXTS}
        self._references = state["references"].astype(float).ravel()


def _checked(saved: dict[str, np.ndarray], num_pairs: int) -> Table:
    keys, counts = (saved[name].astype(np.int64, casting="safe") for name in ("keys", "counts"))
    valid = keys.shape == counts.shape == (len(keys),) and (keys >= 0).all() and (counts > 0).all()
    if not valid or keys.sum(dtype=float) >= (num_pairs or 1) << BIN_BITS + FEATURE_BITS:
        raise ValueError("its counts by context are inconsistent")
    return keys.cumsum(), counts
