"""One-direction bounds: KL balls that only bound the mean of one fixed function of the outcome.

Such a ball need not contain the true distribution. Suppose that the Bellman target r + V(s') does
not depend on the data. Then with probability 1 - δ', for all n at once, there is a distribution q
under which the target's mean is at least its true mean, and

    n·KL(p̂ ‖ q)  ≤  ln(1/δ') + ½·ln(n + 1) + ln 2.

Nothing here grows with the number of outcomes.
"""

import math

import numpy as np

from hf_agents._core.layout import START
from hf_agents._data.counts import Counts, cell_edges
from hf_agents._planning.robust.sets import ConfidenceSets


def one_direction_balls(counts: Counts, log_inv_delta: np.ndarray) -> ConfidenceSets:
    samples, budgets = direction_budgets(counts, log_inv_delta)
    radii = budgets / np.maximum(samples, 1)
    return spread_to_cell_edges(counts).with_balls(radii[:-1], radii[-1])


def direction_budgets(counts: Counts, log_inv_delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair and then the start: the number of samples n, and the bound on n·KL."""
    entries = counts.entries
    samples = np.append(counts.visits, entries["count"][entries["pair"] == START].sum())
    return samples, log_inv_delta + 0.5 * np.log1p(samples) + math.log(2)


def narrowed(
    sets: ConfidenceSets, budgets: np.ndarray, counts: Counts, log_inv_delta: np.ndarray
) -> ConfidenceSets:
    """`sets`, with a one-direction ball wherever its bound on n·KL is below the one in `budgets`."""
    samples, needed = direction_budgets(counts, log_inv_delta)
    better = (needed < budgets) & (sets.radii > 0) & (samples > 0)
    if not better.any():
        return sets
    directed = one_direction_balls(counts, log_inv_delta)
    return sets.replaced(better, directed._replace(known_support=sets.known_support))


def spread_to_cell_edges(counts: Counts) -> ConfidenceSets:
    """The empirical distributions, with merged rewards spread to the two ends of their cell.

    `Counts` keeps only the mean of the rewards in a cell. Spreading them with the same mean can only
    raise the robust backup, so it stays an upper bound.
    """
    entries, span = counts.entries, counts.reward_span or (0, 0)
    single, mixed = entries[entries["scatter"] == 0], entries[entries["scatter"] != 0]
    far = cell_edges(mixed["cell"])
    near, far = np.clip(far / 2, *span), np.clip(far, *span)
    share = np.clip((mixed["reward"] - near) / (far - near), 0, 1)
    rows = np.concatenate([single, mixed, mixed])
    weights = rows["count"] * np.concatenate([np.ones(len(single)), 1 - share, share])
    columns = (
        rows["pair"],
        rows["successor"],
        weights,
        np.concatenate([single["reward"], near, far]),
    )
    pairs, successors, weights, rewards = (column[weights > 0] for column in columns)
    return ConfidenceSets.of(pairs, successors, weights, rewards, counts.sizes)
