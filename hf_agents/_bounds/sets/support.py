"""Known support: given `min_probability`, enough samples show that a pair has no unseen outcome."""

from typing import NamedTuple

import numpy as np

from hf_agents._core.compiled import ULP
from hf_agents._core.declarations import Declarations
from hf_agents._data.counts import Counts
from hf_agents._planning.robust.sets import ConfidenceSets

FLOAT32 = 2.0**-23  # Vector environments round rewards to float32. That is not a new outcome.
TOLERANCE = 1e-9  # In floating point, 1/(1/93) is below 93.


class Support(NamedTuple):
    """Flags for each pair, and then for the start distribution."""

    known: np.ndarray  # Whether all its outcomes have been seen.
    uniform: np.ndarray  # Whether it has 1/p outcomes, so that each has probability exactly p.


def least_probabilities(declared: Declarations, num_pairs: int) -> np.ndarray:
    """The least probability of an outcome: for each pair, and then the start."""
    p = np.full(num_pairs + 1, declared.min_probability or 0.0)
    p[:-1] = 1 if declared.deterministic_steps else p[:-1]
    return p


def has_several_rewards(entries: np.ndarray) -> np.ndarray:
    noise = np.minimum(entries["count"], 1e6) * (FLOAT32 * entries["reward"]) ** 2
    return entries["scatter"] > noise


def distinct_outcomes(counts: Counts, hidden: np.ndarray) -> np.ndarray:
    """A lower bound on the number of distinct outcomes seen, for each pair and then the start."""
    entries, size = counts.entries, counts.layout.num_pairs + 1
    shown = ~np.isin(entries["successor"], hidden)
    return np.bincount(entries["pair"] % size, (1 + has_several_rewards(entries)) * shown, size)


def support_of(
    counts: Counts, hidden: np.ndarray, p: np.ndarray, log_inv_delta: np.ndarray
) -> Support:
    """Find the pairs whose support is known, given the least probability `p` of an outcome.

    A pair has at most 1/p outcomes, and n samples miss each with probability at most (1 - p)^n.
    """
    entries, outcomes = counts.entries, distinct_outcomes(counts, hidden)

    def by_pair(weights: np.ndarray) -> np.ndarray:
        return np.bincount(entries["pair"] % len(p), weights, len(p))  # START becomes the last.

    with np.errstate(divide="ignore", invalid="ignore"):
        exhausted = by_pair(entries["count"]) * np.log1p(-p) - np.log(p) <= -log_inv_delta
    known = (outcomes > 0) & (exhausted | ((outcomes + 1) * p > 1 + TOLERANCE))
    uniform = (np.abs(outcomes * p - 1) <= 4 * ULP) & (by_pair(has_several_rewards(entries)) == 0)
    all_shown = by_pair(np.isin(entries["successor"], hidden)) == 0
    return Support(known & all_shown, uniform & all_shown)


def on_support(sets: ConfidenceSets, counts: Counts, support: Support) -> ConfidenceSets:
    """`sets`, restricted to the support where it is known, and exact where it is uniform."""
    sets = sets._replace(known_support=support.known)
    if not support.uniform.any():
        return sets
    entries = counts.entries
    columns = entries["pair"], entries["successor"], np.ones(len(entries)), entries["reward"]
    exact = ConfidenceSets.of(*columns, counts.sizes).with_balls(np.zeros(counts.layout.num_pairs))
    return sets.replaced(support.uniform, exact)


def float32_error(counts: Counts) -> float:
    """The most by which an environment's rounding to float32 can have moved one reward."""
    rewards = counts.entries["reward"]
    # A number that was rounded fits float32, and unlike 1 or 0.25 needs nearly all its digits.
    rounded = (rewards == rewards.astype(np.float32)) & (np.frexp(rewards)[0] * 2**16 % 1 != 0)
    return FLOAT32 / 2 * float(np.abs(rewards[rounded]).max(initial=0))
