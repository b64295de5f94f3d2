"""Discretises the samples into finitely many outcomes: a successor or the end, with a reward level."""

import functools
import math
from typing import NamedTuple

import numpy as np

from hf_agents._core.layout import END, START
from hf_agents._data.counts import Counts
from hf_agents._data.states import StateIndex
from hf_envs._inputs import Range

_END_SHARE = 1 / 3  # The prior probability of termination. The states share the rest.


class Tally(NamedTuple):
    """The distinct outcomes of each pair, with fractional counts. The start is the last pair."""

    pairs: np.ndarray
    successors: np.ndarray
    rewards: np.ndarray
    counts: np.ndarray
    log_priors: np.ndarray  # The log-probability that the prior draws this outcome into a support.
    self_loop: np.ndarray  # Whether the outcome keeps the state and pays nothing.

    def where(self, rows: np.ndarray) -> "Tally":
        return Tally(*(column[rows] for column in self))

    def totals(self, size: int) -> np.ndarray:
        """The number of samples of each of `size` pairs."""
        return np.bincount(self.pairs, self.counts, size).astype(float)


@functools.lru_cache
def reward_levels(reward_range: Range) -> np.ndarray:
    """The ends of the range, and within it 0, ±1 and the last power of two before each end."""
    low, high = reward_range
    powers = [math.copysign(2.0 ** (math.ceil(math.log2(abs(e))) - 1), e) for e in (low, high) if e]
    return np.unique(np.clip([low, high, 0, 1, -1, *powers], low, high))


def tally(counts: Counts, index: StateIndex, reward_range: Range) -> Tally:
    """Split each reward between the two levels around it, in the shares that keep its mean.

    No level lies inside a reward cell of `Counts`, so splitting an entry's mean reward gives the
    same weights as splitting each of its samples.
    """
    entries, layout, levels = counts.entries, counts.layout, reward_levels(reward_range)
    starting = entries["pair"] == START
    weights, rewards = entries["count"], np.clip(entries["reward"], *reward_range)
    below = np.where(starting, 0, levels.searchsorted(rewards, "right") - 1)
    above = np.minimum(below + 1, len(levels) - 1)
    gaps = np.where(above > below, levels[above] - levels[below], 1)
    upper_share = np.where(starting, 0, (rewards - levels[below]) / gaps)

    successor_count = layout.num_states + 1
    pairs = np.where(starting, layout.num_pairs, entries["pair"])
    codes = (pairs * successor_count + entries["successor"] - END) * len(levels)
    shares = np.concatenate([weights * (1 - upper_share), weights * upper_share])
    codes, merged = np.unique(
        np.concatenate([codes + below, codes + above])[shares > 0], return_inverse=True
    )
    codes, level = np.divmod(codes, len(levels))
    pairs, successors = np.divmod(codes, successor_count)
    successors += END

    starting = pairs == layout.num_pairs
    paid = np.where(starting, 0.0, levels[level])
    level_weights = np.where(levels == 0, max(len(levels) - 1, 1), 1)
    log_priors = np.where(starting, 0, np.log(level_weights / level_weights.sum())[level])
    log_state_share = math.log(1 - _END_SHARE) + index.log_prior(successors)
    log_priors += np.where(successors == END, math.log(_END_SHARE), log_state_share)
    self_loop = (successors == np.append(layout.owners(), layout.num_states)[pairs]) & (paid == 0)
    return Tally(
        pairs, successors, paid, np.bincount(merged, shares[shares > 0]), log_priors, self_loop
    )
