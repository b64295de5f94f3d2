"""Counts of rewards and costs together, which an agent keeps under a cost limit."""

import math
from typing import Any

import numpy as np

from hf_agents._core.layout import END
from hf_agents._data.candidates import Returns
from hf_agents._data.context_counts import ContextCounts
from hf_agents._data.counts import Counts, Samples, cells_of
from hf_envs._inputs import Range, as_range

_SIGNALS = "reward", "cost"
# One entry for each pair, successor, reward cell and cost cell. A signal has its least value, its mean
# and its greatest.
JOINT_ENTRY = np.dtype(
    [("pair", "i8"), ("successor", "i8"), ("count", "i8"), *((name, "f8", 3) for name in _SIGNALS)]
)
_MOST_WAITING = 1 << 16


class CostCounts:
    """Batches wait to be merged until the entries are read, or until there are many."""

    def __init__(self, horizon: int | None) -> None:
        self.by_context = ContextCounts(horizon)  # With the cost in place of the reward.
        self._parts, self._waiting = [np.zeros(0, JOINT_ENTRY)], 0
        self.total_span: Range | None = None  # The least and the greatest total of an episode.

    def add(self, samples: Samples) -> None:
        batch, costs = samples.batch, samples.of_costs().rewards
        if samples.histories is not None:
            self.by_context.add(samples.of_costs(), samples.histories)
        rows = np.zeros(len(costs), JOINT_ENTRY)
        rows["pair"], rows["successor"], rows["count"] = (
            batch.pairs,
            batch.next_states,
            batch.counts,
        )
        rows["reward"], rows["cost"] = batch.rewards[:, None], costs[:, None]
        self._parts.append(rows)
        self._waiting += len(rows)
        if self._waiting > max(_MOST_WAITING, len(self._parts[0])):
            self._merge()

    def add_returns(self, returns: Returns) -> None:
        """While no cost is negative, even an episode that was cut shows that totals reach as high."""
        totals, whole = returns.totals, returns.tails == 0
        low, high = self.total_span or (math.inf, -math.inf)
        if not whole.all() and totals.max() > high and self.span[0] >= 0:
            high = totals.max()
        if math.isfinite(high := totals[whole].max(initial=high)):
            self.total_span = float(totals[whole].min(initial=min(low, high))), float(high)

    @property
    def entries(self) -> np.ndarray:
        if self._waiting:
            self._merge()
        return self._parts[0]

    @property
    def span(self) -> Range:
        """The least and the greatest cost of a step."""
        costs = self.entries["cost"]
        return (float(costs.min()), float(costs.max())) if len(costs) else (0.0, 0.0)

    def _merge(self) -> None:
        rows = np.concatenate(self._parts)
        keys = np.array(
            [*(cells_of(rows[s][:, 1]) for s in _SIGNALS), rows["successor"], rows["pair"]]
        )
        order = np.lexsort(keys)
        firsts = np.flatnonzero(np.append(True, np.diff(keys[:, order]).any(axis=0)))
        counts, merged = rows["count"][order], rows[order[firsts]]
        merged["count"] = np.add.reduceat(counts, firsts)
        for name in _SIGNALS:
            least, mean, most = rows[name][order].T
            least, most = np.minimum.reduceat(least, firsts), np.maximum.reduceat(most, firsts)
            mean = np.add.reduceat(counts * mean, firsts) / merged["count"]
            merged[name] = np.c_[least, np.clip(mean, least, most), most]
        self._parts, self._waiting = [merged], 0

    def blended(self, reward: float, cost: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each entry, bounds on `reward`·r + `cost`·c, with its mean between them."""
        terms = reward * self.entries["reward"], cost * self.entries["cost"]
        least, mean, most = (np.sort(terms[0]) + np.sort(terms[1])).T
        return least, mean, most

    def state_dict(self) -> dict[str, Any]:
        columns = {name: self.entries[name].copy() for name in JOINT_ENTRY.names or ()}
        return {
            **columns,
            "total_span": self.total_span,
            "by_context": self.by_context.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], counts: Counts) -> None:
        entries = self._parts[0] = np.zeros(len(state["pair"]), JOINT_ENTRY)
        for name in JOINT_ENTRY.names or ():
            entries[name] = state[name]
        self.total_span = as_range(state["total_span"], "total_span")
        self.by_context.load_state_dict(state["by_context"], counts.layout.num_pairs)
        visits = np.bincount(entries["pair"], entries["count"], counts.layout.num_pairs)
        known = (entries["successor"] >= END) & (entries["successor"] < counts.layout.num_states)
        if not (known.all() and np.array_equal(visits, counts.visits)):
            raise ValueError("its costs do not match its counts")
